package simulate

import "weir/capture/packet"

// A role is what a host does in peacetime. Roles add to the host's load.
type role func(w *world, h *host)

// budget is about the most packets that one fast activity sends, so that it
// leaves room in a capture for the others.
const budget = 20_000

// always spans the whole capture.
func (w *world) always() span { return span{-warmUp, w.end} }

// stint returns the time of an activity of so many packets a second. It may be
// under way when the capture begins.
func (w *world) stint(rate float64) span {
	length := max(budget/rate, 0.5) * w.between(0.3, 1)
	if w.chance(0.4) {
		return span{-min(warmUp, 0.2*length), length}
	}
	from := w.between(0, 0.8*w.end)
	return span{from, from + length}
}

// arrivals calls act at random times during s, rate times a second.
func (w *world) arrivals(s span, rate float64, act func(t float64)) {
	s.from += w.wait(rate)
	w.during(s, func(t float64) float64 {
		act(t)
		return t + w.wait(rate)
	})
}

// Record types, as often as clients ask for them: A, AAAA, HTTPS, PTR, MX, TXT, NS, DS.
var recordTypes = []uint16{1, 1, 1, 1, 1, 1, 28, 28, 28, 65, 12, 15, 16, 2, 43}

func (w *world) question() question {
	return question{id: uint16(w.Uint32()), kind: pick(w.dice, recordTypes...), name: uint8(8 + w.IntN(14) + w.size(1, 30))}
}

// resolve is an ordinary DNS lookup. It returns when the answer is there.
func (w *world) resolve(t float64, from, to *host) float64 {
	f := w.flow(t, packet.UDP, from, w.nextPort(from), to, 53)
	f.lookup(w.question(), pick(w.dice, 0, 11, 11, 23), w.size(16, 400))
	return f.t
}

// A site is what a web server's visitors have in common.
type site struct {
	port    uint16
	quic    float64 // share of visitors
	object  float64 // bytes of a small response
	request int     // bytes of a small request
	objects int     // most requests on a connection
	loss    float64
	alike   bool // all visitors run one app, and ask for one thing
}

func (w *world) newSite() site {
	s := site{port: pick[uint16](w.dice, 443, 443, 443, 80, 80, 8080), object: w.scale(150, 8000), request: w.size(60, 600), objects: w.size(1, 12), loss: w.loss}
	if s.alike = w.plain || w.chance(0.1); s.port == 443 && w.chance(0.4) {
		s.quic = w.Float64()
	}
	return s
}

// fetch is one connection of a browser or an app.
func (w *world) fetch(t float64, from, to *host, s *site) {
	protocol := uint8(packet.TCP)
	if w.chance(s.quic) {
		protocol = packet.UDP
	}
	f := w.connection(t, protocol, from, to, s.port)
	f.loss = s.loss
	if f.open(); s.alike {
		if s.port == 443 && protocol == packet.TCP && !w.plain {
			f.secure(517, 4000)
		}
		for range 1 + s.objects/4 {
			f.ask(s.request, int(s.object))
		}
		f.close(s.request % 2)
		return
	}
	if s.port == 443 && protocol == packet.TCP {
		f.secure(w.hello(), pick(w.dice, 250, w.count(2800, 6000)))
	}
	if w.chance(0.92) { // browsers open some connections just in case
		for range w.size(1, s.objects) {
			f.ask(s.request+w.size(1, 900), int(w.tail(s.object, 3e5)))
			f.t += w.scale(0.001, 0.5)
		}
	}
	f.t += pick(w.dice, 0, w.scale(0.01, 5), w.scale(5, 60))
	f.close(w.IntN(2))
}

// browser loads pages, each a burst of lookups and connections to several servers.
func browser(w *world, h *host) {
	resolver, servers := w.partner(h), w.population(peers, h, 200)
	rate := w.scale(0.03, 0.4)
	h.load += 300 * rate
	w.arrivals(w.always(), rate, func(t float64) {
		pace := w.scale(0.003, 0.2)
		for range w.size(1, 30) {
			to, s := servers(), w.newSite()
			ready := w.resolve(t, h, resolver)
			for range w.size(1, 6) {
				if ready += w.scale(1e-4, 0.02); w.chance(0.02) {
					w.fail(ready, h, to, s.port)
				} else {
					w.fetch(ready, h, to, &s)
				}
			}
			t += pace * w.ExpFloat64()
		}
	})
}

// fail is a connection to a host that is gone, or to a port that is closed.
func (w *world) fail(t float64, from, to *host, port uint16) {
	f := w.dial(t, packet.TCP, from, to, port)
	if w.chance(0.7) {
		f.knock(w.count(1, 4))
		return
	}
	f.segment(client, packet.SYN, 0)
	f.refuse(packet.SYN)
}

