package simulate

import (
	"encoding/binary"
	"math/rand/v2"

	"weir/capture/packet"
)

const (
	ethernetHeader = 14
	minFrame       = 60
	dnsHeader      = 12
	moreFragments  = 0x2000
	dontFragment   = 0x4000
	fragmentOffset = 0x1fff
)

var be = binary.BigEndian

// A datagram is an IP packet that waits to be written.
type datagram struct {
	src, dst         packet.Addr
	seq, ack         uint32 // GRE: the inner addresses
	payload          int32  // bytes above the transport header
	whole            uint16 // a first fragment's UDP length
	srcPort, dstPort uint16 // ICMP: type and code, and identifier
	window           uint16
	id               uint16
	fragment         uint16 // as in IPv4: the offset in eights, and moreFragments
	question         question
	protocol         uint8
	flags            uint8
	ttl              uint8
	options          uint8 // bytes of TCP options
	wrapped          bool  // GRE: it holds TCP, and not UDP
}

// wrap puts a TCP segment into a GRE tunnel, from its far end or to it.
func (d *datagram) wrap(far packet.Addr, from bool) {
	d.protocol, d.wrapped, d.seq, d.ack = packet.GRE, true, uint32(d.src.Lo), uint32(d.dst.Lo)
	if from {
		d.src = far
	} else {
		d.dst = far
	}
}

// A question makes a UDP datagram a DNS message, unless its kind is 0.
type question struct {
	id, kind uint16
	name     uint8 // bytes on the wire
	answered bool
}

// size is the length of the shortest message that holds the question.
func (q question) size() int { return dnsHeader + int(q.name) + 4 }

// tcpOptions holds the options that stacks send, by their length.
var tcpOptions = [...][]byte{
	4:  {2, 4, 5, 180},
	8:  {2, 4, 5, 180, 1, 1, 4, 2},
	12: {2, 4, 5, 180, 1, 3, 3, 8, 1, 1, 4, 2},
	20: {2, 4, 5, 180, 4, 2, 8, 10, 0, 0, 0, 1, 0, 0, 0, 0, 1, 3, 3, 7},
	24: {2, 4, 5, 180, 1, 3, 3, 6, 1, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 0, 4, 2, 0, 0},
}

var timestampOption = []byte{1, 1, 8, 10, 0, 0, 0, 1, 0, 0, 0, 1}

