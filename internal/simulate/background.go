package simulate

import "weir/capture/packet"

// tested is a server under its owner's modest load test, often from the same machine.
func tested(w *world, h *host) {
	from := pick(w.dice, h, w.partner(h), w.partner(h))
	if w.chance(0.5) {
		rate, overTCP := w.scale(50, 2500), pick(w.dice, 0, 0, 0.5, 1)
		rate /= 1 + 3*overTCP
		socket, q, same := w.dial(0, packet.UDP, from, h, 53), w.question(), w.chance(0.5)
		pause, silent := pick(w.dice, 0, w.scale(0.01, 1)), pick(w.dice, 0, 0, w.Float64())
		if overTCP > 0 {
			from.delay = min(from.delay, 0.02)
		}
		w.arrivals(w.stint(rate*(2+8*overTCP)), rate, func(t float64) {
			if overTCP > 0 && w.chance(overTCP) {
				f := w.connection(t, packet.TCP, from, h, 53)
				if f.open(); !w.chance(silent) {
					f.t += pause
					f.ask(w.count(30, 60), w.count(60, 200))
				}
				f.close(client)
				return
			}
			if socket.t = t; !same {
				q = w.question()
			}
			q.id++
			socket.lookup(q, 11, 60)
		})
		return
	}
	conns, port, size := w.size(10, 600), pick(w.dice, 7, 6379, 5672, w.port(), w.port()), w.size(1, 500)
	rate := w.scale(500, 20_000)
	s, opening := w.stint(3*rate), max(w.scale(0.02, 1), float64(conns)*(from.delay+h.delay)/25)
	for range conns {
		f := w.connection(0, packet.TCP, from, h, port)
		f.session(span{s.from + w.between(0, opening), s.to}, func() float64 {
			f.ask(size, size)
			return w.wait(rate / float64(conns))
		})
	}
}

// outage is a server that is down while a few clients keep trying.
func outage(w *world, h *host) {
	clients, port := w.population(peers, h, w.size(1, 200)), pick(w.dice, 443, 80, w.port())
	w.arrivals(w.always(), w.scale(1, 10), func(t float64) { w.fail(t, clients(), h, port) })
	if port == 443 { // QUIC's first packets, again and again
		w.arrivals(w.always(), w.scale(3, 60), func(t float64) {
			f, size := w.dial(t, packet.UDP, clients(), h, port), pick(w.dice, 1200, 1250, 1350)
			for i := range w.count(1, 4) {
				f.say(client, size)
				f.t += 0.1 * float64(int(1)<<i) * w.Float64()
			}
		})
	}
}

// radiation is what any public subnet gets: scans, sweeps, and the backscatter of attacks on others.
func (w *world) radiation(subnet *host) {
	somebody := func(low int) *host {
		h := *subnet
		h.pool = 0
		h.addr.Lo = h.addr.Lo&^0xff | uint64(low&0xff)
		return &h
	}
	probe := func(t float64, from, to *host, port uint16, kind int) {
		f := w.flow(t, packet.TCP, from, w.port(), to, port)
		switch kind {
		case 0:
			f.ping(8, w.chance(0.2))
		case 1:
			f.protocol = packet.UDP
			f.say(client, 20+int(port%100))
		case 2:
			f.ends[client].port, f.ends[server].port = 443, w.port()
			f.segment(client, pick[uint8](w.dice, synAck, synAck, rstAck), 0)
		default:
			if f.segment(client, packet.SYN, 0); w.chance(0.2) {
				f.refuse(packet.SYN)
			}
		}
	}
	w.arrivals(w.always(), w.scale(1, 60), func(t float64) {
		probe(t, w.remote(peers, subnet), somebody(w.IntN(256)), pick(w.dice, 22, 23, 80, 443, 445, 3389, w.port()), w.IntN(10))
	})
	w.arrivals(w.always(), 0.04, func(t float64) {
		from, port, kind, gap := w.remote(peers, subnet), pick(w.dice, 22, 80, 443, w.port()), pick(w.dice, 0, 1, 3, 3), w.scale(1e-4, 0.05)
		for i := range 256 {
			probe(t+float64(i)*gap, from, somebody(i), port, kind)
		}
	})
}

// monitor polls many devices by ping, SNMP or NTP, or traces routes.
func monitor(w *world, h *host) {
	devices, period := w.size(5, 300), w.scale(1, 10)
	kind, spread := w.IntN(4), pick(w.dice, 1, 1, 0.3)
	if kind == 2 {
		devices = min(devices, 20)
	}
	h.load += float64(devices) / period
	for range devices {
		f := w.dial(0, packet.UDP, h, w.partner(h), [...]uint16{0, 161, 123, 33434}[kind])
		f.every(span{w.between(0, spread*period) - warmUp, w.end}, func() float64 {
			switch kind {
			case 0:
				f.ping(56, w.chance(0.97))
			case 1:
				for range w.size(1, 4) {
					f.exchange(w.count(40, 90), w.size(45, 300))
				}
			case 2:
				f.exchange(48, 48)
			default:
				f.say(client, 32)
				f.turn(server)
				f.control(server, timeExceeded, pick(w.dice, 28, 60))
			}
			return period
		})
	}
}

// poller has long dialogues with one UDP service, of a kind that also amplifies:
// a walk of SNMP, a TFTP transfer, a cache or a building's controller.
func poller(w *world, h *host) {
	service := pick(w.dice, amplifiers[1:]...)
	port, rate, fresh := max(pick(w.dice, service.ports...), 69), w.scale(10, 2000), w.chance(0.3)
	if fresh {
		rate = min(rate, 100)
	}
	request, reply, variety := w.size(4, 150), w.size(20, 1400), pick(w.dice, 1, 20, 300)
	f := w.dial(0, packet.UDP, h, w.partner(h), port)
	f.every(w.stint(4*rate), func() float64 {
		if fresh {
			f.ends[client].port = w.nextPort(h)
		}
		f.exchange(request+w.IntN(variety), reply+w.IntN(variety))
		return w.wait(rate)
	})
}

// pinged answers somebody who measures delay and loss.
func pinged(w *world, h *host) {
	rate, size := w.scale(5, 150), pick(w.dice, 56, 56, 32, 1472, w.size(8, 3000))
	f := w.dial(0, packet.ICMP, w.partner(h), h, 0)
	f.every(w.stint(10*rate), func() float64 {
		f.ping(size, true)
		return float64(1+size/1480) / rate
	})
}

// prober finds the nearest of many servers, with a fresh socket for each question.
func prober(w *world, h *host) {
	servers, tries := w.size(10, 300), w.size(1, 8)
	port, request, reply := pick[uint16](w.dice, 443, 443, 853), w.size(30, 1200), w.size(40, 600)
	from, gap, variety := w.between(0, 0.8*w.end), w.scale(0.03, 0.3)*float64(tries), pick(w.dice, 1, 1, 100)
	for i := range servers {
		to := w.remote(peers, h)
		for range tries {
			w.dial(from+gap*(float64(i)+w.Float64()), packet.UDP, h, to, port).exchange(request, reply+w.IntN(variety))
		}
	}
}
