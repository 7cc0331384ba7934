package simulate

import "weir/capture/packet"

// visitors sends people from a realm to a site during s. Their rate at any time
// is the given one times level, which is at most 1.
func (w *world) visitors(r realm, h *host, at *site, s span, rate float64, level func(t float64) float64) {
	regulars, returning := w.population(r, h, w.size(20, 2000)), w.between(0, 0.4)
	parallel := w.size(1, 6)
	if at.alike {
		returning, parallel = min(returning, 10/rate), 1
	}
	heavy := 0.0 // the share of a crowd that is behind one proxy
	if r == crowds && w.chance(0.4) {
		heavy = w.between(0.02, 0.2)
	}
	proxy := w.remote(r, h)
	w.arrivals(s, rate*2/float64(1+parallel), func(t float64) {
		if !w.chance(level(t)) {
			return
		}
		from := w.remote(r, h)
		if w.chance(returning) {
			from = regulars()
		} else if w.chance(heavy) {
			from = proxy
		}
		for range w.count(1, parallel) {
			w.fetch(t, from, h, at)
			t += w.scale(1e-4, 0.2)
		}
	})
}

func steady(float64) float64 { return 1 }

// webServer serves a steady stream of visitors, now and then a heavy one.
func webServer(w *world, h *host) {
	rate := w.scale(0.5, 20)
	if w.chance(0.05) {
		rate = w.scale(20, 150)
	}
	w.serve(h, rate)
}

func (w *world) serve(h *host, rate float64) {
	s := w.newSite()
	if rate > 20 {
		s.object, s.objects = min(s.object, 1500), min(s.objects, 4)
	}
	w.sites[h], h.service = &s, s.port
	h.load += rate * float64(8+s.objects)
	w.visitors(peers, h, &s, w.always(), rate, steady)
}

// lightServer has a few visitors, lookups or reports a second.
func lightServer(w *world, h *host) {
	switch w.IntN(3) {
	case 0:
		w.serve(h, w.scale(0.5, 10))
	case 1:
		w.serveNames(h, w.scale(10, 300))
	default:
		w.media(w.dial(0, packet.UDP, w.partner(h), h, w.port()), w.always(), w.scale(5, 100), w.size(20, 4000), w.Float64(), w.Float64())
	}
}

// busyServer is seen for some seconds of its thousands of connections a second.
func busyServer(w *world, h *host) {
	rate, s := w.scale(150, 3000), w.newSite()
	s.object, s.objects = min(s.object, 1500), min(s.objects, 4)
	when := w.shift(10 * rate)
	if w.reach < 0.025 && when.from < 0 && w.chance(0.5) { // generated captures start from nothing
		when.from = 0
	}
	w.visitors(peers, h, &s, when, rate, func(t float64) float64 {
		if when.from <= 0 {
			return 1
		}
		return min(1, (t-when.from)/0.5)
	})
}

// shift returns the time of a busy server's work. Mostly the capture begins in
// the middle of it, but sometimes the server takes over from another.
func (w *world) shift(rate float64) span {
	s := span{from: -0.4}
	if w.chance(0.3) {
		s.from = w.between(0, 0.8*w.end)
	}
	s.to = max(s.from, 0) + max(budget/rate, 1.2)
	return s
}

// hub has hundreds or thousands of lasting transfers, which a capture meets all
// at once: it serves video, or is a large NAT that receives it.
func hub(w *world, h *host) {
	conns := w.size(50, 3000)
	each := min(w.scale(2, 100), 20_000/float64(conns))
	s := span{-0.3, max(budget/2/each/float64(conns), 1.2)}
	serves, quic, chunk := w.chance(0.6), pick(w.dice, 0, 0.3, 0.9), w.size(1, 10)
	others := w.population(peers, h, pick(w.dice, 100_000, 100_000, 300))
	for range conns {
		from, to, protocol := others(), h, uint8(packet.TCP)
		if !serves {
			from, to = to, from
		}
		if w.chance(quic) {
			protocol = packet.UDP
		}
		f, rate := w.connection(0, protocol, from, to, 443), each*w.scale(0.2, 3)
		f.mss, f.ackEvery = min(f.mss, 1460), 2
		f.every(span{s.from + w.wait(rate/float64(chunk)), s.to}, func() float64 {
			if w.chance(0.1) {
				f.send(client, w.count(40, 900))
			}
			f.send(server, w.size(1, 2*chunk)*f.mss-w.IntN(2)*w.IntN(f.mss))
			return w.wait(rate / float64(chunk))
		})
	}
}

