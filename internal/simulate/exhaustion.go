package simulate

import "weir/capture/packet"

// SlowExhaustion is the label of the one vector that is no flood.
const SlowExhaustion = "slow_exhaustion"

// dialer returns a maker of connections from the attack's real hosts to the
// victim's web port. It keeps few enough hosts that each opens many.
func (a *attack) dialer(port uint16, most int) func(t float64) *flow {
	a.bots = a.bots[:min(len(a.bots), max(most, 1))]
	source, strain := a.sources(), pick(a.dice, a.loss, a.loss, a.scale(0.01, 0.2))
	opened := a.IntN(30_000)
	ackEvery, mss := a.count(1, 2), pick(a.dice, 1448, 1448, 30_000)
	return func(t float64) *flow {
		from := *source()
		f := a.connection(t, packet.TCP, &from, a.victim, port)
		f.ends[client].port = 1024 + uint16(opened%64000)
		opened++
		if f.loss = strain; a.origin == one { // one machine treats all its connections alike
			f.ackEvery, f.mss = ackEvery, mss
		}
		return f
	}
}

func (a *attack) webPort() uint16 {
	if a.sites[a.victim] != nil {
		return a.victim.service
	}
	return pick[uint16](a.dice, 80, 80, 80, 443, 443, 8080, 8000)
}

// httpFlood repeats a request, on a new connection each time or on lasting ones.
func httpFlood(a *attack) shot {
	port, base, variety := a.webPort(), a.size(18, 500), pick(a.dice, 1, 1, 1, 10, 150)
	response := a.size(100, 12_000)
	request := func(f *flow) { f.ask(base+a.IntN(variety), response) }
	if a.chance(0.3) {
		a.rate = max(a.rate, 2000)
		conns := a.size(10, 500)
		if conns < 30 {
			a.rate = max(a.rate, 15_000)
		}
		response = min(response, 4000)
		dial := a.dialer(port, conns/25)
		for range conns {
			f := dial(0)
			f.loss, f.ends[client].delay = 0, min(f.ends[client].delay, float64(conns)/a.rate/2) // near enough to reach the rate
			f.session(span{a.from + a.between(0, 0.05), a.to}, func() float64 {
				began := f.t
				request(f)
				return max(0, 2*float64(conns)/a.rate-(f.t-began))
			})
		}
		return nil
	}
	if variety > 10 && a.from < 0 && a.origin < one { // at less, they are proxies at work
		a.rate = max(a.rate, 2000)
	}
	dial, closer := a.dialer(port, int(a.rate/pick(a.dice, 200.0, 200, 80))), a.IntN(2)
	hello, certificate := a.hello(), a.count(1000, 4000)
	return func(t float64) int {
		f := dial(t)
		if f.open(); port == 443 {
			f.secure(hello, certificate)
		}
		request(f)
		f.close(closer)
		return 6
	}
}

// tlsFlood makes the server do handshakes, and leaves.
func tlsFlood(a *attack) shot {
	dial, hello, finishes := a.dialer(443, int(a.rate/200)), a.count(100, 600), a.chance(0.5)
	certificate := a.count(1200, 5000)
	return func(t float64) int {
		f := dial(t)
		if f.open(); finishes {
			f.secure(hello, certificate)
		} else {
			f.ask(hello, certificate)
		}
		f.close(client)
		return 6
	}
}

// connectionFlood opens connections and says nothing on them.
func connectionFlood(a *attack) shot {
	dial, closes := a.dialer(a.webPort(), int(a.rate/100)), a.chance(0.5)
	return func(t float64) int {
		f := dial(t)
		if f.open(); !closes {
			return 2
		}
		f.close(client)
		return 4
	}
}

// slowExhaustion holds connections open: with headers or a body that never
// end, or with a response that it does not read.
func slowExhaustion(a *attack) shot {
	conns := a.size(140, 1500)
	period := min(a.scale(1, 15), float64(conns)/20)
	if a.chance(0.4) { // as quiet as can be
		conns = a.count(140, 300)
		period = min(15, float64(conns)/a.between(10, 30))
	}
	a.rate = float64(conns) / period
	port, reads := a.webPort(), a.chance(0.25)
	most := conns / 25
	if port != 443 && a.origin == botnet { // over TLS, a silent heartbeat from each of many hosts is honest
		a.origin, most = pick(a.dice, botnet, forged, forged), 4000 // forged stands for a host for each
	}
	dial, opening := a.dialer(port, most), min(float64(conns)/a.scale(50, 2000), (a.to-a.from)/4)
	first, drip, variety := a.size(20, 400), a.size(1, 40), pick(a.dice, 1, 4, 30)
	inStep, split := a.chance(0.5), a.chance(0.3) // all at once after each sleep; a header a segment
	for i := range conns {
		f := dial(a.from + opening*float64(i)/float64(conns))
		f.ackEvery = 1
		next := f.t + period
		if inStep {
			next = a.from + max(period, opening) + float64(i)*5e-5
		}
		if a.from < 0 { // they predate the capture
			if next = a.between(0, period); inStep {
				next = period/2 + float64(i)*5e-5
			}
		} else {
			if f.open(); port == 443 {
				f.secure(517, 3000)
			}
			if f.send(client, first); split {
				f.send(client, 100)
				f.send(client, 33)
			}
			if reads {
				f.send(server, 1100)
			}
		}
		if reads {
			f.ends[client].window = 0
		}
		f.every(span{max(next, f.t), a.to}, func() float64 {
			if reads {
				f.keepAlive(server, 0)
			} else {
				f.send(client, drip+a.IntN(variety))
			}
			return period
		})
	}
	return nil
}
