package schedule

import (
	"cmp"
	"math"
	"slices"
	"time"

	"weir/features/tag"
	"weir/label/stamp"
)

// A Fit is a mistake that would explain why a rule matches nothing.
type Fit struct {
	stamp.Slip
	First, Last time.Time // of the traffic that the rule would then match
	// Convincing tells a wrong clock from a rule about a time that was not
	// captured, which ordinary traffic would fit at many offsets.
	Convincing bool
}

// seek returns the slip that puts the most traffic under a shape's rules and
// some under r, or nil. Trusted says that other rules fit as they are.
func seek(r *Rule, s *shape, bursts []burst, trusted bool) *Fit {
	var total, covered float64
	var free []burst // what none of the shape's rules has labelled
	for _, b := range bursts {
		in := s.covered(b, 0)
		if total, covered = total+float64(b.packets), covered+in; in < float64(b.packets)/2 {
			free = append(free, b)
		}
	}
	if len(free) == 0 {
		return nil
	}
	peak := slices.MaxFunc(free, func(a, b burst) int { return cmp.Compare(a.packets, b.packets) })
	onset := slices.IndexFunc(free, func(b burst) bool { return b.packets >= peak.packets/10 })
	written, seen := r.Start, time.Unix(0, free[onset].first)
	if written.IsZero() {
		written, seen = r.End, time.Unix(1, free[len(free)-1].last)
	}
	var (
		best     *Fit
		bestRank [4]float64
	)
	for _, slip := range stamp.Slips(written, seen) {
		moved := *r
		moved.Shift(slip.Total())
		from, to := moved.Span()
		gain, first, last := 0.0, int64(math.MaxInt64), int64(0)
		for _, b := range free {
			if in := b.within(from, to); in > 0 {
				gain, first, last = gain+in, min(first, max(from, b.first)), max(last, min(to, b.last))
			}
		}
		if gain == 0 {
			continue
		}
		all := 0.0
		for _, b := range bursts {
			all += s.covered(b, slip.Total())
		}
		// Either the shape's rules are all off together, or this one is off
		// alone and a burst of its own length is left over.
		together := all > total/2 && all > 2*covered && (slip.Zonal() || !trusted)
		alone := gain > 0.8*(total-covered) && float64(last-first) >= (float64(to)-float64(from))/2
		fit := &Fit{slip, time.Unix(0, first), time.Unix(0, last), together || alone}
		// Shares are compared coarsely, so that a few stray packets do not favour an odd offset.
		rank := [4]float64{0, math.Round(5 * all / total), -float64(slip.Oddity()), -math.Abs(float64(seen.Sub(written) - slip.Total()))}
		if alone && !together {
			rank[1] = math.Round(5 * (covered + gain) / total)
		}
		if fit.Convincing {
			rank[0] = 1
		}
		if best == nil || slices.Compare(rank[:], bestRank[:]) > 0 {
			best, bestRank = fit, rank
		}
	}
	return best
}

// covered estimates how many of a burst's packets the shape's rules would match
// if they were all moved.
func (s *shape) covered(b burst, by time.Duration) (packets float64) {
	b.first, b.last = b.first-int64(by), b.last-int64(by)
	for i := s.segment(b.first); i < len(s.first) && s.cuts[i] <= b.last; i++ {
		if s.first[i] != tag.None {
			packets += b.within(s.cuts[i], s.cuts[i+1])
		}
	}
	return packets
}
