package simulate

import (
	"cmp"
	"math"
	"net/netip"
	"strings"

	"weir/capture/packet"
)

// An origin is where an attack's packets seem to come from.
type origin int

const (
	forged origin = iota
	botnet
	few
	one
	nat
)

func (o origin) String() string { return [...]string{"forged", "botnet", "few", "one", "nat"}[o] }

// A plan is what is decided about an attack before its tool is chosen.
type plan struct {
	span
	victim *host
	rate   float64 // packets a second at the peak
	spread bool    // over the victim's prefix
	wide   bool    // over the prefix above that
	ramp   float64 // seconds to the peak
	pulse  float64 // seconds on, and as many off
}

// An attack is one vector at work.
type attack struct {
	*world
	plan
	origin   origin
	bots     []*host
	answered float64 // share of packets that the victim answers
	shots    int
	narrow   uint64 // if not 0, the only bits in which forged sources differ
}

// launch starts an attack of one vector or, mixed, of several.
func (w *world) launch(p plan, mix ...*vector) {
	episode := Episode{Label: mix[0].name, Connects: mix[0].connects, Ramps: p.ramp > 0, Sources: attackers.facing(p.victim.addr), Target: single(p.victim.addr)}
	if len(mix) > 1 {
		episode.Label = mixture
	}
	var shape []string
	for _, v := range mix {
		a := &attack{world: w, plan: p, origin: pick(w.dice, v.origins...), answered: pick(w.dice, 0, 0, 1, 1, w.Float64())}
		a.rate = max(p.rate/float64(len(mix)), v.least)
		if p.spread && a.origin >= few {
			a.origin = v.origins[0]
		}
		if p.spread && w.carpets {
			a.origin = botnet
		}
		a.recruit()
		if shot := v.arm(a); shot != nil {
			a.fire(shot)
		}
		episode.Rate += a.rate
		if len(mix) == 1 {
			p.span = a.span
		}
		shape = append(shape, cmp.Or(v.shape, a.origin.String()))
	}
	if p.spread {
		episode.Target = subnet(p.victim.addr, p.wide)
	}
	for _, trait := range []struct {
		name string
		has  bool
	}{{"spread", p.spread}, {"ramp", p.ramp > 0}, {"pulses", p.pulse > 0}, {"under way", p.from < 0}, {"hidden", p.victim.load > episode.Rate}} {
		if trait.has {
			shape = append(shape, trait.name)
		}
	}
	episode.Shape = strings.Join(shape, ", ")
	w.announce(episode, p.span)
}

// recruit makes the hosts that send. Forged sources take all but their address from one.
func (a *attack) recruit() {
	n := [...]int{forged: a.size(1, 30), botnet: a.size(20, 4000), few: a.count(2, 12), one: 1, nat: a.count(2, 30)}[a.origin]
	a.bots = make([]*host, n)
	alike, near := a.chance(0.5), a.chance(0.3)
	for i := range a.bots {
		bot := a.remote(attackers, a.victim)
		bot.quits = a.to
		if near && a.origin != botnet { // a lab
			bot.delay, bot.ttl = a.scale(2e-5, 1e-3), 64
		}
		if i > 0 && alike {
			bot.stack = a.bots[0].stack
			if !near {
				bot.ttl -= uint8(a.IntN(8))
			}
		}
		if i > 0 && a.origin == nat {
			bot.addr = a.bots[0].addr
		}
		a.bots[i] = bot
	}
}

// sources returns a draw of the next packet's sender.
func (a *attack) sources() func() *host {
	if a.origin != forged {
		skewed := a.chance(0.5)
		return func() *host {
			if skewed && a.chance(0.5) {
				return a.bots[a.rank(len(a.bots))]
			}
			return pick(a.dice, a.bots...)
		}
	}
	var mask host
	realm := attackers.facing(a.victim.addr)
	if !a.tap.blind() { // answers alone, to one forged prefix, cannot be told from a reflection at it
		a.narrow = pick[uint64](a.dice, 0, 0, 0, 0xff, 0xffff)
	}
	return func() *host {
		mask = *pick(a.dice, a.bots...)
		if mask.addr = a.address(realm); a.narrow != 0 {
			mask.addr = a.bots[0].addr
			mask.addr.Lo = mask.addr.Lo&^a.narrow | uint64(a.shots)&a.narrow
		}
		return &mask
	}
}

