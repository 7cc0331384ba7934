// Package match describes a set of packets by their headers. Label rules, alert
// fingerprints and packet queries all use it.
package match

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"weir/capture/packet"
)

// A Match selects the packets that meet all of its conditions. A list is met by
// any of its items, and an empty one by every packet.
type Match struct {
	Src       []netip.Prefix `json:"src,omitempty"`
	Dst       []netip.Prefix `json:"dst,omitempty"`
	Protocols Protocols      `json:"protocol,omitempty"`
	// Only TCP, UDP and SCTP meet a condition on ports.
	SrcPorts []Range `json:"src_port,omitempty"`
	DstPorts []Range `json:"dst_port,omitempty"`
	// A FlagMask selects TCP packets whose flags under it equal Flags.
	FlagMask uint8    `json:"tcp_flag_mask,omitempty"`
	Flags    uint8    `json:"tcp_flags,omitempty"`
	Lengths  []Range  `json:"length,omitempty"` // IP bytes
	Fragment Fragment `json:"fragment,omitempty"`
}

// A Range is the numbers from Low to High, both included.
type Range struct{ Low, High uint16 }

// Only returns the list of one number.
func Only(n uint16) []Range { return []Range{{n, n}} }

// Host returns the list of one address.
func Host(a netip.Addr) []netip.Prefix { return []netip.Prefix{netip.PrefixFrom(a, a.BitLen())} }

// A Fragment is a condition on fragmentation. The empty one is always met.
type Fragment string

// The conditions on fragmentation.
const (
	Whole         Fragment = "none"
	Fragmented    Fragment = "any"
	FirstFragment Fragment = "first"
	LaterFragment Fragment = "later"
)

// Header reports whether h meets every condition.
func (m *Match) Header(h *packet.Header) bool {
	return m.Tuple(&h.Tuple) &&
		(m.FlagMask == 0 || h.Protocol == packet.TCP && h.Traits&packet.NoTransport == 0 && h.Flags&m.FlagMask == m.Flags) &&
		within(m.Lengths, h.Length) && m.Fragment.met(h.Traits)
}

// Tuple reports whether t meets the conditions on addresses, protocol and ports.
func (m *Match) Tuple(t *packet.Tuple) bool {
	if len(m.Protocols) > 0 && !slices.Contains(m.Protocols, t.Protocol) {
		return false
	}
	if len(m.SrcPorts)+len(m.DstPorts) > 0 && !t.HasPorts() {
		return false
	}
	return within(m.SrcPorts, uint32(t.SrcPort)) && within(m.DstPorts, uint32(t.DstPort)) &&
		inside(m.Src, t.Src) && inside(m.Dst, t.Dst)
}

// All reports whether m has no condition.
func (m *Match) All() bool {
	return len(m.Src)+len(m.Dst)+len(m.Protocols)+len(m.SrcPorts)+len(m.DstPorts)+len(m.Lengths) == 0 &&
		m.FlagMask == 0 && m.Fragment == ""
}

func (f Fragment) met(traits packet.Traits) bool {
	const either = packet.FirstFragment | packet.LaterFragment
	switch f {
	case Whole:
		return traits&either == 0
	case Fragmented:
		return traits&either != 0
	case FirstFragment:
		return traits&packet.FirstFragment != 0
	case LaterFragment:
		return traits&packet.LaterFragment != 0
	}
	return true
}

func within(ranges []Range, n uint32) bool {
	for _, r := range ranges {
		if uint32(r.Low) <= n && n <= uint32(r.High) {
			return true
		}
	}
	return len(ranges) == 0
}

func inside(prefixes []netip.Prefix, a packet.Addr) bool {
	if len(prefixes) == 0 {
		return true
	}
	var ip netip.Addr
	if a.Is4() { // the way by sixteen bytes was a third of a scan's time
		var b [4]byte
		binary.BigEndian.PutUint32(b[:], uint32(a.Lo))
		ip = netip.AddrFrom4(b)
	} else {
		ip = a.IP()
	}
	for _, p := range prefixes {
		if p.Contains(ip) {
			return true
		}
	}
	return false
}
