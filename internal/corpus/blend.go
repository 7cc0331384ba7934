package corpus

import (
	"math"
	"math/rand/v2"

	"weir/features/window"
)

// blends returns what hosts' rows would be if the host also did the benign work
// of another at about the same time. Counters add up, so this shows the model
// many more mixtures than there is time to simulate.
func blends(all []*example, random *rand.Rand) (blended []*example) {
	const nearby, attackTries = 60, 4
	for i, a := range all {
		tries := 1
		if a.class == DDoS {
			tries = attackTries
		}
		for range tries {
			b := all[min(max(i+random.IntN(2*nearby)-nearby, 0), len(all)-1)]
			if a.class == FlashCrowd || a.class == Benign && a.attack > 0 || b.class != Benign || b.attack > 0 || !a.joins(b) || a.class == DDoS && !a.showsBeside(b) {
				continue
			}
			sum := *a
			for c := range sum.Baseline.Rates {
				sum.Now[c], sum.Second[c], sum.Long[c] = a.Now[c]+b.Now[c], a.Second[c]+b.Second[c], a.Long[c]+b.Long[c]
				sum.Baseline.Rates[c] += b.Baseline.Rates[c]
			}
			sum.ActiveSteps = max(a.ActiveSteps, b.ActiveSteps)
			blended = append(blended, &sum)
		}
	}
	return blended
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
	for c := range scaled.Baseline.Rates {
		if window.Counter(c) == window.Hosts {
			continue
		}
		for _, sums := range []*window.Sums{&scaled.Now, &scaled.Second, &scaled.Long} {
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
			enlarged = append(enlarged, e.times(2*math.Pow(50, random.Float64())))
		}
	}
	return enlarged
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
