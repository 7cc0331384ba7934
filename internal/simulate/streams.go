package simulate

import "weir/capture/packet"

// media sends rate datagrams a second from a flow's client, of about the given
// size, and answers a share of them with small ones.
func (w *world) media(f *flow, s span, rate float64, size int, variety, answered float64) {
	burst := 1
	if rate > 100 && w.chance(0.5) {
		burst = int(rate / 30) // a video frame at a time
	}
	jitter := pick(w.dice, 0, 0.05, 0.5)
	s.from += w.between(0, 1/rate)
	f.every(s, func() float64 {
		for range burst {
			f.say(client, size-int(variety*float64(size)*w.Float64()))
			if answered > 0 && w.chance(answered) {
				f.later(2*f.ends[server].delay, func() { f.say(server, w.count(20, 90)) })
			}
			f.t += 1e-5
		}
		return w.around(float64(burst)/rate, jitter)
	})
}

// reversed returns the same conversation with its sides swapped.
func (f *flow) reversed() *flow {
	r := *f
	r.ends[client], r.ends[server] = f.ends[server], f.ends[client]
	r.hidden[client], r.hidden[server] = f.hidden[server], f.hidden[client]
	return &r
}

// call is voice both ways, and perhaps video.
func (w *world) call(f *flow, s span, video bool) {
	voice, variety := pick(w.dice, 172, 172, 32, 92, 160), pick(w.dice, 0, 0.5)
	if w.plain {
		voice, variety = 172, 0
	}
	for _, leg := range []*flow{f, f.reversed()} {
		w.media(leg, s, pick(w.dice, 50.0, 50, 33, 17), voice, variety, 0.01)
		if video {
			w.media(leg, s, w.scale(30, 500), 1200, w.between(0.1, 0.8), 0.03)
		}
	}
}

// caller is in a call or a game, with one party or several.
func caller(w *world, h *host) {
	s, video := w.stint(400), w.chance(0.5)
	for range w.size(1, 4) {
		w.call(w.dial(0, packet.UDP, h, w.partner(h), pick(w.dice, 3478, 8801, 19305, w.port())), s, video)
		h.load += 100
	}
}

// relay is a conference bridge, a telephone exchange or a game server.
func relay(w *world, h *host) {
	users, game := w.size(3, 80), w.chance(0.5)
	s, port, shared := w.stint(100*float64(users)), pick(w.dice, 27015, 3478, 10000, w.port()), w.chance(0.6)
	trunk, ticks := w.chance(0.2), pick(w.dice, 20.0, 30, 64)
	from := w.remote(peers, h)
	h.load += 50 * float64(users)
	for range users {
		if !trunk || game {
			from = w.remote(peers, h)
		}
		if !shared && !game {
			port = w.port()
		}
		f, stay := w.dial(0, packet.UDP, from, h, port), s
		if s.from > 0 || w.chance(0.2) {
			stay.from = w.between(s.from, (s.from+s.to)/2)
		}
		if game {
			w.media(f, stay, ticks, w.count(50, 140), 0.5, 0)
			w.media(f.reversed(), stay, ticks, w.count(100, 700), 0.7, 0)
		} else {
			w.call(f, stay, !trunk && w.chance(0.1))
		}
	}
}

// tunnel is a VPN between two sites, or a concentrator with many users.
func tunnel(w *world, h *host) {
	protocol := pick[uint8](w.dice, packet.UDP, packet.UDP, packet.UDP, packet.ESP, packet.GRE)
	port, users := pick[uint16](w.dice, 51820, 1194, 4500, 4500, 443, 500), pick(w.dice, 1, 1, 1, w.size(2, 60))
	if protocol == packet.GRE {
		users = min(users, 4)
	}
	rate := w.scale(50, 30_000)
	s, full, overhead := w.stint(rate), w.count(1300, 1440), w.count(60, 120)
	if w.chance(0.1) {
		full += 100 // a wrong MTU: every full packet comes in two fragments
	}
	for range users {
		f := w.dial(0, protocol, w.remote(peers, h), h, port)
		if w.chance(0.4) {
			f.ends[client].port = port
		}
		f.ends[client].seq, f.ends[server].seq = 10<<24|1, 10<<24|2
		own, heavy, bulk := rate/float64(users)*w.scale(0.2, 2), w.IntN(2), w.Float64()
		f.every(s, func() float64 {
			n := w.size(1, 30)
			for i := range n {
				if w.chance(bulk) {
					f.say(heavy, full)
				} else {
					f.say(w.IntN(2), overhead+w.size(1, 1200))
				}
				if f.t += 0.2 / own; i%2 == 1 {
					f.later(2*f.ends[1-heavy].delay, func() { f.say(1-heavy, overhead) })
				}
			}
			return w.wait(own / float64(n))
		})
	}
}

// tunnelled does its work through a GRE tunnel, as behind a scrubbing centre.
func tunnelled(w *world, h *host) {
	h.via = w.remote(peers, h)
	pick(w.dice, webServer, webServer, webServer, busyServer, crawler, transfer, browser, outage)(w, h)
}

