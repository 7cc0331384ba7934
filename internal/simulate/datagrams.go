package simulate

import "weir/capture/packet"

// complain is a closed UDP port's answer, which kernels send sparingly.
func (a *attack) complain(f *flow, size int) {
	if a.chance(a.answered * min(1, 1000/a.rate)) {
		f.turn(server)
		f.control(server, unreachable, 28+min(size, 520))
	}
}

// steadyRate is the least of a flood on lasting sockets. Below it are exporters and logs.
const steadyRate = 3000

// scatter returns the ports of a UDP tool. From few addresses one of them
// varies, since one steady flow is a stream like any other.
func (a *attack) scatter() (srcPort, dstPort func() uint16) {
	if a.origin == forged && a.rate > 2000 && a.chance(0.2) { // dressed as answers
		return a.ports(1, 0, 80, 443), a.ports(0.6, 80, 443)
	}
	if a.origin < few {
		// A botnet on fixed ports at both ends is left to udpFlood's lasting sockets.
		if a.origin == botnet && a.rate < steadyRate {
			return a.ports(0), a.ports(0.6, 80, 443, 53, 27015, 0)
		}
		return a.ports(0.3), a.ports(0.6, 80, 443, 53, 27015, 0)
	}
	a.rate = max(a.rate, 200)
	if a.chance(0.4) {
		return a.ports(1), a.ports(0)
	}
	if a.origin == nat && a.chance(0.4) { // a NAT keeps low ports low, so reflected packets seem to come from services
		a.rate = max(a.rate, 1000)
		return func() uint16 { return uint16(a.count(512, 1023)) }, a.ports(0)
	}
	return a.ports(0), a.ports(0.6, 80, 443, 27015, 0) // not 53, where one busy source is a forwarder
}

func udpFlood(a *attack) shot {
	srcPort, dstPort := a.scatter()
	size := a.sizes(0, a.size(1, 100), a.size(1, 1472), a.count(300, 1472), 512, 1024, 1400, 1472)
	run, sockets := 1, 0 // datagrams from each new socket, or lasting sockets of each bot
	switch {
	case a.spread && a.chance(0.3): // each host alone would see one plain stream
		a.origin = pick(a.dice, one, few)
		a.rate, a.to = max(a.rate, 40_000), min(a.to, a.from+1.2)
		a.recruit()
		sockets, size, dstPort = 1, constant(size()), a.ports(1, 80)
	case a.origin >= few && a.chance(0.4):
		run, size = a.size(2, 100), constant(size())
		a.rate = max(a.rate, 150*float64(run))
	case a.origin == botnet && a.chance(0.4):
		sockets, a.rate = 1, max(a.rate, steadyRate)
	case a.origin == few && a.chance(0.6):
		sockets, size, dstPort = a.size(1, 10), constant(size()), a.ports(1, 80)
		if len(a.bots) < 5 { // so few are streams, unless no stream would go there
			dstPort = constant(pick[uint16](a.dice, 80, 80, 22, 0))
		}
		a.rate = max(a.rate, 10_000)
	}
	next := a.aim(packet.UDP, srcPort, dstPort)
	return func(t float64) int {
		f := next(t)
		if sockets > 0 {
			f.ends[client].port = f.ends[client].lastPort + uint16(a.IntN(sockets))
		}
		for range run {
			f.say(client, size())
		}
		a.complain(&f, 100)
		return run
	}
}

func constant[T any](value T) func() T { return func() T { return value } }

func icmpFlood(a *attack) shot {
	kind := pick(a.dice, echoRequest, echoRequest, echoRequest, echoRequest, echoReply, unreachable, timeExceeded)
	if kind != echoRequest { // from one address these are a victim's answers
		a.origin = pick(a.dice, manyOrigin...)
		a.rate = max(a.rate, 600)
		a.recruit()
	} else if a.origin >= few { // less than this is somebody measuring loss
		a.rate = max(a.rate, 500)
	}
	next, size := a.aim(packet.ICMP, a.ports(0.7), a.ports(1)), a.sizes(0, 56, 56, a.size(8, 1472), 1472, a.size(1000, 9000))
	if kind != echoRequest {
		a.outdoAnswers()
	}
	return func(t float64) int {
		f, n := next(t), size()
		if kind == echoRequest {
			f.ping(n, a.chance(a.answered))
		} else {
			f.control(client, kind, n)
		}
		return 1 + n/1480
	}
}

