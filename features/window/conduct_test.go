package window

import (
	"testing"

	"weir/capture/packet"
)

// A dialogue counts segments between one client and a web server, a second apart.
type dialogue struct {
	counting *Counting
	sums     Sums // of what the server got
}

var (
	talker = packet.Addr{Lo: 1}
	toWeb  = packet.Tuple{Src: talker, Dst: packet.Addr{Lo: 2}, SrcPort: 40000, DstPort: 80, Protocol: packet.TCP}
)

func segment(t packet.Tuple, flags uint8, ack, payload uint32) packet.Header {
	return packet.Header{Tuple: t, Flags: flags, Ack: ack, Payload: payload, Length: 40 + payload, Window: 500}
}

func (d *dialogue) second(headers ...packet.Header) {
	var s Summary
	d.counting.Add(headers, nil)
	d.counting.Close(&s, second)
	from := uint32(0)
	for _, h := range s.Hosts {
		if h.Addr != talker {
			d.sums.merge(s.Counts[from:h.End])
		}
		from = h.End
	}
}

func TestConductTellsDripsFromHeartbeats(t *testing.T) {
	const push, rounds = packet.PSH | packet.ACK, 5
	back := toWeb.Reverse()
	for name, c := range map[string]struct {
		round                   func(i uint32) []packet.Header
		stalled, heard, erratic uint64
	}{
		"drips that are only acknowledged": {func(uint32) []packet.Header {
			return []packet.Header{segment(toWeb, push, 1, 10), segment(back, packet.ACK, 1, 0)}
		}, rounds - 1, 0, 0},
		"pings with pongs": {func(uint32) []packet.Header {
			return []packet.Header{segment(toWeb, push, 1, 10), segment(back, push, 1, 2)}
		}, 0, rounds - 1, 0},
		"pings whose pongs the tap misses": {func(i uint32) []packet.Header {
			return []packet.Header{segment(toWeb, push, 2*i, 10), segment(toWeb, packet.ACK, 2*i+2, 0)}
		}, 0, rounds - 1, 0},
		"TCP's own keep-alives": {func(uint32) []packet.Header { return []packet.Header{segment(toWeb, packet.ACK, 1, 1)} }, 0, 0, 0},
		"ACKs with random numbers": {func(i uint32) []packet.Header {
			return []packet.Header{segment(toWeb, packet.ACK, i*0x9e3779b9, 0)}
		}, 0, 0, rounds - 1},
	} {
		d := dialogue{counting: NewCounting(false)}
		for i := range uint32(rounds) {
			d.second(c.round(i)...)
		}
		if s := &d.sums; s[Stalled] != c.stalled || s[Heard] != c.heard || s[Erratic] != c.erratic {
			t.Errorf("%s: stalled %d, heard %d, erratic %d", name, s[Stalled], s[Heard], s[Erratic])
		}
	}
}

func TestOneSourcesManyLikeRequestsAreHoardedAndTheSameSize(t *testing.T) {
	const conns = 30
	var headers []packet.Header
	for i := range uint16(conns) {
		from := toWeb
		from.SrcPort += i
		headers = append(headers, segment(from, packet.SYN, 0, 0), segment(from, packet.ACK, 1, 300))
	}
	d := dialogue{counting: NewCounting(false)}
	d.second(headers...)
	if s := &d.sums; s[Hoarded] != conns-hoard || s[Compared] != conns || s[SameSize] != conns-1 || s[ToWeb] != conns {
		t.Errorf("hoarded %d, compared %d, the same size %d, to the web %d", s[Hoarded], s[Compared], s[SameSize], s[ToWeb])
	}
}
