package window

import "weir/capture/packet"

// A Counter is one of the numbers that sum up the traffic to a target. All of
// them add up across lanes, steps and hosts.
type Counter uint8

// Every packet counts as one kind, one size and one place in its connection.
const (
	SYN Counter = iota
	SYNACK
	BareACK
	TCPData
	FIN
	RST
	OddFlags // no flags, or ones that no TCP stack combines
	UDP
	Reflected // UDP from the port of a service known to amplify
	DNSQuery
	DNSResponse
	ICMPEcho
	ICMPOther
	Fragment // other than a datagram's first
	GRE
	OtherProtocol

	Size // the first of sizeClasses counters, by IP length

	// The next three are each the first of ranks counters, by how many packets
	// the sender had sent on the connection.
	Unanswered = Size + sizeClasses // the target has sent nothing on it
	Answered   = Unanswered + ranks // the sender began it, and the target replied
	Solicited  = Answered + ranks   // the target began it
)

// Counters of bytes and events.
const (
	Bytes Counter = Solicited + ranks + iota
	PayloadBytes
	FirstFragments
	Connections      // with a packet in the step
	Connections10    // as Connections, but each counts once in 10 s
	OldConnections10 // those of Connections10 that are over 10 s old
	Midstream        // new TCP connections that began with neither SYN nor SYN-ACK
	Handshakes       // senders that followed their SYN with an ACK
	Requests         // senders that followed their SYN with data
	Closes           // senders' first FIN or RST on a connection that had other packets
	Replies          // connections to the target that it sent its first packet on, unless that was a reset
	OpeningBytes     // of connections' first packets
	Hoarded          // those of Connections10 whose source has had hoard of them in 10 s
	ToWeb            // those of Connections that go to a TCP port of plain HTTP
	ToSecureWeb      // and of HTTPS
	FromService      // those of Connections that look like answers: from a service's port to a client's, or a closed port's reset
	Heard            // those of Connections whose sender has had data since its last step
	Erratic          // those of Connections whose acknowledgement number is far from the last
	Stalled          // those of Connections that, after a pause and no news, push a few more bytes or offer no window; see conduct
	Compared         // payloads that were a connection's first, or its first in the step
	SameSize         // those of Compared that were as long as the one before to that target, in their lane
	Neighbours       // those of Connections that are an unasked answer from the /24 or /64 of the one before to that target, in their lane
	Misdirected      // datagrams to a port that takes none
	WrappedSignals   // tunnelled packets whose inner one is a SYN or the like; see signals
	Sources          // with a packet in the step
	Sources1         // as Sources, but each counts once in 1 s
	Sources10        // and once in 10 s
	NewSources       // silent for the 10 s before
	Hosts            // of a prefix, with a packet in the step
	TopHost          // the packets of a prefix's busiest host in the step
	Packets

	counters
)

// A set of counters is a bit mask, which this keeps in range.
const _ = uint64(1) << (counters - 1)

const (
	kinds       = Size
	sizeClasses = 5
	ranks       = 4
)

// Sums holds a value for each counter.
type Sums [64]uint64

// sizeLimits are the largest IP lengths of the size classes but the last.
var sizeLimits = [sizeClasses - 1]int{128, 256, 512, 1024}

// sizeClass is indexed by the IP length in units of 8 bytes, rounded up.
var sizeClass = func() (table [256]Counter) {
	for i := range table {
		table[i] = Size
		for _, limit := range sizeLimits {
			if 8*i > limit {
				table[i]++
			}
		}
	}
	return table
}()

// rank is indexed by the packets sent before: none, 1-3, 4-31, or more.
var rank = func() (table [256]Counter) {
	for i := range table {
		for _, from := range [ranks - 1]int{1, 4, 32} {
			if i >= from {
				table[i]++
			}
		}
	}
	return table
}()

// tcpKind is indexed by the six classic flags, and bit 6 for a payload.
var tcpKind = func() (table [128]Counter) {
	for i := range table {
		switch flags := i & 0x3f &^ packet.PSH; {
		case i&0x3f == packet.SYN:
			table[i] = SYN
		case i&0x3f == packet.SYN|packet.ACK:
			table[i] = SYNACK
		case flags == packet.ACK && i >= 64:
			table[i] = TCPData
		case flags == packet.ACK:
			table[i] = BareACK
		case flags == packet.FIN|packet.ACK:
			table[i] = FIN
		case flags&^packet.ACK == packet.RST:
			table[i] = RST
		default:
			table[i] = OddFlags
		}
	}
	return table
}()

// nonzero is min(n, 1), which would compile to a branch where it feeds an index.
func nonzero(n uint32) uint32 { return uint32(-uint64(n) >> 63) }

func tcpKindOf(h *packet.Header) Counter {
	return tcpKind[(h.Flags&0x3f|uint8(nonzero(h.Payload))<<6)&127]
}

// Amplifiers names the services, other than DNS, that floods are reflected off, by UDP port.
var Amplifiers = map[uint16]string{
	17: "qotd", 19: "chargen", 69: "tftp", 111: "portmap", 123: "ntp", 137: "netbios", 161: "snmp", 177: "xdmcp",
	389: "cldap", 427: "slp", 500: "isakmp", 520: "rip", 623: "ipmi", 1194: "openvpn", 1434: "mssql", 1900: "ssdp",
	3283: "arms", 3389: "rdp", 3478: "stun", 3702: "ws-discovery", 4500: "isakmp", 5093: "sentinel", 5351: "nat-pmp",
	5353: "mdns", 5683: "coap", 10001: "ubiquiti", 10074: "tp240", 11211: "memcached", 27015: "steam", 32414: "plex",
	33848: "jenkins", 37810: "dhdiscover", 47808: "bacnet",
}

// Kind returns the counter, from SYN to OtherProtocol, that a packet falls under.
func Kind(h *packet.Header) Counter {
	const dns, longestQuery, echo, echo6 = 53, 128, 8, 128
	switch {
	case h.Traits&packet.LaterFragment != 0:
		return Fragment
	case h.Protocol == packet.TCP:
		return tcpKindOf(h)
	case h.Protocol == packet.UDP:
		switch {
		case h.SrcPort == dns && (h.DstPort != dns || h.Traits&packet.DNSResponse != 0):
			return DNSResponse
		case uses[h.SrcPort]&amplifies != 0 && (h.DstPort != dns || h.Payload > longestQuery):
			return Reflected
		case h.DstPort == dns:
			return DNSQuery
		}
		return UDP
	case h.Protocol == packet.ICMP && h.ICMPType() == echo, h.Protocol == packet.ICMPv6 && h.ICMPType() == echo6:
		return ICMPEcho
	case h.IsICMP():
		return ICMPOther
	case h.Protocol == packet.GRE:
		return GRE
	}
	return OtherProtocol
}