// greFlood sends GRE from many addresses, or a flood of forged segments within one tunnel.
func greFlood(a *attack) shot {
	if !a.spread && a.chance(0.3) {
		a.origin, a.rate = forged, max(a.rate, 2000)
		a.recruit()
		far := a.remote(attackers, a.victim)
		for _, bot := range a.bots {
			bot.via = far
		}
		return flagFlood(packet.SYN, packet.SYN, packet.SYN, 0)(a)
	}
	next, size := a.aim(packet.GRE, a.port, a.port), a.sizes(0, 512, 512, a.size(1, 1400))
	return func(t float64) int {
		f := next(t)
		f.say(client, size())
		return 1
	}
}

// protocolFlood sends IP protocols that the victim does not speak.
func protocolFlood(a *attack) shot {
	next, size := a.aim(0, a.port, a.port), a.sizes(0, 20, a.size(1, 1400), a.size(1, 1400))
	protocol, random := uint8(a.count(143, 252)), a.origin >= few || a.chance(0.6)
	if !random && a.chance(0.4) {
		protocol = packet.ESP
	}
	return func(t float64) int {
		f := next(t)
		if f.protocol = protocol; random {
			f.protocol = uint8(a.count(61, 131))
		}
		f.say(client, size())
		return 1
	}
}

// fragmentFlood sends huge datagrams, or fragments that never make one.
func fragmentFlood(a *attack) shot {
	srcPort, dstPort := a.scatter()
	if a.chance(0.5) {
		next, size := a.aim(packet.UDP, srcPort, dstPort), a.size(1500, 20_000)
		a.rate = max(a.rate, float64(size)/15)
		return func(t float64) int {
			f := next(t)
			f.say(client, size)
			return 1 + size/1480
		}
	}
	next := a.aim(pick[uint8](a.dice, packet.UDP, packet.UDP, packet.ICMP, packet.TCP), srcPort, dstPort)
	size, fragment := a.sizes(8, 1440, 1440, a.size(8, 1440)), pick(a.dice, moreFragments, 185, moreFragments|185, uint16(a.count(1, 8000)))
	return func(t float64) int {
		f := next(t)
		d := f.datagram(client, size()&^7)
		d.fragment, d.flags, d.whole = fragment, packet.ACK, 3000
		f.pass(client, &d)
		return 1
	}
}

// queryFlood asks a name server for one name, or for random names of a zone.
func queryFlood(a *attack) shot {
	if a.origin != forged { // less than this is ordinary work for a forwarder, or a fleet
		a.rate = max(a.rate, 5000)
	} else if a.victim.service == 53 { // or for a name server with strangers
		a.rate = max(a.rate, 1000)
	}
	next := a.aim(packet.UDP, a.ports(0.3), constant[uint16](53))
	q, variety := a.question(), pick(a.dice, 1, 1, 1, 1, 2, 4)
	q.kind = pick[uint16](a.dice, 1, 1, 1, 255, 16, 28)
	if a.origin == forged && a.chance(0.4) {
		variety = a.count(5, 12)
	}
	if a.origin >= few && a.chance(0.3) { // a list of real names, at a rate beyond any forwarder's
		variety, a.rate = 20, max(a.rate, 12_000)
	}
	extra, answer, shortest := pick(a.dice, 0, 11), a.size(1, 300), q.name
	return func(t float64) int {
		f := next(t)
		q.id, q.name = uint16(a.Uint32()), min(shortest, 48)+uint8(a.IntN(variety))
		if a.chance(a.answered) {
			f.lookup(q, extra, answer)
		} else {
			f.lookup(q, extra, -1)
		}
		return 1
	}
}
