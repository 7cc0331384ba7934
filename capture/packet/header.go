// Package packet decodes captured frames into flat, pointer-free headers.
package packet

// IP protocol numbers.
const (
	ICMP   = 1
	IPIP   = 4
	TCP    = 6
	UDP    = 17
	IPv6   = 41
	GRE    = 47
	ESP    = 50
	ICMPv6 = 58
	SCTP   = 132
)

// TCP flags.
const (
	FIN = 1 << iota
	SYN
	RST
	PSH
	ACK
	URG
	ECE
	CWR
)

// A Tuple names one direction of a conversation. For ICMP the ports are those
// of the Community ID: the type, then the type that answers it or else the code.
// Other protocols without ports have zeros.
type Tuple struct {
	Src, Dst         Addr
	SrcPort, DstPort uint16
	Protocol         uint8
}

// Reverse returns the tuple of the other direction.
func (t Tuple) Reverse() Tuple {
	return Tuple{t.Dst, t.Src, t.DstPort, t.SrcPort, t.Protocol}
}

// HasPorts reports whether the protocol has real ports.
func (t *Tuple) HasPorts() bool {
	return t.Protocol == TCP || t.Protocol == UDP || t.Protocol == SCTP
}

// IsICMP reports whether the protocol is ICMP or ICMPv6.
func (t *Tuple) IsICMP() bool { return t.Protocol == ICMP || t.Protocol == ICMPv6 }

// Traits are a header's yes-or-no facts.
type Traits uint16

// A tunnelled packet gives two headers in a row, an Outer and then an Inner one.
const (
	V6            Traits = 1 << iota
	Outer                // windows read it and flows do not
	Inner                // flows read it and windows do not
	Tunnelled            // the header before it is its tunnel's
	FirstFragment        // has the transport header, and more fragments follow
	LaterFragment        // has no transport header; Fragments fills in its ports
	NoTransport          // the transport header is absent, sliced off or malformed
	DNS                  // a DNS message over UDP
	DNSResponse
	Wild     // its timestamp was not believed, and Time is the start of its step
	cutToFit // an inner packet that goes on in its tunnel's later fragments
)

// A Header is what Weir keeps of one IP packet.
type Header struct {
	Time int64 // Unix nanoseconds
	Tuple
	Length  uint32 // IP bytes as on the wire
	Payload uint32 // bytes above the transport header, as on the wire
	// Seq, Ack and Window are TCP's. Other protocols keep their own numbers
	// here, behind the methods below.
	Seq, Ack   uint32
	Window     uint16
	Traits     Traits
	Flags      uint8 // TCP flags
	TTL        uint8
	Transport  uint8 // bytes of transport header
	Lane       uint8
	Frame      uint32 // link-layer bytes as on the wire
	FragmentID uint32
	VLAN       uint16 // the outermost tag's identifier
	Tunnel     Tunnel // what an Outer header carries
	MACs       MACs
}

// MACs are Ethernet's destination and source addresses, in that order.
type MACs [12]byte

// ICMPType is valid for ICMP and ICMPv6.
func (h *Header) ICMPType() uint8 { return uint8(h.Window >> 8) }

// ICMPCode is valid for ICMP and ICMPv6.
func (h *Header) ICMPCode() uint8 { return uint8(h.Window) }

// DNSID is the transaction ID of a header with the DNS trait.
func (h *Header) DNSID() uint16 { return h.Window }

// DNSType is the first question's type, or 0 if it was not captured.
func (h *Header) DNSType() uint16 { return uint16(h.Seq) }

// DNSBytes is the message's size, with all its fragments.
func (h *Header) DNSBytes() uint32 { return h.Seq >> 16 }

// DNSTTL is the first answer's time to live, or 0 if it was not captured.
func (h *Header) DNSTTL() uint32 { return h.Ack }

// TunnelID is an Outer header's VNI, TEID, GRE key or ERSPAN session.
func (h *Header) TunnelID() uint32 { return h.Seq }

// A Tunnel is a kind of encapsulation.
type Tunnel uint8

// The tunnels that Weir looks into.
const (
	NoTunnel Tunnel = iota
	TunnelIP
	TunnelGRE
	TunnelERSPAN
	TunnelVXLAN
	TunnelGeneve
	TunnelGTP
)

func (t Tunnel) String() string {
	return [...]string{"", "ip", "gre", "erspan", "vxlan", "geneve", "gtp-u"}[t]
}
