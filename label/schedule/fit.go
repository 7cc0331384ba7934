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
	rank       [4]float64
}

// Beats reports whether f is the likelier explanation. Any fit beats nil.
func (f *Fit) Beats(other *Fit) bool {
	return other == nil || slices.Compare(f.rank[:], other.rank[:]) > 0
}

// seek returns the slip that puts the most traffic under a shape's rules and
// some under r, or nil. Trusted says that other rules fit as they are.
func seek(r *Rule, s *shape, bursts []burst, trusted bool) *Fit {
	var total, covered float64
	var free, taken []burst // by whether the shape's rules have labelled them
	for _, b := range bursts {
		in := s.covered(b, 0)
		if total, covered = total+float64(b.packets), covered+in; in < float64(b.packets)/2 {
			free = append(free, b)
		} else {
			taken = append(taken, b)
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
	var best *Fit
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
		// Either the shape's rules are all off together, or this one is off alone
		// and a burst of its own length is left over, apart from the others'.
		together := all > total/2 && all > 2*covered && (slip.Zonal() || !trusted)
		filled := float64(last-first) / (float64(to) - float64(from))
		alone := gain > 0.8*(total-covered) && (filled > 0.9 || filled > 0.5 && slip.Zonal()) &&
			!slices.ContainsFunc(taken, func(b burst) bool { return b.within(from, to) > 0 })
		fit := &Fit{Slip: slip, First: time.Unix(0, first), Last: time.Unix(0, last), Convincing: together || alone}
		if fit.Convincing {
			fit.rank[0] = 1
		}
		if alone {
			all = max(all, covered+gain)
		}
		// Shares are compared coarsely, so that a few stray packets do not favour an odd offset.
		fit.rank[1], fit.rank[2] = math.Round(5*all/total), -float64(slip.Oddity())
		if fit.rank[3] = -math.Abs(float64(seen.Sub(written) - slip.Total())); fit.Beats(best) {
			best = fit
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
