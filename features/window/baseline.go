package window

import "math"

// A Baseline is a target's usual traffic: each counter's rate a second.
//
// It learns only from steps that have left the 10 s horizon, and slowly. Traffic
// up to growthLimit times itself is growth, which it follows. More is a surge,
// which lifts it the less the larger it is, until it has lasted for patience.
type Baseline struct {
	Rates   [counters]float32
	Seconds float64 // of traffic, or silence, that it has learned from
	// Surge and Lull are for how many seconds the traffic has been far above and far below.
	Surge, Lull float64
	// Doubted says that it took a stream's first traffic on trust, which may have been an attack.
	Doubted bool
}

const (
	baselineMemory = 600 // seconds
	growthLimit    = 2
	// quietRate, in packets a second, is always believed, or nothing could grow from 0.
	quietRate = 20
	// patience is the seconds after which a surge is the new normal, and a doubted baseline is trusted.
	patience = 2 * 3600
	// A doubted baseline starts again after longLull seconds under 1/lullFactor of itself.
	lullFactor, longLull = 4, 30
)

// learn takes in the sums of so many seconds. Vouched says that they are peacetime.
func (b *Baseline) learn(sums *Sums, seconds float64, vouched bool) {
	believed, heed, least := 1.0, 1.0, 0.0
	if !vouched {
		believed, heed = b.weigh(float64(sums[Packets])/seconds, seconds)
		least = -math.Expm1(-seconds / baselineMemory)
	}
	// A young baseline is the plain mean of what it has seen.
	b.Seconds += seconds
	b.Doubted = b.Doubted && b.Seconds < patience
	weight := heed * max(seconds/b.Seconds, least)
	keep, take := float32(1-weight), float32(weight*believed/seconds)
	for c := range b.Rates {
		// The conversions stop fused multiply-adds, which differ between processors.
		b.Rates[c] = float32(keep*b.Rates[c]) + float32(take*float32(int64(sums[c])))
	}
}

// weigh returns the share of a packet rate that is believed, and how much it is heeded.
func (b *Baseline) weigh(rate, seconds float64) (believed, heed float64) {
	usual := float64(b.Rates[Packets])
	if b.Lull += seconds; lullFactor*rate >= usual {
		b.Lull = 0
	}
	if b.Seconds == 0 || b.Doubted && b.Lull >= longLull {
		*b = Baseline{Doubted: true}
		return 1, 1
	}
	limit := float64(growthLimit*usual) + quietRate
	if rate <= limit {
		b.Surge = max(b.Surge-seconds, 0) // so that pulses do not add up
		return 1, 1
	}
	if b.Surge += seconds; b.Surge >= patience {
		return limit / rate, 1
	}
	return limit / rate, limit / rate
}

// join makes b the baseline of its target and another's together.
func (b *Baseline) join(other *Baseline) {
	for c, rate := range other.Rates {
		b.Rates[c] += rate
	}
	b.Seconds, b.Doubted = max(b.Seconds, other.Seconds), b.Doubted || other.Doubted
}