// backend gets all its connections from a few proxies or application servers.
func backend(w *world, h *host) {
	s, rate := w.newSite(), w.scale(2, 40)
	if w.chance(0.6) {
		s.port, rate = pick(w.dice, 3306, 5432, 6379, 11211, 25, 389, 9000, w.port()), w.scale(5, 600)
	}
	s.alike = s.alike && rate > 40
	s.quic, s.object = 0, min(s.object, 2000)
	proxies := make([]*host, w.size(1, 6))
	for i := range proxies {
		proxies[i] = w.partner(h)
	}
	h.load += 8 * rate
	w.arrivals(w.stint(15*rate), rate, func(t float64) { w.fetch(t, pick(w.dice, proxies...), h, &s) })
}

// proxied is a web server whose many visitors all come through a few proxies, on a connection each.
func proxied(w *world, h *host) {
	s, proxies := w.newSite(), make([]*host, w.count(2, 6))
	for i := range proxies {
		proxies[i] = w.partner(h)
	}
	rate, port, closer := min(w.scale(40, 220), 70*float64(len(proxies))), pick[uint16](w.dice, 80, 80, 8080), w.IntN(2)
	h.load += 8 * rate
	w.arrivals(span{-0.4, budget / 2 / (8 * rate)}, rate, func(t float64) {
		f := w.connection(t, packet.TCP, pick(w.dice, proxies...), h, port)
		f.open()
		f.ask(s.request+w.IntN(600), int(w.tail(s.object, 3e4)))
		f.close(closer)
	})
}

// holder keeps many quiet connections: WebSockets, push channels, sensors and idle keep-alives.
func holder(w *world, h *host) {
	conns, period := w.size(60, 2000), w.scale(2, 45)
	period = max(period, float64(conns)*w.haste/300) // more would be an ACK flood
	port, habit := pick[uint16](w.dice, 443, 443, 443, 80, 8080, 1883, 8883, 5223, 993), w.IntN(6)
	size, variety, garbage := w.size(2, 200), pick(w.dice, 1, 1, 30, 300), w.IntN(2)
	offices, shared := w.population(peers, h, w.size(1, 30)), pick(w.dice, 0, 0, 0.2, 1)
	if habit == 0 { // unanswered drips to a plain web server, or many from one address, are what a slow attack is
		port, shared = pick[uint16](w.dice, 443, 1883, 8883, 514, 5223), 0
	}
	h.load += float64(conns) / period
	joining := pick(w.dice, 0.05, 0.05, 0.3, 1)
	for range conns {
		from := w.remote(peers, h)
		if w.chance(shared) {
			from = offices()
		}
		f, s := w.connection(0, packet.TCP, from, h, port), span{w.between(0, period) - warmUp, never}
		if f.t = s.from; w.chance(joining) {
			f.t = w.between(0, w.end)
			f.open()
			f.ask(w.count(300, 700), w.count(150, 4000))
			s.from = f.t + w.between(0, period)
		}
		f.every(s, func() float64 {
			n := size + w.rank(variety)
			switch habit {
			case 0:
				f.send(client, n)
			case 1:
				f.send(server, n)
			case 2:
				f.keepAlive(garbage, garbage)
			case 3:
				f.send(server, n)
				f.send(client, n+4)
			default:
				f.ask(n+4, n)
			}
			return w.around(period, 0.05)
		})
	}
}

// timeServer answers many clients, once each, with datagrams of one size.
func timeServer(w *world, h *host) {
	rate := w.scale(20, 3000)
	h.load += rate
	w.arrivals(span{-0.1, budget / 2 / rate}, rate, func(t float64) {
		f := w.flow(t, packet.UDP, w.remote(peers, h), pick(w.dice, 123, w.port(), w.port()), h, 123)
		f.exchange(48, 48)
	})
}

// crowd is a flash crowd: many more people than usual, who each behave, while the server may struggle.
func (w *world) crowd(h *host, s span, rate float64) {
	rise := w.scale(0.05, 5)
	level := func(t float64) float64 { return min((t-s.from)/rise, 1) }
	if at := w.sites[h]; at != nil {
		strained := *at
		strained.object, strained.objects = min(at.object, 2000), min(at.objects, 4)
		if w.chance(0.4) {
			strained.loss = w.scale(0.01, 0.15)
		}
		w.visitors(crowds, h, &strained, s, rate, level)
	} else {
		w.askers(crowds, h, s, 10*rate, 50_000, level)
	}
	w.announce(Episode{Label: FlashCrowd, Sources: crowds.facing(h.addr), Target: single(h.addr)}, s)
}
