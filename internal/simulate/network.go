package simulate

import (
	"net/netip"

	"weir/capture/packet"
)

// A world is one network, its tap and its traffic.
type world struct {
	dice
	agenda
	tap   tap
	reach float64 // usual seconds from the tap to a remote host
	loss  float64
	ipv6  float64 // share of subnets
	haste float64 // the capture runs this many times faster than life
	// plain says that all hosts and requests are alike, as a traffic generator's or a fleet of devices' are.
	plain     bool
	huddled   bool // its peers are all in one /16 or /48, as a provider's customers are
	carpets   bool // botnets attack whole prefixes, wherever the vector allows
	highPorts bool // floods of datagrams spare the low ports, but for that of DNS
	subnets   uint64
	sites     map[*host]*site
	vectors   []*vector // those that the user chose
	episodes  []scheduled
}

type scheduled struct {
	Episode
	span
}

// announce records an episode, unless the tap misses what is sent to its victim.
func (w *world) announce(e Episode, s span) {
	if !w.tap.blind() {
		w.episodes = append(w.episodes, scheduled{e, s})
	}
}

// nextBlock moves on to a fresh /16, or /48.
func (w *world) nextBlock() { w.subnets = (w.subnets | 0xff) + 1 }

// newSubnet returns a maker of hosts in a fresh local subnet.
func (w *world) newSubnet() func() *host {
	if w.subnets += 2; w.chance(0.6) {
		w.nextBlock()
	}
	addr := packet.AddrOf(netip.AddrFrom4([4]byte{10, byte(w.subnets >> 8), byte(w.subnets), 0}))
	if w.chance(w.ipv6) {
		addr = packet.Addr{Hi: 0x20010db8<<32 | w.subnets>>8<<16 | w.subnets&0xff}
	}
	return func() *host {
		addr.Lo += uint64(w.count(2, 20))
		h := w.newHost(addr, w.IntN(3), w.scale(2e-5, 2e-3))
		h.local = true
		return h
	}
}

// populate gives n hosts a role each, and some a second one.
func (w *world) populate(n int, roles []role) {
	for n > 0 {
		next := w.newSubnet()
		for i := range w.size(1, 8) {
			h := next()
			if i == 0 && w.chance(0.3) {
				w.radiation(h)
			}
			if i == 0 && w.chance(0.2) {
				h.pool = w.size(8, 250)
				pick(w.dice, hub, hub, busyServer, gateway, crawler, relay, holder, nameServer, tunnel, peer)(w, h)
			} else if pick(w.dice, roles...)(w, h); w.chance(0.25) {
				pick(w.dice, roles...)(w, h)
			}
			n--
		}
	}
}

var (
	homeRoles    = []role{browser, browser, browser, browser, viewer, caller, caller, transfer, chatter, peer, multicaster, prober}
	campusRoles  = append([]role{gateway, tunnel, tunnel, feed, feed, collector, collector, recorder, tunnelled, monitor, resolver, webServer, transfer, chatter, crawler, tested, pinged, poller, hub}, homeRoles...)
	hostingRoles = []role{
		webServer, webServer, webServer, busyServer, hub, hub, overlay, backend, backend, holder, holder, holder, relay, relay, tunnel,
		transfer, chatter, crawler, feed, collector, timeServer, nameServer, outage, tested, peer, tunnelled, proxied,
	}
	dnsRoles = []role{nameServer, nameServer, resolver, resolver, timeServer, tested, monitor}
)

// network returns the builder of a network whose hosts take the given roles, and that is attacked so many times.
func network(roles []role, hosts, attacks int) func(*world) {
	return func(w *world) {
		w.populate(hosts, roles)
		if w.vectors != nil {
			for _, v := range w.vectors {
				w.assault(roles, v)
			}
			return
		}
		for range attacks {
			w.assault(roles, w.anyVector())
		}
		if attacks > 0 && hosts > 0 {
			w.surge()
		}
	}
}

// anyVector gives the many amplifiers together the weight of four other vectors.
func (w *world) anyVector() *vector {
	plain := len(vectors) - len(amplifiers)
	switch i := w.IntN(plain + 11); {
	case i < plain:
		return &vectors[i]
	case i < plain+7:
		return named(pick(w.dice, "syn_flood", "syn_flood", "udp_flood", "udp_flood", "http_flood", SlowExhaustion, SlowExhaustion))
	}
	return &vectors[plain+pick(w.dice, 0, len(amplifiers)-1, w.IntN(len(amplifiers)), w.IntN(len(amplifiers)))]
}