// overlay is one end of a VXLAN-like tunnel, where each inner flow takes a source port of its own in each direction.
func overlay(w *world, h *host) {
	ends, rate := w.population(peers, h, w.size(1, 10)), w.scale(3, 200)
	w.arrivals(w.stint(30*rate), rate, func(t float64) {
		other := ends()
		flows := [2]*flow{w.dial(t, packet.UDP, other, h, 8472), w.dial(t, packet.UDP, h, other, 8472)}
		for range int(w.tail(6, 2000)) {
			f := flows[w.IntN(2)]
			f.t, t = t, t+w.scale(1e-4, 0.1)
			f.say(client, pick(w.dice, 74, 74, 1422, w.size(80, 1422)))
		}
	})
}

// feed receives one UDP stream that it never answers: video, a test, or sensor data.
func feed(w *world, h *host) {
	rate := w.scale(30, 100_000)
	size := pick(w.dice, 1316, 1328, 1448, 1470, 1472, w.size(16, 1400), w.size(16, 1400), w.size(1500, 9000))
	f := w.dial(0, packet.UDP, w.partner(h), h, pick(w.dice, 5004, 1234, 5201, 5001, w.port(), w.port()))
	if w.chance(0.25) { // through a VPN or a relay
		f.ends[client].port = pick[uint16](w.dice, 4500, 1194, 3478, 443)
	}
	if w.chance(0.1) { // through a firewall that lets the web pass
		f.ends[server].port = 80
	}
	w.media(f, w.stint(rate*float64(1+size/1480)), rate, size, pick(w.dice, 0, 0, 0, 0.3, 0.9), 0)
}

// collector receives logs, flow records or metrics from many devices, and answers none.
func collector(w *world, h *host) {
	senders, rate := w.size(2, 200), w.scale(20, 2000)
	port, size := pick[uint16](w.dice, 514, 514, 2055, 6343, 8125, 4739), w.size(150, 1400)
	s, fresh := w.stint(rate), rate < 100 && w.chance(0.5) // a socket for each message
	s.from = -warmUp
	h.load += rate
	full, even := pick(w.dice, 0, 0, 0.9, 1), w.chance(0.4) // exporters fill their datagrams
	if fresh {
		full = 0
	} else if full > 0 {
		size = pick(w.dice, 1464, 1464, w.count(1000, 1472), size)
	}
	flows := make([]*flow, senders)
	for i := range flows {
		flows[i] = w.dial(0, packet.UDP, w.partner(h), h, port)
	}
	w.arrivals(s, rate, func(t float64) {
		f := flows[w.rank(senders)]
		if even {
			f = pick(w.dice, flows...)
		}
		if f.t = t; fresh {
			f.ends[client].port = w.port()
		}
		if w.chance(full) {
			f.say(client, size)
		} else {
			f.say(client, w.count(size/3, size))
		}
	})
}

// recorder receives the streams of some cameras, each on a port of its own.
func recorder(w *world, h *host) {
	cameras, each, port := w.size(2, 18), w.scale(50, 400), w.port()
	s, size, variety := w.stint(each*float64(cameras)), pick(w.dice, 1328, 1328, w.count(1000, 1460)), pick(w.dice, 0, 0.1, 0.5)
	for i := range cameras {
		w.media(w.dial(0, packet.UDP, w.partner(h), h, port+uint16(2*i)), s, each, size, variety, 0)
		if s.from > 0 {
			s.from += w.between(0.1, 0.3)
		}
	}
}

// multicaster shares a LAN with hosts that announce themselves, and with television.
func multicaster(w *world, h *host) {
	group := func(low uint64) *host {
		g := &host{addr: packet.Addr{Hi: 0xff02 << 48, Lo: low & 0xffff}, local: true}
		if h.addr.Is4() {
			g.addr = packet.Addr{Lo: h.addr.Lo&^0xffffffff | low}
		}
		return g
	}
	members := make([]*host, w.size(2, 150))
	for i := range members {
		members[i] = w.neighbour(h)
	}
	for _, service := range []struct {
		group       uint64
		port        uint16
		least, most int
	}{{0xe00000fb, 5353, 40, 1200}, {0xeffffffa, 1900, 130, 450}, {0xe00000fc, 5355, 22, 40}, {h.addr.Lo&0xffffff00 | 0xff, 137, 50, 68}} {
		to := group(service.group)
		w.arrivals(w.always(), w.scale(0.3, 30), func(t float64) {
			from := members[w.rank(len(members))]
			f := w.flow(t, packet.UDP, from, pick(w.dice, service.port, w.nextPort(from)), to, service.port)
			size := w.size(service.least, service.most)
			for range w.size(1, 6) {
				f.say(client, size)
				f.t += w.scale(1e-4, 0.3)
			}
		})
	}
	for channel := range w.IntN(4) {
		rate := w.scale(200, 2000)
		w.media(w.dial(0, packet.UDP, members[0], group(0xef010100+uint64(channel)), 5004), w.stint(2*rate), rate, 1316, 0, 0)
	}
}
