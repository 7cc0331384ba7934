package packet

import (
	"encoding/binary"
	"slices"

	"weir/capture"
)

// A Skip is the reason why a record gave no header.
type Skip uint8

// The reasons. Used is none.
const (
	Used Skip = iota
	NotIP
	Truncated
	Malformed
	UnsupportedLink
	Skips // the number of values
)

func (s Skip) String() string {
	return [...]string{"used", "not_ip", "truncated_header", "malformed_ip", "unsupported_link"}[s]
}

// MaxTunnels is how many tunnels within each other are opened.
const MaxTunnels = 8

var be = binary.BigEndian

// Decode appends the header of rec, or for a tunnelled packet the outermost and
// then the innermost one. It allocates only to grow headers.
func Decode(headers []Header, rec *capture.Record) ([]Header, Skip) {
	var counts [Skips]int64
	headers = DecodeAll(headers, []capture.Record{*rec}, &counts)
	return headers, Skip(slices.Index(counts[:], 1))
}

// DecodeAll is Decode for many records, each of which it counts under its Skip.
func DecodeAll(headers []Header, records []capture.Record, counts *[Skips]int64) []Header {
	n := len(headers)
	headers = slices.Grow(headers, 2*len(records))[:n+2*len(records)]
	for i := range records {
		rec, h := &records[i], &headers[n]
		if !h.plainTCP(rec) {
			ip, skip := h.record(rec)
			if skip != Used {
				counts[skip]++
				continue
			}
			if h.mayTunnel() && h.innermost(h.payload(ip), sliced(rec), &headers[n+1]) {
				n++
			}
		}
		h.Lane = Lane(h.Src, h.Dst)
		counts[Used]++
		n++
	}
	return headers[:n]
}

// plainTCP does the work of record for the commonest frame, and reports false
// for any other. At fixed offsets it takes under half of the instructions.
func (h *Header) plainTCP(rec *capture.Record) bool {
	const ipAt, tcpAt, end = ethernetHeader, ethernetHeader + ipv4Header, ethernetHeader + ipv4Header + tcpHeader
	if len(rec.Data) < end || rec.Link != capture.Ethernet {
		return false
	}
	b := (*[end]byte)(rec.Data)
	ip, tcp := (*[ipv4Header]byte)(b[ipAt:]), (*[tcpFields]byte)(b[tcpAt:])
	length, size := uint32(be.Uint16(ip[2:])), uint32(tcpSize(tcp))
	if be.Uint32(b[12:])>>8 != etherIPv4<<8|0x45 || be.Uint32(ip[6:])&(fragmented<<16|0xff) != TCP || length < ipv4Header+size {
		return false
	}
	*h = Header{}
	h.Time, h.Frame, h.MACs = rec.Time, rec.Wire, MACs(b[:])
	h.ipv4Fields(ip)
	h.ports(tcp[:])
	h.tcpFields(tcp)
	h.Length, h.Transport, h.Payload = length, uint8(size), length-ipv4Header-size
	return true
}

// sliced is how many bytes at the end of the frame were not captured.
func sliced(rec *capture.Record) int { return max(int(rec.Wire)-len(rec.Data), 0) }

// record decodes the outermost IP packet, and returns the captured bytes from
// its start to the end of the frame.
func (h *Header) record(rec *capture.Record) (ip []byte, skip Skip) {
	*h = Header{}
	h.Time, h.Frame = rec.Time, rec.Wire
	next, b := uint16(etherBridged), rec.Data
	if rec.Link != capture.Ethernet {
		if next, b, skip = unlink(rec.Link, b); skip != Used {
			return nil, skip
		}
	}
	return h.network(next, b, sliced(rec))
}

// payload returns what follows the transport header in h's bytes.
func (h *Header) payload(ip []byte) []byte { return ip[min(int(h.Length-h.Payload), len(ip)):] }

// innermost opens h's tunnels and reports whether they hold an IP packet. If so
// inner is the deepest one that decodes. A packet that only looks like a tunnel
// stays what it is.
func (h *Header) innermost(payload []byte, sliced int, inner *Header) bool {
	around := *h
	for range MaxTunnels {
		t := around.tunnel(payload)
		if t.kind == NoTunnel {
			break
		}
		within := Header{Time: h.Time, Frame: h.Frame, Lane: Lane(h.Src, h.Dst), VLAN: around.VLAN, MACs: around.MACs}
		ip, skip := within.network(t.next, t.rest, sliced)
		if skip != Used || !within.fit(&around, len(payload)-len(ip)) {
			break
		}
		if h.Tunnel == NoTunnel {
			h.Tunnel, h.Seq, h.Traits = t.kind, t.id, h.Traits|Outer
		}
		around, payload = within, within.payload(ip)
	}
	*inner = around
	inner.Traits |= Inner | Tunnelled
	return h.Tunnel != NoTunnel
}

// fit reports whether h, which starts so many bytes into around's payload, has
// room there. In a first fragment it is cut to the part that is present, since
// the other fragments bring the rest.
func (h *Header) fit(around *Header, offset int) bool {
	excess := int(h.Length) + offset - int(around.Payload)
	if excess <= 0 {
		return true
	}
	if around.Traits&(FirstFragment|cutToFit) == 0 || excess > int(h.Payload) {
		return false
	}
	h.Length -= uint32(excess)
	h.Payload -= uint32(excess)
	h.Traits |= cutToFit
	return true
}