// assault picks a victim, and a time and shape for an attack on it.
func (w *world) assault(roles []role, v *vector) {
	p := plan{rate: w.scale(v.least, 40*v.least), spread: !v.connects && (w.carpets || w.chance(0.14))}
	if p.wide = p.spread && !w.carpets && w.chance(0.15); p.wide {
		w.nextBlock()
		defer w.nextBlock()
	}
	next := w.newSubnet()
	p.victim = next()
	visits := 0.0 // a second, at a server too busy to simulate for longer than the attack
	switch busy := w.Float64(); {
	case busy < 0.3:
	case v.name == "dns_query_flood" && busy < 0.85:
		w.serveNames(p.victim, w.scale(10, 400))
	case v.name == SlowExhaustion:
		w.serve(p.victim, w.scale(0.2, 5))
	case v.name == "gre_flood" && busy < 0.6:
		tunnelled(w, p.victim)
	case busy < 0.4 && !p.spread:
		visits = w.scale(50, 800)
		p.victim.load = 6 * visits
	case busy < 0.6 || v.connects:
		w.serve(p.victim, w.scale(0.3, 25))
	case busy < 0.8:
		pick(w.dice, browser, browser, viewer, caller, chatter, transfer)(w, p.victim)
	default:
		pick(w.dice, roles...)(w, p.victim)
	}
	if w.chance(0.3) {
		browser(w, next())
	}
	if w.chance(0.07) {
		p.rate = w.scale(10_000, 300_000)
	}
	if p.rate = max(p.rate, p.victim.load*w.scale(0.2, 2)); p.spread {
		p.rate = max(p.rate, w.scale(1500, 50_000))
		if !p.wide && w.chance(0.2) {
			p.rate = w.scale(300, 1500)
		}
	}
	length := min(max(budget/2/p.rate, 0.4), w.scale(2, 20))
	if v.connects {
		length = max(length, 2.2)
	}
	switch shape := w.Float64(); {
	case v.name == SlowExhaustion:
		length = w.between(33, 42)
	case shape < 0.12 && visits == 0:
		length = max(length, min(5, budget/p.rate))
		p.ramp = length * w.between(0.3, 0.8)
	case shape < 0.2:
		p.pulse = max(length/w.between(2, 5), 0.3)
		p.rate, length = max(p.rate, 3*v.least), 2*length
	}
	length = min(length, 0.7*w.end)
	if p.from = w.between(0, w.end-length); w.chance(0.2) || v.name == SlowExhaustion && w.chance(0.3) {
		p.from, p.ramp = -0.05, 0
	}
	p.to = p.from + length
	if visits > 0 {
		p.to = min(p.to, p.from+2.2)
		s := w.newSite()
		s.object, s.objects = min(s.object, 1400), 1
		w.sites[p.victim], p.victim.service = &s, s.port
		w.visitors(peers, p.victim, &s, span{p.from - 2, p.to}, visits, steady)
	}
	mix := []*vector{v}
	for w.vectors == nil && v.name != SlowExhaustion && len(mix) < 4 && w.chance(0.12*float64(len(mix))) {
		if other := w.anyVector(); !other.connects {
			mix = append(mix, other)
		}
	}
	w.launch(p, mix...)
}

// surge is a flash crowd at a server whose peacetime has been seen.
func (w *world) surge() {
	h, usual := w.newSubnet()(), w.scale(1, 15)
	if w.chance(0.85) {
		w.serve(h, usual)
	} else {
		w.serveNames(h, 10*usual)
	}
	rate := max(usual*w.scale(6, 100), 40)
	from := w.between(0.4, 0.7) * w.end
	w.crowd(h, span{from, from + max(budget/15/rate, 2)}, rate)
}

// anyNetwork is one of the others, behind any tap.
func anyNetwork(w *world) {
	w.tap = w.randomTap(w.tap.sees)
	w.huddled = w.chance(0.1)
	if w.plain = w.chance(0.15); w.plain {
		w.loss, w.tap = 0, tap{sees: w.tap.sees}
	}
	if w.vectors == nil && w.chance(0.15) {
		w.haste, w.tap.dataOnly = w.scale(2, 25), w.chance(0.15)
		network(append([]role{lightServer}, homeRoles...), 12, 0)(w)
		return
	}
	scenarios[pick(w.dice, "home", "campus", "campus", "hosting", "hosting", "hosting", "dns", "lab")].build(w)
}

// carpets is a lab whose /24s and /64s are flooded by botnets. Half of the floods are of TCP, which hosts answer the most.
func carpets(w *world) {
	if w.carpets = true; w.vectors == nil {
		for range 6 {
			w.vectors = append(w.vectors, named(pick(w.dice, "syn_flood", "syn_flood", "ack_flood", "flag_flood")), w.anyVector())
		}
	}
	network(homeRoles, 0, 0)(w)
}

// demo is a small office and its servers. Its attacks differ little between
// seeds, so that a model trained on one capture knows those of another.
func demo(w *world) {
	w.reach, w.loss, w.highPorts = 0.015, 0.002, true
	office, servers := w.newSubnet(), w.newSubnet()
	for _, r := range []role{browser, browser, browser, browser, viewer, caller} {
		r(w, office())
	}
	w.serveNames(servers(), 100)
	chosen := w.vectors
	if chosen == nil {
		chosen = []*vector{named("syn_flood"), named("dns_amplification"), named("udp_flood")}
	}
	usual := site{port: 443, object: 1500, request: 300, objects: 3, loss: w.loss}
	for i := range len(chosen) + 1 {
		h := w.newSubnet()()
		w.sites[h], h.service = &usual, usual.port
		w.visitors(peers, h, &usual, w.always(), 6, steady)
		from := w.end * (0.2 + 0.6*(float64(i)+w.between(0, 0.3))/float64(len(chosen)+1))
		s := span{from, from + w.end/6}
		if i == len(chosen) {
			w.crowd(h, s, 150)
			continue
		}
		v := *chosen[i]
		v.origins = v.origins[:1]
		w.launch(plan{span: s, victim: h, rate: w.between(2000, 5000)}, &v)
	}
}
