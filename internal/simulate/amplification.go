package simulate

import "weir/capture/packet"

// An amplifier is a UDP service that answers a forged request with more than it got.
type amplifier struct {
	name        string
	ports       []uint16 // none: it answers from any port
	least, most int      // bytes of an answer
	answers     int      // the most to one request
}

var amplifiers = []amplifier{
	{"dns", []uint16{53}, 900, 4200, 1},
	{"ntp", []uint16{123}, 440, 440, 40},
	{"ssdp", []uint16{1900, 1900, 0}, 250, 400, 12},
	{"memcached", []uint16{11211}, 1400, 1400, 60},
	{"cldap", []uint16{389}, 1300, 3200, 1},
	{"snmp", []uint16{161}, 400, 3500, 2},
	{"chargen", []uint16{19}, 200, 4000, 1},
	{"isakmp", []uint16{500, 4500}, 80, 600, 3},
	// Portmap, NetBIOS, TFTP, RIP, SQL Server, ARD, STUN, WS-Discovery, mDNS, CoAP, Ubiquiti, Steam, Plex, DVRs and BACnet.
	{"other", []uint16{111, 137, 69, 520, 1434, 3283, 3478, 3702, 5353, 5683, 10001, 27015, 32414, 37810, 47808}, 60, 1400, 3},
}

func amplifications() []vector {
	all := make([]vector, len(amplifiers))
	for i, service := range amplifiers {
		all[i] = vector{name: service.name + "_amplification", least: 100, origins: reflectors, shape: reflected, arm: service.arm}
	}
	return all
}

func (s amplifier) arm(a *attack) shot {
	port := pick(a.dice, s.ports...)
	srcPort := constant(port)
	dstPort := a.ports(0.5, 80, 443, 22, port)
	if port == 0 {
		srcPort = a.port
	}
	if a.origin == botnet && a.chance(0.3) { // a short list of reflectors
		a.bots = a.bots[:min(len(a.bots), a.count(15, 60))]
	}
	if a.origin == nat {
		dstPort = a.ports(0)
		a.rate = max(a.rate, 400)
	} else if a.chance(0.2) {
		a.origin = forged // so many reflectors that few repeat
	} else if s.answers > 12 && !a.spread && a.chance(0.3) { // a few strong ones will do
		a.bots, a.rate = a.bots[:a.count(3, 8)], max(a.rate, a.scale(5000, 30_000))
	}
	next, usual, alike := a.aim(packet.UDP, srcPort, dstPort), a.size(s.least, s.most), a.Float64()
	if port == 53 && a.chance(0.3) { // servers that keep their answers within one packet
		usual, alike = a.count(1000, 1400), 1
	}
	q := question{kind: pick[uint16](a.dice, 255, 255, 16, 46, 48), name: uint8(a.count(8, 20)), answered: true}
	answers, refusing := a.size(1, min(s.answers, 1+int(a.rate/50))), pick(a.dice, 0, 0, 0.05, 0.3)
	gone := pick(a.dice, 0, 0, 0.02, 0.15)
	return func(t float64) int {
		f, size := next(t), usual
		if a.chance(gone) { // the list of reflectors is old
			f.control(client, unreachable, 36)
			return 1
		}
		if !a.chance(alike) {
			size = s.least + int(f.ends[client].addr.Hash(0)%uint64(s.most-s.least+1))
		}
		for range answers {
			if q.id = f.id; port != 53 {
				f.say(client, size)
			} else if a.chance(refusing) {
				size = q.size()
				f.dns(client, q, 0)
			} else {
				f.dns(client, q, size)
			}
		}
		a.complain(&f, size)
		return answers * (1 + size/1480)
	}
}
