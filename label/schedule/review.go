package schedule

import (
	"cmp"
	"slices"
	"sort"

	"weir/features/tag"
)

// An Outcome is what became of one rule.
type Outcome struct {
	Packets  uint64 // that travel the rule's way
	Replies  uint64
	Labelled uint64 // those of both that no earlier rule took
	Overlaps []int  // a few of the earlier rules that took the others
	Fit      *Fit   // if the rule matches nothing, but would at another time
}

const (
	maxOverlaps = 5
	maxScanned  = 1024 // places of a rule that are searched for overlaps
	maxFits     = 256  // unmatched rules for which an offset is sought
)

// A total is a place's tally, added to those of the shape's earlier places.
type total struct {
	place
	sum tally
}

// Review returns each rule's outcome. No tagger may be running.
func (x *Index) Review() []Outcome {
	outcomes := make([]Outcome, len(x.rules))
	totals := make([][]total, len(x.shapes))
	for _, t := range x.taggers {
		t.reset()
		for at, sum := range t.tallies {
			totals[at.shape] = append(totals[at.shape], total{at, sum})
			if x.shapeOf[at.winner] == at.shape {
				outcomes[at.winner].Labelled += sum[0] + sum[1]
			}
		}
	}
	for s := range x.shapes {
		x.count(&x.shapes[s], totals[s], outcomes)
	}
	trusted := false // whether the clock has put any rule on its traffic
	for n, o := range outcomes {
		trusted = trusted || x.rules[n].Timed() && x.claims[n] && o.Packets+o.Replies > 0
	}
	sought := 0
	for n := range outcomes {
		if o := &outcomes[n]; o.Packets+o.Replies == 0 && x.rules[n].Timed() && sought < maxFits {
			var a activity
			for _, t := range x.taggers {
				a.bursts = append(a.bursts, t.activity[x.shapeOf[n]].bursts...)
			}
			if a.merge(); len(a.bursts) > 0 {
				// A rule without times covers the traffic under any clock, so it proves nothing.
				s := x.shapes[x.shapeOf[n]]
				s.first = s.paint(x.rules, slices.DeleteFunc(slices.Clone(s.rules), func(n int) bool { return !x.rules[n].Timed() }))
				o.Fit = seek(&x.rules[n], &s, a.bursts, trusted)
				sought++
			}
		}
	}
	return outcomes
}

func (x *Index) count(s *shape, totals []total, outcomes []Outcome) {
	totals = append(totals, total{place: place{segment: -1}})
	slices.SortFunc(totals, func(a, b total) int {
		return cmp.Or(cmp.Compare(a.segment, b.segment), cmp.Compare(a.winner, b.winner))
	})
	for i := 1; i < len(totals); i++ {
		totals[i].sum = tally{totals[i].sum[0] + totals[i-1].sum[0], totals[i].sum[1] + totals[i-1].sum[1]}
	}
	before := func(segment int) int {
		return sort.Search(len(totals), func(i int) bool { return totals[i].segment >= segment }) - 1
	}
	for _, n := range s.rules {
		from, to := s.segments(&x.rules[n])
		from, to = before(from), before(to)
		o := &outcomes[n]
		o.Packets, o.Replies = totals[to].sum[0]-totals[from].sum[0], totals[to].sum[1]-totals[from].sum[1]
		for _, t := range totals[from+1 : min(to, from+maxScanned)+1] {
			if t.winner != tag.Tag(n) && len(o.Overlaps) < maxOverlaps && !slices.Contains(o.Overlaps, int(t.winner)) {
				o.Overlaps = append(o.Overlaps, int(t.winner))
			}
		}
		slices.Sort(o.Overlaps)
	}
}
