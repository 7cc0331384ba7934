package packet

const (
	ipv4Header = 20
	ipv6Header = 40
	fragmented = 0x3fff // IPv4's flag for more fragments, and its offset

	hopByHop       = 0
	routing        = 43
	fragment       = 44
	authentication = 51
	noNextHeader   = 59
	destination    = 60

	// MaxExtensions is how many extension headers are passed over.
	MaxExtensions = 32
)

// Lengths come from the IP header, which slicing and padding leave alone. Only
// an offloaded segment, whose length field is 0, is measured by its frame.

func (h *Header) ipv4(b []byte, sliced int) Skip {
	if len(b) < ipv4Header {
		return Truncated
	}
	ip := (*[ipv4Header]byte)(b)
	size, length := int(ip[0]&15)*4, int(be.Uint16(ip[2:]))
	if length == 0 {
		length = len(b) + sliced
	}
	if ip[0]>>4 != 4 || size < ipv4Header || length < size {
		return Malformed
	}
	h.ipv4Fields(ip)
	h.Length = uint32(length)
	if field := be.Uint16(ip[6:]); field&fragmented != 0 {
		h.fragment(uint32(h.Protocol)<<16|uint32(be.Uint16(ip[4:])), field&0x1fff)
	}
	if b = b[min(size, len(b)):]; h.Protocol == authentication {
		h.extensions(b, length-size)
	} else {
		h.transport(b, length-size)
	}
	return Used
}

func (h *Header) ipv4Fields(ip *[ipv4Header]byte) {
	h.Src, h.Dst, h.TTL, h.Protocol = addr4(ip[12:]), addr4(ip[16:]), ip[8], ip[9]
}

func (h *Header) ipv6(b []byte, sliced int) Skip {
	if len(b) < ipv6Header {
		return Truncated
	}
	ip := (*[ipv6Header]byte)(b)
	if ip[0]>>4 != 6 {
		return Malformed
	}
	left := int(be.Uint16(ip[4:]))
	// Too few bytes for a segment are the padding of a packet that is really empty.
	if rest := len(b) + sliced - ipv6Header; left == 0 && ip[6] != noNextHeader && rest >= tcpHeader {
		left = rest
	}
	h.Src, h.Dst, h.Length, h.TTL, h.Protocol = addr6(ip[8:]), addr6(ip[24:]), uint32(ipv6Header+left), ip[7], ip[6]
	h.Traits |= V6
	h.extensions(b[ipv6Header:], left)
	return Used
}

func (h *Header) fragment(id uint32, offset uint16) {
	h.FragmentID = id
	if offset == 0 {
		h.Traits |= FirstFragment
	} else {
		h.Traits |= LaterFragment
	}
}

// extensions passes over extension headers and decodes the transport. Left is
// how many bytes the packet has from b on.
func (h *Header) extensions(b []byte, left int) {
headers:
	for n := 0; n < MaxExtensions && min(len(b), left) >= 8 && h.Traits&LaterFragment == 0; n++ {
		size := 8
		switch p := h.Protocol; {
		case p == authentication:
			size = (int(b[1]) + 2) * 4
		case h.Traits&V6 == 0:
			break headers
		case p == hopByHop || p == routing || p == destination:
			size = (int(b[1]) + 1) * 8
		case p != fragment:
			break headers
		case be.Uint16(b[2:])&^6 != 0: // else it is the only fragment (RFC 6946)
			h.fragment(be.Uint32(b[4:]), be.Uint16(b[2:])>>3)
		}
		h.Protocol, b, left = b[0], b[min(size, len(b)):], max(left-size, 0)
	}
	h.transport(b, left)
}
