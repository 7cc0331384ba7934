package corpus

import (
	"math"
	"math/rand/v2"

	"weir/features/window"
)

// blends returns what hosts' rows would be if the host also did the benign work
// of another at about the same time. Counters add up, so this shows the model
// many more mixtures than there is time to simulate. The first try takes
// both as they are, the second busier work, and the rest rarer attacks.
func blends(all []*example, random *rand.Rand) (blended []*example) {
	const nearby, attackTries = 60, 5
	for i, a := range all {
		tries := 2
		if a.class == DDoS {
			tries = attackTries
		}
		for try := range tries {
			a, b := a, all[min(max(i+random.IntN(2*nearby)-nearby, 0), len(all)-1)]
			if try == 1 {
				b = b.busier(between(random, 2, 50))
			} else if try > 1 {
				if a = a.rarer(random); try == 2 && a != all[i] {
					blended = append(blended, a)
				}
			}
			if b == nil || !b.peaceful() || !a.joins(b) || !a.peaceful() && (a.class != DDoS || !a.showsBeside(b)) {
				continue
			}
			blended = append(blended, a.plus(b))
		}
	}
	return blended
}

func (a *example) plus(b *example) *example {
	sum := *a
	for c := range sum.Baseline.Rates {
		sum.Now[c], sum.Second[c], sum.Long[c] = a.Now[c]+b.Now[c], a.Second[c]+b.Second[c], a.Long[c]+b.Long[c]
		sum.Baseline.Rates[c] += b.Baseline.Rates[c]
	}
	sum.ActiveSteps = max(a.ActiveSteps, b.ActiveSteps)
	return &sum
}

// drownings returns floods from hundreds of sources, each under many times its packets of a few hosts' TCP connections.
func drownings(all []*example, random *rand.Rand) (drowned []*example) {
	const leastSources, tries = 400, 200
	for _, e := range all {
		s := &e.Second
		if e.class != DDoS || s[window.Sources1] < leastSources || 2*(s[window.BareACK]+s[window.TCPData]+s[window.DNSQuery]) > e.attack {
			continue
		}
		for range tries {
			b := all[random.IntN(len(all))]
			talk := b.Second[window.BareACK] + b.Second[window.TCPData]
			if !b.peaceful() || b.Second[window.Sources1] >= leastCrowd || 10*talk < 8*b.Second[window.Packets] || !e.joins(b) {
				continue
			}
			factor := max(between(random, 3, 20)*float64(e.attack)/float64(talk), 1)
			loud := *b.louder(factor)
			loud.Baseline.Rates[window.Packets] *= float32(factor)
			for c := range window.Unanswered {
				loud.Baseline.Rates[c] *= float32(factor)
			}
			if e.reflects() && random.IntN(2) == 0 {
				e = e.moved(window.Misdirected).moved(window.FromService)
			}
			drowned = append(drowned, e.plus(&loud))
			break
		}
	}
	return drowned
}

func (a *example) peaceful() bool { return a.class == Benign && a.attack == 0 }

// busier returns a benign row with more of what is honest at any rate: conversations,
// or the packets of one source's few streams. For other rows it returns nil.
func (a *example) busier(factor float64) *example {
	s := &a.Second
	streamed := s[window.TCPData] + s[window.BareACK] + s[window.UDP] + s[window.Reflected]
	switch {
	case a.converses():
		return a.times(factor)
	case s[window.Sources] <= uint64(a.ActiveSteps) && s[window.Connections] <= 4*s[window.Sources] && 10*streamed >= 9*s[window.Packets]:
		return a.louder(factor)
	}
	return nil
}

// rarer returns an amplification in a shape that few simulated ones have: a trickle,
// or from a handful of reflectors that repeat themselves. It returns any other row as it is.
func (a *example) rarer(random *rand.Rand) *example {
	s := &a.Second
	packets, sources := float64(s[window.Packets]), float64(s[window.Sources1])
	if a.ActiveSteps < 5 || sources < 2*leastReflectors || 5*(s[window.DNSResponse]+s[window.Reflected]+s[window.Fragment]) < 4*s[window.Packets] {
		return a
	}
	rate, few := between(random, 80, 300), between(random, 4, 15)
	switch {
	case s[window.DNSResponse] > 0 && 2*s[window.FirstFragments] > s[window.DNSResponse]:
		if random.IntN(4) == 0 {
			few = max(sources*rate/packets, few)
		}
	case random.IntN(2) == 0:
		rate = few * between(random, 1500, 10_000) // no call or tunnel is as fast and as even
	default:
		few = max(sources*rate/packets, 2*leastReflectors)
	}
	a = a.times(min(few/sources, 1))
	return a.louder(rate / float64(max(a.Second[window.Packets], 1)))
}

