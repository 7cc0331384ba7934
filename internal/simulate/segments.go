package simulate

import "weir/capture/packet"

// flagFlood sends TCP segments with one of the given sets of flags, and no connection behind them.
func flagFlood(choices ...uint8) func(*attack) shot {
	return func(a *attack) shot {
		flags := pick(a.dice, choices...)
		dstPort := a.ports(0.8, 80, 443, 22, max(a.victim.service, 80), max(a.victim.service, 80))
		// Where only its port tells a flood from a victim's answers, it is a service's.
		if a.origin >= few && flags == synAck || a.tap.blind() && flags&packet.ACK != 0 {
			dstPort = constant[uint16](80)
		}
		if flags&^packet.PSH == packet.ACK && a.from < 0 { // any capture begins with strange connections' ACKs
			a.rate = max(a.rate, 450)
		}
		if flags&packet.RST != 0 && a.origin >= few { // fewer are a closed port's answers to a scan
			a.rate = max(a.rate, 200)
		}
		next := a.aim(packet.TCP, a.ports(0.15), dstPort)
		size := a.sizes(0, 0, 0, 0, 0, a.size(1, 1400), a.size(1, 1400))
		window, options := pick(a.dice, 0, 512, 1024, 5840, 8192, 64240, 65535, -1), pick[uint8](a.dice, 0, 0, 0, 4, 12, 20, 20)
		seq, fixedSeq, stray := pick(a.dice, 0, a.Uint32()), a.chance(0.25), a.chance(0.3)
		open, native, anyTTL := a.chance(0.6), a.chance(0.2), a.chance(0.15)
		if flags&packet.SYN == 0 {
			options = pick[uint8](a.dice, 0, 0, 12)
		}
		return func(t float64) int {
			f := next(t)
			from := &f.ends[client]
			if fixedSeq && flags != rstAck {
				from.seq = seq
			}
			d := f.datagram(client, size())
			d.flags, d.options = flags, options
			if window >= 0 {
				d.window = uint16(window)
			}
			if flags&packet.ACK == 0 && !stray {
				d.ack = 0
			}
			if native && flags == packet.SYN { // as a real stack would send it
				d.options, d.window, d.payload, d.ack = from.synOptions, from.synWindow, 0, 0
			}
			if anyTTL {
				d.ttl = uint8(a.count(30, 250))
			}
			f.pass(client, &d)
			from.seq++
			a.react(&f, flags, open)
			return 1
		}
	}
}

// react is what a victim does with a stray segment, and a real sender with its answer.
func (a *attack) react(f *flow, flags uint8, open bool) {
	switch {
	case flags&packet.RST != 0 || !a.chance(a.answered):
	case flags&(synAck|packet.FIN) != packet.SYN || !open:
		f.refuse(flags)
	default:
		f.turn(server)
		f.segment(server, synAck, 0)
		if a.origin != forged && a.bots[0].countsUp { // the others filter their kernel's resets
			f.turn(client)
			f.segment(client, packet.RST, 0)
		} else if a.rate < 2000 {
			f.t++
			f.ends[server].seq--
			f.segment(server, synAck, 0)
		}
	}
}

// synAckReflection is the answers of servers to SYNs forged in the victim's name.
func synAckReflection(a *attack) shot {
	if a.rate > 50*float64(len(a.bots)) || a.chance(0.4) {
		a.origin = forged // so many reflectors that few repeat
	}
	ports := pick(a.dice, []uint16{80}, []uint16{443}, []uint16{80, 443}, []uint16{80, 443, 22, 21, 25, 53, 179, 7547})
	next := a.aim(packet.TCP, func() uint16 { return pick(a.dice, ports...) }, a.ports(0.3, 80, 443))
	a.outdoAnswers()
	closed, repeats := pick(a.dice, 0, 0.05, 0.3), a.IntN(3)
	return func(t float64) int {
		f := next(t)
		if a.chance(closed) {
			f.ends[client].seq = 0
			f.segment(client, rstAck, 0)
			return 1
		}
		f.segment(client, synAck, 0)
		if a.chance(a.answered) {
			f.refuse(synAck)
			return 1
		}
		for i := range repeats {
			if f.t += float64(1 + i); f.t < a.to {
				f.ends[client].seq--
				f.segment(client, synAck, 0)
			}
		}
		return 1
	}
}
