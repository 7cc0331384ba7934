package packet

import "weir/capture"

const (
	gtpPort        = 2152
	greInUDPPort   = 4754
	vxlanPort      = 4789
	genevePort     = 6081
	linuxVXLANPort = 8472

	etherERSPAN2 = 0x88be
	etherERSPAN3 = 0x22eb
)

// A tunnel is an opened encapsulation. The zero value is none.
type tunnel struct {
	kind Tunnel
	next uint16 // the EtherType of rest
	id   uint32
	rest []byte
}

func opened(kind Tunnel, next uint16, id uint32, b []byte, size int) tunnel {
	if size > len(b) {
		return tunnel{}
	}
	return tunnel{kind, next, id, b[size:]}
}

// mayTunnel rules most packets out before anything is copied.
func (h *Header) mayTunnel() bool {
	if h.Protocol != UDP {
		return h.Protocol == GRE || h.Protocol == IPIP || h.Protocol == IPv6
	}
	switch h.DstPort {
	case vxlanPort, linuxVXLANPort, genevePort, greInUDPPort, gtpPort:
		return true
	}
	return h.SrcPort == gtpPort
}

// tunnel opens the encapsulation that h's payload b starts with.
func (h *Header) tunnel(b []byte) tunnel {
	switch {
	case !h.mayTunnel() || h.Traits&NoTransport != 0 || len(b) < 8:
		return tunnel{}
	case h.Protocol == IPIP || h.Protocol == IPv6:
		return opened(TunnelIP, byVersion(b), 0, b, 0)
	case h.Protocol == GRE || h.DstPort == greInUDPPort:
		return gre(b)
	case (h.DstPort == vxlanPort || h.DstPort == linuxVXLANPort) && b[0]&0x08 != 0:
		return opened(TunnelVXLAN, etherBridged, be.Uint32(b[4:])>>8, b, 8)
	case h.DstPort == genevePort && b[0]>>6 == 0:
		return opened(TunnelGeneve, be.Uint16(b[2:]), be.Uint32(b[4:])>>8, b, 8+4*int(b[0]&0x3f))
	case h.DstPort == gtpPort || h.SrcPort == gtpPort:
		return gtp(b)
	}
	return tunnel{}
}

func gre(b []byte) tunnel {
	const checksum, sourceRoute, key, sequence, acknowledgement = 0x8000, 0x4000, 0x2000, 0x1000, 0x0080
	flags, next, size, id := be.Uint16(b), be.Uint16(b[2:]), 4, uint32(0)
	version := flags & 7
	if flags&sourceRoute != 0 || version > 1 {
		return tunnel{}
	}
	if flags&checksum != 0 {
		size += 4
	}
	if flags&key != 0 {
		if size += 4; size <= len(b) {
			id = be.Uint32(b[size-4:])
		}
	}
	if flags&sequence != 0 {
		size += 4
	}
	if version == 1 { // PPTP keeps a length in the upper half of the key
		id &= 0xffff
		if flags&acknowledgement != 0 {
			size += 4
		}
	}
	t := opened(TunnelGRE, next, id, b, size)
	if next == etherERSPAN2 || next == etherERSPAN3 {
		return erspan(next, flags&sequence != 0, t.rest)
	}
	return t
}

func erspan(kind uint16, sequenced bool, b []byte) tunnel {
	if len(b) < 12 {
		return tunnel{}
	}
	session := uint32(be.Uint16(b[2:]) & 0x3ff)
	switch {
	case kind == etherERSPAN2 && !sequenced: // type I has no header
		return opened(TunnelERSPAN, etherBridged, 0, b, 0)
	case kind == etherERSPAN2:
		return opened(TunnelERSPAN, etherBridged, session, b, 8)
	}
	const ipFrame = 2
	t := opened(TunnelERSPAN, etherBridged, session, b, 12+8*int(b[11]&1)) // with the platform's subheader
	if b[10]>>2&0x1f == ipFrame {
		t.next = byVersion(t.rest)
	}
	return t
}

func gtp(b []byte) tunnel {
	const version1, userData, optional, extended = 0x30, 0xff, 0x07, 0x04
	if b[0]&0xf0 != version1 || b[1] != userData {
		return tunnel{}
	}
	size := 8
	if b[0]&optional != 0 {
		size = 12
	}
	// Each extension starts with its length in words and ends with the next one's type.
	for b[0]&extended != 0 && size < len(b) && b[size-1] != 0 {
		if b[size] == 0 {
			return tunnel{}
		}
		size += 4 * int(b[size])
	}
	t := opened(TunnelGTP, 0, be.Uint32(b[4:]), b, size)
	t.next = byVersion(t.rest)
	return t
}

// Unwrap decodes rec's outermost header into h. If that is a tunnel's, it also
// returns the frame or IP packet within, as a record of its own.
func Unwrap(rec *capture.Record, h *Header) (inner capture.Record, ok bool) {
	ip, skip := h.record(rec)
	if skip != Used {
		return inner, false
	}
	payload := h.payload(ip)
	t := h.tunnel(payload)
	switch t.next {
	case etherBridged:
		inner.Link = capture.Ethernet
	case etherIPv4, etherIPv6:
		inner.Link = capture.Raw
	default:
		return inner, false
	}
	wire := int(h.Payload) - (len(payload) - len(t.rest))
	if t.kind == NoTunnel || wire <= 0 {
		return inner, false
	}
	inner.Data, inner.Time, inner.Wire = t.rest[:min(len(t.rest), wire)], rec.Time, uint32(wire)
	return inner, true
}