// louder returns the row if each sender repeated its packets so many times on the same connections.
func (a *example) louder(factor float64) *example {
	if factor <= 1 {
		return a
	}
	const ranks = window.Answered - window.Unanswered
	loud := a.times(factor)
	for _, sums := range [][2]*window.Sums{{&loud.Now, &a.Now}, {&loud.Second, &a.Second}, {&loud.Long, &a.Long}} {
		now, was := sums[0], sums[1]
		copy(now[window.Unanswered:window.Bytes], was[window.Unanswered:])
		copy(now[window.Connections:window.Misdirected], was[window.Connections:])
		copy(now[window.Sources:window.TopHost], was[window.Sources:])
		for late := window.Answered - 1; late < window.Bytes; late += ranks { // the added packets come late in their connections
			for _, packets := range was[late+1-ranks : late+1] {
				now[late] += uint64((factor - 1) * float64(packets))
			}
		}
	}
	copy(loud.Baseline.Rates[:], a.Baseline.Rates[:])
	return loud
}

// between gives every order of magnitude the same weight.
func between(random *rand.Rand, least, most float64) float64 {
	return least * math.Pow(most/least, random.Float64())
}

// joins reports whether two rows are of different hosts, and cover about the same stretch of history.
func (a *example) joins(b *example) bool {
	if a.Target == b.Target || !a.Target.IsSingleIP() || !b.Target.IsSingleIP() || a.SecondSteps != b.SecondSteps {
		return false
	}
	if a.Watched > 0 || b.Watched > 0 {
		return a.Watched > 0 && b.Watched > 0
	}
	return max(a.LongSteps-b.LongSteps, b.LongSteps-a.LongSteps) <= a.LongSteps/5
}

// showsBeside reports whether an attack stands out from benign traffic: by its
// share, by its new connections, or by a kind of packet that the other lacks.
func (a *example) showsBeside(b *example) bool {
	const times, margin = 5, 20
	for _, kind := range []window.Counter{window.Fragment, window.DNSResponse, window.Reflected, window.OddFlags, window.ICMPEcho} {
		if a.Second[kind] > max(times*b.Second[kind], a.attack/4) && a.Second[window.Sources1] > b.Second[window.Sources1]/times {
			return true
		}
	}
	return a.attack > b.Second[window.Packets]/2 || a.Second[window.Unanswered] > times*(b.Second[window.Connections10]+margin)
}

// times returns the row of a target with so many times the senders.
func (a *example) times(factor float64) *example {
	scaled := *a
	scaled.attack = uint64(factor * float64(a.attack))
	for c := range scaled.Baseline.Rates {
		if window.Counter(c) == window.Hosts {
			continue
		}
		for _, sums := range scaled.horizons() {
			sums[c] = uint64(factor * float64(sums[c]))
		}
		scaled.Baseline.Rates[c] *= float32(factor)
	}
	return &scaled
}

// enlargements returns what some rows would be with up to 100 times the senders,
// which is too slow to simulate. More of an attack is an attack, and more conversations are honest.
func enlargements(all []*example, random *rand.Rand) (enlarged []*example) {
	const oneIn = 8
	for _, e := range all {
		if (e.class == DDoS || e.converses()) && random.IntN(oneIn) == 0 {
			enlarged = append(enlarged, e.times(between(random, 2, 100)))
		}
	}
	return enlarged
}

// disguises returns what some rows would be with other ports, sizes, tunnels or taps, which change nothing about their class.
func disguises(all []*example, random *rand.Rand) (disguised []*example) {
	for _, e := range all {
		s := &e.Second
		switch {
		case s[window.WrappedSignals] > 0: // over UDP, or IP in IP
			disguised = append(disguised, e.moved(window.GRE, []window.Counter{window.UDP, window.OtherProtocol}[random.IntN(2)]))
		case e.peaceful() && s[window.Unanswered]+s[window.Solicited] > leastCrowd && s[window.Packets] < 4*leastFew && random.IntN(4) == 0:
			disguised = append(disguised, e.doubled())
		case !e.reflects():
		case random.IntN(3) == 0: // of many sizes
			disguised = append(disguised, e.moved(window.SameSize))
		case s[window.Reflected] > s[window.DNSResponse]: // off a service that also carries streams
			disguised = append(disguised, e.moved(window.Misdirected).moved(window.FromService))
		case s[window.Misdirected] > 0: // to a client's port
			other := e.moved(window.Misdirected)
			other.Second[window.FromService] = min(s[window.Connections], s[window.FromService]+s[window.Misdirected])
			disguised = append(disguised, other)
		}
	}
	return disguised
}