// noise stands in for payloads, which are mostly encrypted.
func noise() []byte {
	b := make([]byte, 1<<17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it never fails
	return b
}

// transport returns the length of the header above IP.
func (d *datagram) transport() int {
	if d.fragment&fragmentOffset != 0 {
		return 0
	}
	switch d.protocol {
	case packet.TCP:
		return 20 + int(d.options)
	case packet.UDP, packet.ICMP, packet.ICMPv6, packet.ESP:
		return 8
	case packet.GRE:
		if d.wrapped {
			return 4 + 20 + 20
		}
		return 4 + 20 + 8
	}
	return 0
}

// appendFrame appends the Ethernet frame's headers, or with a snaplen that many
// of its bytes. It also returns the packet's IP length.
func (d *datagram) appendFrame(b []byte, snaplen int, noise []byte) ([]byte, int) {
	start, above := len(b), d.transport()+int(d.payload)
	b = append(b, 2, 0, 0, 0, 0, byte(d.dst.Lo), 2, 0, 0, 0, 0, byte(d.src.Lo))
	b = d.appendIP(b, above)
	transport := len(b)
	length := transport - start - ethernetHeader + above
	b, sumAt := d.appendTransport(b, above)
	end := transport + above
	if snaplen > 0 {
		from := int(d.seq+uint32(d.id)) & 0xffff
		b = append(b, noise[from:from+max(min(end, start+snaplen)-len(b), 0)]...)
	}
	if sumAt > 0 && len(b) == end && d.fragment == 0 {
		be.PutUint16(b[transport+sumAt:], d.checksum(b[transport:]))
	}
	if len(b) == end {
		b = append(b, make([]byte, max(start+minFrame-end, 0))...)
	}
	if snaplen > 0 {
		b = b[:min(len(b), start+snaplen)]
	}
	return b, length
}

func (d *datagram) appendIP(b []byte, above int) []byte {
	if d.src.Is4() {
		fragment := d.fragment
		if fragment == 0 && d.protocol == packet.TCP {
			fragment = dontFragment
		}
		return appendIPv4(append(b, 8, 0), above, d.id, fragment, d.ttl, d.protocol, uint32(d.src.Lo), uint32(d.dst.Lo))
	}
	const fragmentHeader = 44
	next := d.protocol
	if d.fragment != 0 {
		next, above = fragmentHeader, above+8
	}
	b = append(be.AppendUint16(append(b, 0x86, 0xdd, 0x60, 0, 0, 0), uint16(above)), next, d.ttl)
	b = be.AppendUint64(be.AppendUint64(b, d.src.Hi), d.src.Lo)
	b = be.AppendUint64(be.AppendUint64(b, d.dst.Hi), d.dst.Lo)
	if d.fragment != 0 {
		b = be.AppendUint16(append(b, d.protocol, 0), d.fragment<<3|d.fragment>>13&1)
		b = be.AppendUint32(b, uint32(d.id))
	}
	return b
}

func appendIPv4(b []byte, above int, id, fragment uint16, ttl, protocol uint8, src, dst uint32) []byte {
	first := 0x4500<<16 | uint32(20+above)
	second := uint32(id)<<16 | uint32(fragment)
	third := uint32(ttl)<<24 | uint32(protocol)<<16
	third |= uint32(fold(uint64(first) + uint64(second) + uint64(third) + uint64(src) + uint64(dst)))
	b = be.AppendUint64(b, uint64(first)<<32|uint64(second))
	return be.AppendUint32(be.AppendUint64(b, uint64(third)<<32|uint64(src)), dst)
}

// appendTransport also returns the offset of the header's checksum, or 0. That
// of a packet whose payload is left out cannot be checked, and is 0xffff.
func (d *datagram) appendTransport(b []byte, above int) ([]byte, int) {
	if d.transport() == 0 {
		return b, 0
	}
	ports := uint32(d.srcPort)<<16 | uint32(d.dstPort)
	switch d.protocol {
	case packet.TCP:
		b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, ports), d.seq), d.ack)
		b = append(be.AppendUint16(append(b, (20+d.options)<<2, d.flags), d.window), 0xff, 0xff, 0, 0)
		if d.flags&packet.SYN == 0 {
			return append(b, timestampOption[:d.options]...), 16
		}
		return append(b, tcpOptions[d.options]...), 16
	case packet.UDP:
		b = append(be.AppendUint16(be.AppendUint32(b, ports), max(d.whole, uint16(above))), 0xff, 0xff)
		return d.question.append(b), 6
	case packet.ESP:
		return be.AppendUint32(be.AppendUint32(b, ports|1<<31), uint32(d.id)), 0
	case packet.GRE:
		if d.wrapped {
			b = appendIPv4(append(b, 0, 0, 8, 0), 20+int(d.payload), d.id, dontFragment, 64, packet.TCP, d.seq, d.ack)
			b = be.AppendUint64(be.AppendUint32(b, ports), uint64(d.id)<<32|1)
			return append(be.AppendUint16(append(b, 20<<2, d.flags), d.window), 0xff, 0xff, 0, 0), 0
		}
		b = appendIPv4(append(b, 0, 0, 8, 0), 8+int(d.payload), d.id, 0, 64, packet.UDP, d.seq, d.ack)
		return append(be.AppendUint16(be.AppendUint32(b, ports), uint16(8+d.payload)), 0, 0), 0
	}
	b = append(be.AppendUint16(b, d.srcPort), 0xff, 0xff)
	return be.AppendUint16(be.AppendUint16(b, d.dstPort), d.id), 2
}

func (q question) append(b []byte) []byte {
	if q.kind == 0 {
		return b
	}
	flags := uint16(0x0100)
	if q.answered {
		flags = 0x8180
	}
	b = append(be.AppendUint16(be.AppendUint16(b, q.id), flags), 0, 1, 0, 0, 0, 0, 0, 0)
	const letters, zone = "abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnopqrstuvwxyz0", "\x04test\x00"
	label := int(q.name) - len(zone) - 1
	b = append(append(append(b, byte(label)), letters[:label]...), zone...)
	return append(be.AppendUint16(b, q.kind), 0, 1)
}

// checksum is that of a whole segment whose own checksum field is 0xffff, which adds nothing.
func (d *datagram) checksum(segment []byte) uint16 {
	var sum uint64
	if d.protocol != packet.ICMP {
		sum = uint64(d.protocol) + uint64(len(segment))
		for _, word := range [...]uint64{d.src.Hi, d.src.Lo, d.dst.Hi, d.dst.Lo} {
			sum += word>>32 + word&0xffffffff // the 0xffff before an IPv4 address adds nothing either
		}
	}
	for ; len(segment) >= 4; segment = segment[4:] {
		sum += uint64(be.Uint32(segment))
	}
	var last [4]byte
	copy(last[:], segment)
	if folded := fold(sum + uint64(be.Uint32(last[:]))); folded != 0 || d.protocol != packet.UDP {
		return folded
	}
	return 0xffff
}

func fold(sum uint64) uint16 {
	for sum > 0xffff {
		sum = sum>>16 + sum&0xffff
	}
	return ^uint16(sum)
}
