package simulate

import "weir/capture/packet"

// The sides of a flow.
const (
	client = iota
	server
)

// tick keeps a flow's packets in order at a capture's usual resolution.
const tick = 2e-6

type end struct {
	*host
	port   uint16
	seq    uint32
	window uint16
}

// A flow is a conversation. Its methods write packets at its own time t, which
// is when they pass the tap, and move that time on.
type flow struct {
	w        *world
	t        float64
	ends     [2]end
	hidden   [2]bool
	protocol uint8
	id       uint16
	path
}

// dial starts a flow from a fresh port of one host to a port of another.
func (w *world) dial(t float64, protocol uint8, from, to *host, port uint16) *flow {
	f := w.flow(t, protocol, from, w.nextPort(from), to, port)
	return &f
}

func (w *world) flow(t float64, protocol uint8, from *host, fromPort uint16, to *host, toPort uint16) flow {
	if protocol == packet.ICMP && !to.addr.Is4() {
		protocol = packet.ICMPv6
	}
	from, to = w.member(from), w.member(to)
	r, s := w.Uint64(), w.Uint64()
	return flow{
		w: w, t: t, protocol: protocol, id: uint16(s), hidden: w.hidden(from, to),
		ends: [2]end{
			{host: from, port: fromPort, seq: uint32(r), window: 200 + uint16(s>>16)%4000},
			{host: to, port: toPort, seq: uint32(r >> 32), window: 200 + uint16(s>>32)%4000},
		},
	}
}

// datagram returns the next packet of one side, without sending it.
func (f *flow) datagram(side, payload int) datagram {
	from, to := &f.ends[side], &f.ends[1-side]
	f.id++
	return datagram{
		src: from.addr, dst: to.addr, srcPort: from.port, dstPort: to.port, seq: from.seq, ack: to.seq,
		window: from.window, protocol: f.protocol, ttl: from.ttl, id: f.id, payload: int32(payload),
	}
}

// put sends a packet of one side, in fragments if it is too long and not TCP.
func (f *flow) put(side int, d *datagram) {
	room := 1480
	if !d.src.Is4() {
		room = 1448
	}
	left := d.transport() + int(d.payload)
	if left <= room || d.protocol == packet.TCP {
		f.pass(side, d)
		return
	}
	d.whole = uint16(left)
	for offset := 0; left > 0; offset, left = offset+room, left-room {
		d.fragment = uint16(offset / 8)
		if left > room {
			d.fragment |= moreFragments
		}
		d.payload = int32(min(left, room) - d.transport())
		f.pass(side, d)
	}
}

func (f *flow) pass(side int, d *datagram) {
	for far := range f.ends {
		if h := f.ends[far].host; h.via != nil && !h.local && d.protocol == packet.TCP {
			d.wrap(h.via.addr, side == far)
		}
	}
	if quits := f.ends[side].quits; !f.hidden[side] && (quits == 0 || f.t < quits-2*tick) {
		f.w.record(f.t, d)
	}
	f.t += tick
}

// say sends one datagram.
func (f *flow) say(side, payload int) {
	d := f.datagram(side, payload)
	f.put(side, &d)
}

// turn waits until the answer of a side can reach the tap.
func (f *flow) turn(side int) { f.t += 2 * f.ends[side].delay }

// exchange sends a datagram, and one back unless reply is 0.
func (f *flow) exchange(request, reply int) {
	f.say(client, request)
	if reply > 0 {
		f.turn(server)
		f.say(server, reply)
	}
}

// lookup is exchange for DNS. Extra and answer are the bytes after the question.
func (f *flow) lookup(q question, extra, answer int) {
	f.dns(client, q, extra)
	if answer >= 0 {
		f.turn(server)
		q.answered = true
		f.dns(server, q, answer)
	}
}

func (f *flow) dns(side int, q question, extra int) {
	d := f.datagram(side, q.size()+extra)
	d.question = q
	f.put(side, &d)
}

// An icmp is a message's type and code, for IPv4 and for IPv6.
type icmp [2]uint16

var (
	echoRequest  = icmp{8 << 8, 128 << 8}
	echoReply    = icmp{0, 129 << 8}
	unreachable  = icmp{3<<8 | 3, 1<<8 | 4}
	timeExceeded = icmp{11 << 8, 3 << 8}
)

// control sends an ICMP message, whatever the flow's own protocol.
func (f *flow) control(side int, kind icmp, payload int) {
	d := f.datagram(side, payload)
	d.protocol, d.srcPort, d.dstPort = packet.ICMP, kind[0], f.ends[client].port
	if !d.src.Is4() {
		d.protocol, d.srcPort = packet.ICMPv6, kind[1]
	}
	f.put(side, &d)
}

// ping sends an echo request, and perhaps its reply.
func (f *flow) ping(payload int, answered bool) {
	f.control(client, echoRequest, payload)
	if answered {
		f.turn(server)
		f.control(server, echoReply, payload)
	}
}

// every calls act during s, with the flow's time set, and waits as long as it returns.
func (f *flow) every(s span, act func() float64) {
	f.w.during(s, func(t float64) float64 {
		f.t = t
		return t + act()
	})
}