// trickles returns the first dozen or two answers of amplifications as if they were all misdirected, among a little other traffic.
func trickles(all []*example, random *rand.Rand) (trickled []*example) {
	for _, e := range all {
		if !e.reflects() || e.ActiveSteps > 4 || !e.Target.IsSingleIP() {
			continue
		}
		for range 2 + 2*min(e.Second[window.DNSResponse], 1) { // DNS has the most honest answers to be told from
			a := e.times(between(random, 4, 20) / float64(e.Second[window.Sources1]))
			a = a.louder(between(random, leastMisdirected+2, 30) / float64(max(answers(&a.Second), 1)))
			for _, sums := range a.horizons() {
				sums[window.Misdirected] = answers(sums)
			}
			// A network's first rows are of young targets, whose connections are all new.
			for range 3 {
				beside := all[random.IntN(min(len(all), 30))]
				if !beside.peaceful() {
					continue
				}
				share := between(random, 3, 15) / float64(beside.Second[window.Packets])
				for c, n := range beside.Second {
					if c := window.Counter(c); c != window.Hosts && c != window.TopHost && n > 0 {
						n := uint64(share*float64(n) + random.Float64())
						a.Now[c], a.Second[c], a.Long[c] = a.Now[c]+n/uint64(a.ActiveSteps), a.Second[c]+n, a.Long[c]+n
					}
				}
			}
			if random.IntN(2) == 0 { // as a capture begins
				a.Long, a.Baseline, a.Watched, a.SecondSteps, a.LongSteps = a.Second, window.Baseline{}, 0, a.ActiveSteps, a.ActiveSteps
			}
			trickled = append(trickled, a)
		}
	}
	return trickled
}

// slowings returns some lasting floods from many sources at 100 to 300 packets a second, where few are simulated.
func slowings(all []*example, random *rand.Rand) (slowed []*example) {
	for _, e := range all {
		s := &e.Second
		doubtful := s[window.BareACK] + s[window.TCPData] + s[window.DNSQuery] + s[window.ICMPOther] + s[window.Neighbours]
		if e.class != DDoS || !e.Target.IsSingleIP() || 10*doubtful > e.attack || 10*e.attack < 9*s[window.Packets] ||
			2*s[window.Unanswered] < e.attack || 2*e.Long[window.Packets] < 3*s[window.Packets] {
			continue
		}
		if slow := e.times(between(random, 100, 300) / float64(e.attack)); slow.attack < e.attack && slow.Second[window.Sources1] >= 2*leastCrowd {
			slowed = append(slowed, slow)
		}
	}
	return slowed
}

func answers(s *window.Sums) uint64 { return s[window.Reflected] + s[window.DNSResponse] }

// reflects reports whether a row is an amplification off many reflectors.
func (a *example) reflects() bool {
	return a.class == DDoS && a.attack >= leastSudden && a.Second[window.Sources1] >= leastCrowd && 3*answers(&a.Second) >= a.attack
}

func (a *example) horizons() []*window.Sums { return []*window.Sums{&a.Now, &a.Second, &a.Long} }

// doubled returns the row at a tap that sees each packet twice.
func (a *example) doubled() *example {
	twice := a.louder(2)
	for _, sums := range twice.horizons() {
		for first := window.Unanswered; first < window.Bytes; first += window.Answered - window.Unanswered {
			late := first + window.Answered - window.Unanswered - 1
			early := min(sums[late], sums[first]+sums[first+1]) // whose copies are not late
			sums[first+1], sums[late] = sums[first+1]+early, sums[late]-early
		}
	}
	return twice
}

// moved returns the row without a counter, whose value goes to any others.
func (a *example) moved(from window.Counter, to ...window.Counter) *example {
	moved := *a
	for _, sums := range moved.horizons() {
		for _, c := range to {
			sums[c] += sums[from]
		}
		sums[from] = 0
	}
	for _, c := range to {
		moved.Baseline.Rates[c] += a.Baseline.Rates[from]
	}
	moved.Baseline.Rates[from] = 0
	return &moved
}

// converses reports whether a row is many senders' conversations, as either kind of tap shows them.
func (a *example) converses() bool {
	s, talk := &a.Second, uint64(0)
	for _, packets := range s[window.Answered:window.Bytes] {
		talk += packets
	}
	return s[window.Sources1] >= leastCrowd && 5*s[window.Hoarded] <= s[window.Connections10] && 100*s[window.Stalled] <= s[window.Connections] &&
		(10*talk >= 7*s[window.Packets] || 4*(s[window.Handshakes]+s[window.Heard]) >= s[window.Connections])
}
