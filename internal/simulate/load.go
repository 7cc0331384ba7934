package simulate

import (
	"net/netip"

	"weir/capture/packet"
)

// A load is a link's traffic for timing, which says nothing about detection.
type load struct {
	conversations float64 // a second
	exchanges     float64 // least of a conversation's heavy-tailed length
	forged        float64 // SYNs a second to floodVictim
}

var floodVictim = netip.AddrFrom4([4]byte{203, 0, 113, 10})

// build makes a quarter DNS, 15% other UDP and the rest TCP, 15% of it over IPv6, to 4,000 servers of unequal fame.
func (l load) build(w *world) {
	w.loss = 0
	w.arrivals(span{0, w.end}, l.conversations, func(t float64) {
		to := &host{stack: stacks[3], addr: packet.AddrOf(netip.AddrFrom4([4]byte{172, 16, 0, 0})), delay: 5e-5, local: true}
		if w.chance(0.15) {
			to.addr = packet.Addr{Hi: 0x20010db8 << 32}
		}
		to.addr.Lo += uint64(w.size(1, 4000))
		from := w.newHost(w.address(peers.facing(to.addr)), w.count(5, 22), 0.001+w.wait(50))
		switch kind := w.Float64(); {
		case kind < 0.25:
			w.resolve(t, from, to)
		case kind < 0.4:
			l.converse(w.dial(t, packet.UDP, from, to, 443))
		default:
			l.converse(w.dial(t, packet.TCP, from, to, 443))
		}
	})
	if l.forged == 0 {
		return
	}
	victim, bot := &host{addr: packet.AddrOf(floodVictim), local: true}, &host{stack: stack{ttl: 52, synWindow: 64240}}
	w.arrivals(span{0, w.end}, l.forged, func(t float64) {
		bot.addr = w.address(attackers.v4)
		f := w.flow(t, packet.TCP, bot, w.port(), victim, 80)
		f.segment(client, packet.SYN, 0)
	})
	w.announce(Episode{Label: "syn_flood", Shape: forged.String(), Rate: l.forged, Sources: attackers.v4, Target: single(victim.addr)}, span{0, w.end})
}

// converse is exchanges of one packet from the client and two from the server.
func (l load) converse(f *flow) {
	w := f.w
	left, first := int(w.tail(l.exchanges, 200_000)), true
	if f.protocol == packet.TCP {
		f.open()
	}
	w.at(f.t, func(t float64) float64 {
		if f.t = t; left == 0 {
			f.close(client)
			return never
		}
		if first || w.chance(0.1) {
			f.segment(client, pshAck, w.count(40, 640))
			f.t += f.ends[client].delay
		} else {
			f.segment(client, packet.ACK, 0)
			f.t += f.ends[client].delay / 16
		}
		if w.chance(0.1 / l.exchanges) {
			f.t += min(w.wait(0.33), 12)
		}
		for range 2 {
			if f.t += w.wait(5000); w.chance(0.5 / l.exchanges) {
				f.segment(server, pshAck, w.count(1, 1400))
			} else {
				f.segment(server, packet.ACK, 1400)
			}
		}
		left, first = left-1, false
		return f.t
	})
}
