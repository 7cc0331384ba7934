package simulate

import "weir/capture/packet"

const (
	synAck = packet.SYN | packet.ACK
	pshAck = packet.PSH | packet.ACK
	finAck = packet.FIN | packet.ACK
	rstAck = packet.RST | packet.ACK
)

// A path is the state of a reliable flow: TCP, or over UDP one like QUIC.
type path struct {
	mss      int
	cwnd     int     // segments
	ackEvery int     // segments
	rate     float64 // bytes a second at the bottleneck
	loss     float64
}

// connection returns a reliable flow that is open already, or that open will start.
func (w *world) connection(t float64, protocol uint8, from, to *host, port uint16) *flow {
	f := w.dial(t, protocol, from, to, port)
	f.path = path{mss: pick(w.dice, 1448, 1448, 1460, 1460, 1400, 1380, 1360, 1220), cwnd: 10, rate: w.scale(3e5, 1e8), loss: w.loss}
	f.ackEvery = pick(w.dice, 1, 2, 2, 2, 2, 4, 10)
	if protocol == packet.UDP {
		f.mss = pick(w.dice, 1200, 1250, 1252, 1350, 1357)
	} else if w.tap.offload {
		f.mss *= pick(w.dice, 1, 2, 4, 11, 44)
	}
	return f
}

// segment sends one TCP segment, or what stands for it over UDP.
func (f *flow) segment(side int, flags uint8, payload int) {
	if f.protocol != packet.TCP {
		f.say(side, max(payload, 28+int(f.id&7)))
		return
	}
	d, from := f.datagram(side, payload), &f.ends[side]
	d.flags = flags
	from.seq += uint32(payload)
	switch {
	case flags&packet.SYN != 0:
		d.options, d.window = min(from.synOptions, f.ends[client].synOptions), from.synWindow
		from.seq++
	case flags&packet.RST != 0:
		d.window = 0
	case from.timestamps && f.ends[1-side].timestamps:
		d.options = uint8(len(timestampOption))
	}
	if flags&packet.FIN != 0 {
		from.seq++
	}
	if flags&packet.ACK == 0 {
		d.ack = 0
	}
	if f.w.plain && f.w.tap.sees == "both" { // simple generators leave the numbers alone
		d.seq, d.ack = min(d.seq, 1), min(d.ack, 1)
	}
	f.pass(side, &d)
}

// knock sends SYNs that get no answer, backing off as stacks do.
func (f *flow) knock(times int) {
	for i := range times {
		f.segment(client, packet.SYN, 0)
		f.ends[client].seq--
		f.t += float64(int(1) << i)
	}
}

// refuse answers a segment as a closed port does.
func (f *flow) refuse(flags uint8) {
	f.turn(server)
	if flags&packet.ACK != 0 {
		f.segment(server, packet.RST, 0)
		return
	}
	f.ends[server].seq = 0
	f.segment(server, rstAck, 0)
}

// open shakes hands.
func (f *flow) open() {
	if f.protocol != packet.TCP {
		f.say(client, f.mss)
		f.turn(server)
		f.send(server, f.w.count(1200, 5000))
		f.say(client, f.w.count(70, 200))
		return
	}
	if f.w.chance(f.loss) {
		f.knock(f.w.size(1, 2))
	}
	f.segment(client, packet.SYN, 0)
	f.turn(server)
	f.segment(server, synAck, 0)
	f.turn(client)
	f.segment(client, packet.ACK, 0)
	f.t += f.w.scale(1e-5, 2e-3)
}

// secure is a TLS handshake with a hello of the given size.
func (f *flow) secure(hello, certificate int) {
	f.send(client, hello)
	f.send(server, certificate)
	f.send(client, pick(f.w.dice, 64, 80, 93, 126))
}

// hello is the size of a browser's or an app's first TLS message.
func (w *world) hello() int { return pick(w.dice, 517, 517, w.count(180, 700), w.count(1700, 2200)) }

// send transfers bytes in rounds of a congestion window, with the receiver's
// acknowledgements. It ends when the receiver's answer could pass the tap.
func (f *flow) send(side, bytes int) {
	back, round := 2*f.ends[1-side].delay, 2*(f.ends[client].delay+f.ends[server].delay)
	for unacked := 0; bytes > 0; {
		next, lost := f.t+round, false
		for n := 0; n < f.cwnd && bytes > 0; n++ {
			size, flags := min(bytes, f.mss), uint8(packet.ACK)
			if bytes -= size; bytes == 0 || f.id&15 == 0 {
				flags = pshAck
			}
			f.segment(side, flags, size)
			if f.loss > 0 && f.w.chance(f.loss) {
				f.repeat(side, size, back, round)
				lost = true
			}
			// A prompt answer carries the last acknowledgement.
			if unacked++; unacked >= f.ackEvery || bytes == 0 && (side == server || f.id&1 == 0) {
				f.later(back, func() { f.segment(1-side, packet.ACK, 0) })
				unacked = 0
			}
			f.t += float64(size) / f.rate
		}
		if lost {
			f.cwnd = max(f.cwnd/2, 2)
		} else if bytes > 0 {
			f.cwnd = min(2*f.cwnd, 4096)
		}
		if bytes > 0 {
			f.t = max(f.t, next)
		}
	}
	f.t += back + tick
}

// later writes packets after a delay, without moving the flow's time.
func (f *flow) later(delay float64, write func()) {
	now := f.t
	f.t += delay
	write()
	f.t = now
}

// repeat is the repair of a lost segment: duplicate acknowledgements, then the segment again.
func (f *flow) repeat(side, size int, back, round float64) {
	f.ends[side].seq -= uint32(size)
	f.later(back, func() {
		for range 3 {
			f.segment(1-side, packet.ACK, 0)
		}
	})
	f.later(round, func() { f.segment(side, packet.ACK, size) })
}

// ask is a request and its response.
func (f *flow) ask(request, response int) {
	f.send(client, request)
	f.t += f.w.scale(5e-5, 0.2*f.w.reach+1e-4)
	f.send(server, response)
}

// close ends a connection in one of the usual ways.
func (f *flow) close(side int) {
	how := f.w.Float64()
	switch {
	case f.protocol != packet.TCP:
		f.segment(side, 0, 0)
		return
	case how < 0.1:
		f.segment(side, rstAck, 0)
		return
	}
	f.segment(side, finAck, 0)
	f.turn(1 - side)
	if how < 0.25 { // a TLS goodbye meets a socket that is gone
		f.segment(1-side, pshAck, 24)
	}
	f.segment(1-side, finAck, 0)
	f.turn(side)
	if how < 0.25 {
		for range f.w.size(1, 4) * f.w.size(1, 4) { // one for each segment that was on its way
			f.segment(side, packet.RST, 0)
		}
		return
	}
	f.segment(side, packet.ACK, 0)
}

// keepAlive is TCP's own probe and its answer.
func (f *flow) keepAlive(side, garbage int) {
	f.ends[side].seq--
	f.segment(side, packet.ACK, garbage)
	f.ends[side].seq += uint32(1 - garbage)
	f.turn(1 - side)
	f.segment(1-side, packet.ACK, 0)
}

// session calls act on a connection during s, and waits as long as it returns
// after what it sent. One that predates the capture has no handshake in it.
func (f *flow) session(s span, act func() float64) {
	if f.t = s.from; s.from > 0 {
		f.open()
	}
	f.w.at(f.t, func(t float64) float64 {
		if f.t = t; t >= s.to {
			f.close(f.w.IntN(2))
			return never
		}
		pause := act()
		return f.t + pause
	})
}
