package window

import "math"

// A Baseline is a target's usual traffic: each counter's rate a second.
//
// It learns only from steps that have left the 10 s horizon, slowly, and from
// no more than growthLimit times itself. So it follows honest growth, and an
// attack of any size lifts it by at most a tenth a minute.
type Baseline struct {
	Rates   [counters]float32
	Seconds float64 // of traffic, or silence, that it has learned from
}

const (
	baselineMemory = 600 // seconds
	growthLimit    = 2
	// quietRate, in packets a second, is always believed, or nothing could grow from 0.
	quietRate = 20
)

// learn takes in the sums of so many seconds.
func (b *Baseline) learn(sums *Sums, seconds float64) {
	believed := 1.0
	if rate := float64(sums[Packets]) / seconds; b.Seconds > 0 && rate > 0 {
		believed = min(1, (growthLimit*float64(b.Rates[Packets])+quietRate)/rate)
	}
	// A young baseline is the plain mean of what it has seen.
	b.Seconds += seconds
	weight := max(seconds/b.Seconds, -math.Expm1(-seconds/baselineMemory))
	keep, take := float32(1-weight), float32(weight*believed/seconds)
	for c := range b.Rates {
		// The conversions stop fused multiply-adds, which differ between processors.
		b.Rates[c] = float32(keep*b.Rates[c]) + float32(take*float32(int64(sums[c])))
	}
}
