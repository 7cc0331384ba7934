package corpus

import (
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
			if a.class == FlashCrowd || b.class != Benign || !a.joins(b) || a.class == DDoS && !a.showsBeside(b) {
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
