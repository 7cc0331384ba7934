package packet

const (
	tcpHeader  = 20
	tcpFields  = 16 // up to the checksum
	udpHeader  = 8
	icmpHeader = 8
	sctpHeader = 12
	dnsHeader  = 12
	dnsPort    = 53
)

// transport decodes the header at the start of b. Left is how
// many bytes the packet has from b on; b may be sliced or padded.
func (h *Header) transport(b []byte, left int) {
	size, have := 0, b[:min(len(b), left)]
	switch {
	case h.Traits&LaterFragment != 0:
		h.Traits |= NoTransport
	case h.Protocol == TCP:
		if size = tcpHeader; !h.ports(have) || len(have) < tcpFields {
			h.Traits |= NoTransport
			break
		}
		h.tcpFields((*[tcpFields]byte)(have))
		size = tcpSize((*[tcpFields]byte)(have))
	case h.Protocol == UDP:
		size = udpHeader
		if h.ports(have) && (h.SrcPort == dnsPort || h.DstPort == dnsPort) && len(have) >= udpHeader+dnsHeader {
			h.dns(have[udpHeader:], max(be.Uint16(have[4:]), udpHeader)-udpHeader)
		}
	case h.Protocol == SCTP:
		size = sctpHeader
		h.ports(have)
	case h.IsICMP():
		size = icmpHeader
		h.icmp(have)
	}
	size = min(size, left)
	h.Transport, h.Payload = uint8(size), uint32(left-size)
}

func (h *Header) ports(b []byte) bool {
	if len(b) < 4 {
		h.Traits |= NoTransport
		return false
	}
	h.SrcPort, h.DstPort = be.Uint16(b), be.Uint16(b[2:])
	return true
}

func (h *Header) tcpFields(b *[tcpFields]byte) {
	h.Seq, h.Ack, h.Flags, h.Window = be.Uint32(b[4:]), be.Uint32(b[8:]), b[13], be.Uint16(b[14:])
}

// tcpSize allows for flood tools, which leave the offset at 0.
func tcpSize(b *[tcpFields]byte) int { return max(int(b[12]>>4)*4, tcpHeader) }

func (h *Header) icmp(b []byte) {
	if len(b) < 2 {
		h.Traits |= NoTransport
		return
	}
	h.Window, h.SrcPort, h.DstPort = be.Uint16(b), uint16(b[0]), uint16(b[1])
	if partner, ok := icmpPartner(h.Protocol, b[0]); ok {
		h.DstPort = uint16(partner)
	}
}

// icmpPartner returns the type that answers, or is answered by, an ICMP type.
func icmpPartner(protocol, kind uint8) (uint8, bool) {
	pairs := [][2]uint8{{8, 0}, {10, 9}, {13, 14}, {15, 16}, {17, 18}}
	if protocol == ICMPv6 {
		pairs = [][2]uint8{{128, 129}, {130, 131}, {133, 134}, {135, 136}, {139, 140}, {144, 145}}
	}
	for _, p := range pairs {
		if kind == p[0] || kind == p[1] {
			return p[0] ^ p[1] ^ kind, true
		}
	}
	return 0, false
}

func (h *Header) dns(b []byte, size uint16) {
	questions, answers := be.Uint16(b[4:]), be.Uint16(b[6:])
	if questions > 1 { // RFC 9619; this keeps other traffic on the port out
		return
	}
	h.Window, h.Seq, h.Traits = be.Uint16(b), uint32(size)<<16, h.Traits|DNS
	if b[2]&0x80 != 0 {
		h.Traits |= DNSResponse
	}
	b = b[dnsHeader:]
	if questions == 1 {
		if b = afterName(b); len(b) < 4 {
			return
		}
		h.Seq, b = h.Seq|uint32(be.Uint16(b)), b[4:]
	}
	if b = afterName(b); answers > 0 && len(b) >= 8 {
		h.Ack = be.Uint32(b[4:])
	}
}

// afterName returns what follows the domain name at the start of b, or nil.
func afterName(b []byte) []byte {
	for len(b) > 1 {
		switch size := int(b[0]); {
		case size == 0:
			return b[1:]
		case size >= 0xc0: // a pointer ends the name
			return b[2:]
		default:
			b = b[min(1+size, len(b)):]
		}
	}
	return nil
}