// outdoAnswers keeps a flood of answers from one /24 above what a flooded /24 sends to one of its attackers.
func (a *attack) outdoAnswers() {
	if a.narrow == 0xff {
		a.rate = max(a.rate, 2000)
	}
}

// targets returns a draw of the next packet's receiver.
func (a *attack) targets() func() *host {
	if !a.spread {
		return constant(a.victim)
	}
	target, hosts, inTurn := *a.victim, pick(a.dice, 256, 256, a.count(40, 256)), a.chance(0.5)
	return func() *host {
		low := a.shots % hosts
		if !inTurn {
			low = a.IntN(hosts)
		}
		target.addr.Lo = target.addr.Lo&^0xff | uint64(low)
		if a.wide {
			if third := uint64(a.IntN(256)); target.addr.Is4() {
				target.addr.Lo = target.addr.Lo&^0xff00 | third<<8
			} else {
				target.addr.Hi = target.addr.Hi&^0xff | third
			}
		}
		return &target
	}
}

// ports returns a tool's way with a port: fixed, counting up, or random.
func (a *attack) ports(fixed float64, usual ...uint16) func() uint16 {
	port := pick(a.dice, append(usual, a.port())...)
	switch {
	case a.chance(fixed):
		return constant(port)
	case a.chance(0.4):
		return func() uint16 { return port + uint16(a.shots) }
	case a.chance(0.5):
		return func() uint16 { return uint16(a.Uint32()) }
	}
	return a.port
}

// sizes returns a tool's way with payloads: one size, or random ones up to it.
func (a *attack) sizes(usual ...int) func() int {
	size := pick(a.dice, usual...)
	if a.chance(0.75) {
		return constant(size)
	}
	least := a.IntN(size + 1)
	return func() int { return a.count(least, size) }
}

// aim returns a maker of one-shot flows between the attack's sources and targets.
func (a *attack) aim(protocol uint8, srcPort, dstPort func() uint16) func(t float64) flow {
	source, target := a.sources(), a.targets()
	if drawn := dstPort; a.highPorts && protocol == packet.UDP {
		dstPort = func() uint16 {
			if port := drawn(); port != 53 {
				return port | 1024
			}
			return 53
		}
	}
	return func(t float64) flow { return a.flow(t, protocol, source(), srcPort(), target(), dstPort()) }
}

// A shot is one action of a tool. It returns how many packets went to the victim.
type shot func(t float64) int

// fire paces the shots: evenly, at random or in bursts, within ramps and pulses.
func (a *attack) fire(shoot shot) {
	even, burst := a.chance(0.4), 1
	if a.chance(0.3) {
		burst = a.size(1, 1+int(a.rate/30))
	}
	wobble, phase := pick(a.dice, 0, 0, 0.3), a.between(0, 6)
	a.during(a.span, func(t float64) float64 {
		age := t - a.from
		if a.pulse > 0 && int(age/a.pulse)%2 == 1 {
			return t + 0.01
		}
		rate, sent := a.rate, 0
		if age < a.ramp {
			rate *= max(age/a.ramp, 0.05)
		}
		if wobble > 0 {
			rate *= 1 + wobble*math.Sin(phase+3*age)
		}
		for i := range burst {
			if at := t + float64(i)*5e-6; at < a.to {
				a.shots++
				sent += shoot(at)
			}
		}
		if even || burst > 1 {
			return t + float64(sent)/rate
		}
		return t + float64(sent)*a.wait(rate)
	})
}

func single(a packet.Addr) netip.Prefix { return netip.PrefixFrom(a.IP(), a.IP().BitLen()) }

// subnet returns the /24 or /64 of an address or, if wide, its /16 or /48.
func subnet(a packet.Addr, wide bool) netip.Prefix {
	bits, wider := 64, 48
	if a.Is4() {
		bits, wider = 24, 16
	}
	if wide {
		bits = wider
	}
	return netip.PrefixFrom(a.IP(), bits).Masked()
}