// transfer is a download, an upload, a backup or a speed test, on one connection or many.
func transfer(w *world, h *host) {
	rate, streams := w.scale(100, 90_000), pick(w.dice, 1, 1, 1, 2, 4, 8, w.size(2, 32))
	s, side := w.stint(rate), pick(w.dice, server, server, client)
	protocol := pick[uint8](w.dice, packet.TCP, packet.TCP, packet.TCP, packet.UDP)
	port := pick(w.dice, 443, 443, 80, 8080, 22, 445, 873, 5201, w.port())
	other, spread, asks := w.partner(h), w.chance(0.2), w.chance(0.7)
	exact := w.chance(0.5) // every segment is full
	for range streams {
		if spread {
			other = w.remote(peers, h)
		}
		f := w.connection(s.from, protocol, h, other, port)
		f.rate = rate * 1448 / float64(streams)
		f.cwnd, f.loss = pick(w.dice, 10, 1000), f.loss/10
		block, first := max(int(f.rate/20), 2*f.mss), asks
		if exact {
			block -= block % f.mss
		}
		f.session(span{s.from + w.scale(1e-4, 0.05), s.to}, func() float64 {
			if first {
				f.send(client, w.count(40, 700))
				first = false
			}
			f.send(side, block)
			return -2 * f.ends[1-side].delay // the next block follows at once
		})
	}
}

// viewer fetches a piece of video every few seconds.
func viewer(w *world, h *host) {
	f := w.connection(0, pick[uint8](w.dice, packet.TCP, packet.UDP), h, w.remote(peers, h), 443)
	rate, period := w.scale(30, 600), w.scale(0.5, 6)
	h.load += rate
	f.session(w.stint(rate), func() float64 {
		f.ask(w.count(300, 1200), int(w.around(rate*period*1400, 0.5)))
		return period
	})
}

// chatter is small requests on a few lasting connections: a shell, a remote
// desktop, a file share, a database, a trading feed or a controller that polls.
func chatter(w *world, h *host) {
	port := pick(w.dice, 22, 3389, 5900, 445, 3306, 5432, 6379, 502, 1883, 21, 443, 80, w.port(), w.port())
	rate, conns := w.scale(10, 8000), pick(w.dice, 1, 1, 2, 4, w.size(1, 60))
	if port == 443 || port == 80 {
		conns = min(conns, 4)
	}
	s, other := w.stint(3*rate), w.partner(h)
	request, response := w.size(4, 300), w.size(4, 3000)
	variety, pushes := pick(w.dice, 1, 8, 200, 1000), w.chance(0.25)
	from, to := h, other
	if w.chance(0.5) {
		from, to = other, h
	}
	for range conns {
		f := w.connection(0, packet.TCP, from, to, port)
		f.session(s, func() float64 {
			if pushes {
				f.send(client, request+w.rank(variety))
			} else {
				f.ask(request+w.rank(variety), response+w.rank(variety))
			}
			return w.wait(rate / float64(conns))
		})
	}
}

// peer takes part in a swarm: many short UDP exchanges and connections, of
// which many fail, and a few that carry data.
func peer(w *world, h *host) {
	rate, own := w.scale(3, 150), w.port()
	swarm, s := func() *host { return w.remote(peers, h) }, w.stint(8*rate)
	tcpShare, size := pick(w.dice, 0, 0.1, 0.5), w.size(20, 200)
	h.load += 4 * rate
	w.arrivals(s, rate, func(t float64) {
		from, to, fromPort := h, swarm(), own
		toPort := w.port()
		if w.chance(0.3) {
			from, to, fromPort, toPort = to, from, toPort, fromPort
		}
		alive := to == h || w.chance(0.6)
		switch {
		case !w.chance(tcpShare):
			f := w.flow(t, packet.UDP, from, fromPort, to, toPort)
			if !alive {
				if f.say(client, size+w.IntN(60)); w.chance(0.2) {
					f.turn(server)
					f.control(server, unreachable, 28+size)
				}
				return
			}
			for range w.size(1, 4) {
				f.exchange(size+w.IntN(60), w.size(40, 1200))
				f.t += w.scale(0.01, 1)
			}
		case alive:
			f := w.connection(t, packet.TCP, from, to, toPort)
			f.open()
			f.ask(w.count(68, 600), w.count(68, 600))
			f.ask(w.count(17, 200), int(w.tail(100, 2e5)))
			f.close(w.IntN(2))
		default:
			w.fail(t, from, to, toPort)
		}
	})
	for range w.IntN(12) {
		w.media(w.dial(0, packet.UDP, swarm(), h, own), s, w.scale(2, 80), 1000+w.IntN(400), 0, 0.6)
	}
}

// crawler opens connections to many servers, as a proxy or a mail relay does too.
func crawler(w *world, h *host) {
	rate, servers := w.scale(3, 300), w.population(peers, h, w.size(20, 50_000))
	s, failing := w.newSite(), w.scale(0.005, 0.2)
	s.object, s.objects = min(s.object, 2000), min(s.objects, 3)
	h.load += 10 * rate
	w.arrivals(w.stint(20*rate), rate, func(t float64) {
		if w.chance(failing) {
			w.fail(t, h, servers(), s.port)
		} else {
			w.fetch(t, h, servers(), &s)
		}
	})
}

// gateway is the one address of many people behind NAT.
func gateway(w *world, h *host) {
	for range w.size(3, 16) {
		pick(w.dice, browser, browser, browser, browser, browser, viewer, caller, peer)(w, h)
	}
}
