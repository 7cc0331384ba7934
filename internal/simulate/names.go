package simulate

import "weir/capture/packet"

// askers sends rate lookups a second to a name server during s, from so many resolvers.
func (w *world) askers(r realm, h *host, s span, rate float64, resolvers int, level func(float64) float64) {
	known, strangers := w.population(r, h, resolvers), pick(w.dice, 0, w.Float64(), w.Float64(), 1)
	large, overTCP := pick(w.dice, 0, 0.02, 0.3), pick(w.dice, 0, 0.01, 0.04)
	alike := w.plain && rate < 2500 && r == peers
	if alike {
		known = w.population(r, h, min(resolvers, 500))
	}
	if resolvers < 100 || alike {
		strangers = 0
	}
	same := w.question()
	w.arrivals(s, rate, func(t float64) {
		if !w.chance(level(t)) {
			return
		}
		from := known()
		if w.chance(strangers) {
			from = w.remote(r, h)
		}
		if alike {
			w.dial(t, packet.UDP, from, h, 53).lookup(same, 0, 60)
			return
		}
		w.query(t, from, h, large, overTCP)
	})
}

// query is a lookup between servers, some with signed answers and some over TCP.
func (w *world) query(t float64, from, to *host, large, overTCP float64) {
	answer := w.size(16, 500)
	if w.chance(large) {
		answer = w.size(400, 1700)
	}
	if w.chance(overTCP) {
		f := w.connection(t, packet.TCP, from, to, 53)
		f.open()
		f.ask(w.count(30, 80), 40+answer)
		f.close(client)
		return
	}
	if w.chance(0.01) {
		answer = -1
	}
	f := w.flow(t, packet.UDP, from, w.port(), to, 53)
	f.lookup(w.question(), pick(w.dice, 0, 11, 11, 11, 23), answer)
}

// nameServer answers for its zones.
func nameServer(w *world, h *host) {
	rate := w.scale(20, 20_000)
	if rate < 400 {
		w.serveNames(h, rate)
		return
	}
	h.load += rate
	w.askers(peers, h, w.shift(2*rate), rate, w.size(100, 50_000), steady)
}

func (w *world) serveNames(h *host, rate float64) {
	h.load, h.service = h.load+rate, 53
	w.askers(peers, h, w.always(), rate, w.size(100, 50_000), steady)
}

// resolver answers its clients, and gets answers from the world's name servers or from a forwarder.
func resolver(w *world, h *host) {
	rate := w.scale(20, 8000)
	s := w.shift(2 * rate)
	h.load += rate
	if w.chance(0.7) {
		w.askers(peers, h, s, rate, w.size(max(3, int(rate/100)), 3000), steady)
	}
	upstream := w.population(peers, h, pick(w.dice, w.size(1, 4), w.size(50, 5000), w.size(50, 5000)))
	large := pick(w.dice, 0, 0.05, 0.2)
	w.arrivals(s, min(rate*w.between(0.1, 1), 2500), func(t float64) { w.query(t, h, upstream(), large, 0.01) })
}
