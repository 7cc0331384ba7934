package schedule

import (
	"cmp"
	"slices"
)

// A tagger keeps about maxBursts in all, and at least minBursts for each shape.
const (
	minBursts = 8
	maxBursts = 1 << 18
)

// A burst is packets between two times, both included.
type burst struct {
	first, last int64
	packets     uint64
}

// An activity says when a shape had traffic, whatever its rules' times: by the
// minute, or more coarsely once that takes too much memory.
type activity struct {
	bursts []burst
	coarse uint // a burst lies within one period of minute<<coarse
}

func (a *activity) add(b burst, limit int) {
	if last := len(a.bursts) - 1; last >= 0 && a.bursts[last].first/(minute<<a.coarse) == b.first/(minute<<a.coarse) {
		into := &a.bursts[last]
		*into = burst{min(into.first, b.first), max(into.last, b.last), into.packets + b.packets}
		return
	}
	if a.bursts = append(a.bursts, b); len(a.bursts) <= limit {
		return
	}
	for a.merge(); len(a.bursts) > limit/2; a.merge() {
		a.coarse++
	}
}

// merge sorts the bursts and joins those of one period.
func (a *activity) merge() {
	old := a.bursts
	slices.SortFunc(old, func(a, b burst) int { return cmp.Compare(a.first, b.first) })
	a.bursts = old[:0]
	for _, b := range old {
		a.add(b, len(old))
	}
}

// within estimates how many of the burst's packets came from one time until another.
func (b burst) within(from, to int64) float64 {
	if from, to = max(from, b.first), min(to, b.last+1); from >= to {
		return 0
	}
	return float64(b.packets) * float64(to-from) / float64(b.last+1-b.first)
}
