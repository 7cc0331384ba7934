package simulate

import "weir/capture/packet"

// A vector is a kind of attack.
type vector struct {
	name    string
	least   float64 // the lowest rate at which its composition shows
	origins []origin
	shape   string // if not its origin
	// arm draws a tool's habits, and returns its shot, or nil if it paces itself.
	arm func(a *attack) shot
	// connects says that it needs a server, and so cannot be spread over a prefix.
	connects bool
}

const mixture, reflected = "mixture", "reflected"

var (
	anyOrigin  = []origin{forged, forged, forged, botnet, few, one, one, nat}
	manyOrigin = []origin{forged, botnet}
	realOrigin = []origin{botnet, few, one, nat}
	reflectors = []origin{botnet, botnet, botnet, botnet, botnet, botnet, botnet, nat}
)

var vectors = append([]vector{
	{name: "syn_flood", least: 100, origins: anyOrigin, arm: flagFlood(packet.SYN, packet.SYN, packet.SYN, packet.SYN|packet.ECE|packet.CWR)},
	{name: "synack_reflection", least: 100, origins: []origin{botnet}, shape: reflected, arm: synAckReflection},
	{name: "ack_flood", least: 200, origins: anyOrigin, arm: flagFlood(packet.ACK, packet.ACK, pshAck)},
	{name: "rst_flood", least: 200, origins: anyOrigin, arm: flagFlood(packet.RST, rstAck)},
	{name: "flag_flood", least: 150, origins: anyOrigin, arm: flagFlood(
		0, packet.FIN, finAck, synAck, packet.SYN|packet.FIN, packet.SYN|packet.RST, packet.FIN|packet.PSH|packet.URG, packet.PSH, packet.URG, 0x3f)},
	{name: "udp_flood", least: 200, origins: anyOrigin, arm: udpFlood},
	{name: "icmp_flood", least: 200, origins: anyOrigin, arm: icmpFlood},
	{name: "gre_flood", least: 200, origins: manyOrigin, arm: greFlood},
	{name: "protocol_flood", least: 200, origins: anyOrigin, arm: protocolFlood},
	{name: "fragment_flood", least: 150, origins: anyOrigin, arm: fragmentFlood},
	{name: "dns_query_flood", least: 1000, origins: anyOrigin, arm: queryFlood, connects: true},
	{name: "http_flood", least: 800, origins: realOrigin, arm: httpFlood, connects: true},
	{name: "tls_flood", least: 800, origins: realOrigin, arm: tlsFlood, connects: true},
	{name: "connection_flood", least: 400, origins: realOrigin, arm: connectionFlood, connects: true},
	{name: SlowExhaustion, least: 20, origins: []origin{botnet, botnet, few, one, one, nat}, arm: slowExhaustion, connects: true},
}, amplifications()...)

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
			a.rate = max(a.rate, 700)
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
	if a.rate > 15*float64(len(a.bots)) || a.chance(0.4) {
		a.origin = forged // so many reflectors that few repeat
	}
	ports := pick(a.dice, []uint16{80}, []uint16{443}, []uint16{80, 443}, []uint16{80, 443, 22, 21, 25, 53, 179, 7547})
	next := a.aim(packet.TCP, func() uint16 { return pick(a.dice, ports...) }, a.ports(0.3, 80, 443))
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

// complain is a closed UDP port's answer, which kernels send sparingly.
func (a *attack) complain(f *flow, size int) {
	if a.chance(a.answered * min(1, 1000/a.rate)) {
		f.turn(server)
		f.control(server, unreachable, 28+min(size, 520))
	}
}

// scatter returns the ports of a UDP tool. From few addresses one of them
// varies, since one steady flow is a stream like any other.
func (a *attack) scatter() (srcPort, dstPort func() uint16) {
	if a.origin < few {
		return a.ports(0.3), a.ports(0.6, 80, 443, 53, 27015, 0)
	}
	if a.chance(0.4) {
		return a.ports(1), a.ports(0)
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
		a.recruit()
		sockets, size, dstPort = 1, constant(size()), a.ports(1, 80)
		a.rate = max(a.rate, 40_000)
		a.to = min(a.to, a.from+1.2)
	case a.origin >= few && a.chance(0.4):
		run, size = a.size(2, 100), constant(size())
		a.rate = max(a.rate, 150*float64(run))
	case a.origin == botnet && a.chance(0.4):
		sockets, a.rate = 1, max(a.rate, 3000)
	case a.origin == few && len(a.bots) >= 5 && a.chance(0.6):
		sockets, size, dstPort = a.size(1, 10), constant(size()), a.ports(1, 80)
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

func greFlood(a *attack) shot {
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
	}
	next := a.aim(packet.UDP, a.ports(0.3), constant[uint16](53))
	q, variety := a.question(), pick(a.dice, 1, 1, 1, 1, 2, 4)
	q.kind = pick[uint16](a.dice, 1, 1, 1, 255, 16, 28)
	if a.origin >= few && a.chance(0.3) { // a list of real names, at a rate beyond any forwarder's
		variety, a.rate = 20, max(a.rate, 12_000)
	}
	extra, answer, shortest := pick(a.dice, 0, 11), a.size(1, 300), q.name
	return func(t float64) int {
		f := next(t)
		q.id, q.name = uint16(a.Uint32()), shortest+uint8(a.IntN(variety))
		if a.chance(a.answered) {
			f.lookup(q, extra, answer)
		} else {
			f.lookup(q, extra, -1)
		}
		return 1
	}
}
