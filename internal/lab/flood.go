//go:build linux

package lab

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// A Flood is a kind of attack packet. Ports that are 0 are random.
type Flood struct {
	Protocol, Flags  uint8
	SrcPort, DstPort uint16
	Size, Spread     int        // bytes of options or payload: at least Size, and under Spread more
	Sources          int        // how many; by default each packet has its own
	From             netip.Addr // the one source, in place of those
}

var be = binary.BigEndian

func number(a netip.Addr) uint32 { return be.Uint32(a.AsSlice()) }

// Nth returns an address of a prefix.
func Nth(p netip.Prefix, n int) netip.Addr {
	return netip.AddrFrom4([4]byte(be.AppendUint32(nil, number(p.Addr())+uint32(n))))
}

// linuxOptions are those of a client's SYN: segment size, SACK, timestamps and window scale.
var linuxOptions = []byte{2, 4, 5, 0xb4, 4, 2, 8, 10, 0, 0, 0, 1, 0, 0, 0, 0, 1, 3, 3, 7}

// Frames returns packets to a victim, addressed to a Network's gateway. Their payload is zeros, and is left off.
func (f Flood) Frames(victim netip.Addr, count int, seed uint64) []capture.Record {
	const forged = 1 << 16 // the first address that the outside host does not have
	dice, frames := rand.New(rand.NewPCG(seed, 0)), make([]capture.Record, count)
	port := func(fixed uint16) uint16 {
		if fixed == 0 {
			return uint16(1024 + dice.IntN(64000))
		}
		return fixed
	}
	for i := range frames {
		source := f.From
		if !source.IsValid() && f.Sources > 0 {
			source = Nth(Attackers, forged+dice.IntN(f.Sources)*257)
		} else if !source.IsValid() {
			source = Nth(Attackers, forged+dice.IntN(1<<22-forged))
		}
		size := f.Size + dice.IntN(f.Spread+1)
		above, sumAt := be.AppendUint16(be.AppendUint16(nil, port(f.SrcPort)), port(f.DstPort)), 16
		switch f.Protocol {
		case packet.TCP:
			above = append(be.AppendUint64(above, dice.Uint64()), 5<<4, f.Flags, 0xfa, 0xf0, 0, 0, 0, 0)
			if f.Flags == packet.SYN && size == len(linuxOptions) {
				above[12], size = 10<<4, 0
				above = append(above, linuxOptions...)
			}
		case packet.UDP:
			above, sumAt = append(be.AppendUint16(above, uint16(8+size)), 0, 0), 6
		default:
			above, sumAt = append([]byte{8, 0, 0, 0}, above...), 2
		}
		ip := be.AppendUint16(be.AppendUint16([]byte{0x45, 0}, uint16(20+len(above)+size)), uint16(dice.Uint32()))
		ip = be.AppendUint32(be.AppendUint32(append(ip, 0, 0, 64, f.Protocol, 0, 0), number(source)), number(victim))
		be.PutUint16(ip[10:], checksum(ip))
		var pseudo []byte
		if f.Protocol != packet.ICMP {
			pseudo = be.AppendUint16(append(ip[12:20:20], 0, f.Protocol), uint16(len(above)+size))
		}
		be.PutUint16(above[sumAt:], checksum(append(pseudo, above...)))
		frame := append(append([]byte{2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 8, 0}, ip...), above...)
		frames[i] = capture.Record{Data: frame, Wire: uint32(len(frame) + size), Link: capture.Ethernet}
	}
	return frames
}

func checksum(b []byte) uint16 {
	var sum uint32
	for ; len(b) > 0; b = b[2:] {
		sum += uint32(be.Uint16(b))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}

// Flood sends frames from the outside at a rate a second, for a time or until ctx is done.
func (n *Network) Flood(ctx context.Context, frames []capture.Record, rate float64, lasts time.Duration) (Sent, error) {
	wire, err := n.Outside.Wire("out")
	if err != nil {
		return Sent{}, err
	}
	defer wire.Close()
	return wire.Send(ctx, frames, int64(rate*lasts.Seconds()), rate)
}
