package split

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"weir/datasets/internal/origin"
	"weir/datasets/internal/vector"
	"weir/features/column"
)

// A dealer hands out weights so that the sides come near their shares.
type dealer struct {
	shares, held [sides]float64
}

// deal gives a weight to the neediest of the allowed sides, and returns that side.
func (d *dealer) deal(weight float64, allowed origin.Sides) uint8 {
	best, least := train, math.Inf(1)
	for _, side := range []uint8{train, test, validation} {
		if filled := (d.held[side] + weight/2) / d.shares[side]; allowed&(1<<side) != 0 && filled < least {
			best, least = side, filled
		}
	}
	d.held[best] += weight
	return best
}

// spread is deal for one of left weights, of which every side with a share
// must get one if there are enough: training first, and then test.
func (d *dealer) spread(weight float64, left int) uint8 {
	var empty origin.Sides
	waiting := 0
	for _, side := range []uint8{train, test, validation} {
		if d.held[side] == 0 && d.shares[side] > 0 && waiting < left {
			empty |= 1 << side
			waiting++
		}
	}
	if waiting == left {
		return d.deal(weight, empty)
	}
	return d.deal(weight, 1<<sides-1)
}

// dealEpisodes returns the side of each episode, which holds in both views.
func (p *plan) dealEpisodes() []uint8 {
	weights := p.weighEpisodes()
	byClass := make([][]int, len(p.index.Classes))
	for i, e := range p.episodes {
		byClass[e.Class] = append(byClass[e.Class], i)
	}
	side := make([]uint8, len(p.episodes))
	for class, list := range byClass {
		random := rand.New(rand.NewPCG(p.Seed, vector.HashText(p.index.Classes[class])))
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		// Large ones go first, for the small ones to even out. Among those of
		// about one size the seed decides.
		size := func(episode int) int { return math.Ilogb(weights[episode] * float64(len(list)) / 3) }
		slices.SortStableFunc(list, func(a, b int) int { return cmp.Compare(size(b), size(a)) })
		d := dealer{shares: p.shares}
		for i, episode := range list {
			side[episode] = d.spread(weights[episode], len(list)-i)
		}
		for _, t := range p.tables {
			if len(list) > 1 {
				t.methods[int32(class)] = fmt.Sprintf("%d whole episodes", len(list))
			}
		}
	}
	return side
}

// weighEpisodes returns each episode's share of its class, averaged over the views.
func (p *plan) weighEpisodes() []float64 {
	weights := make([]float64, len(p.episodes))
	for _, t := range p.tables {
		rows, classRows := make([]float64, len(p.episodes)), make([]float64, len(p.index.Classes))
		for _, span := range t.Span {
			rows[p.ofSpan[span]]++
			classRows[p.index.Spans[span].Class]++
		}
		for i, e := range p.episodes {
			weights[i] += rows[i] / max(classRows[e.Class], 1) / float64(len(p.tables))
		}
	}
	return weights
}

// cutByTime divides each class that has one episode, and the windows of the
// background classes, which share their cuts.
func (p *plan) cutByTime(t *table) {
	background := len(p.index.Classes)
	groupOf := make([]int, len(p.index.Classes))
	for class, name := range p.index.Classes {
		switch groupOf[class] = class; {
		case t.methods[int32(class)] != "" || origin.Background(name) && t.view == column.Flows:
			groupOf[class] = -1
		case origin.Background(name):
			groupOf[class] = background
		}
	}
	times := make([][]int64, background+1)
	for i, at := range t.Time {
		if group := groupOf[p.index.Class(t.Rows, i)]; group >= 0 {
			times[group] = append(times[group], at)
		}
	}
	cuts := make([]cut, len(times))
	for group, list := range times {
		if len(list) > 0 {
			slices.Sort(list)
			cuts[group] = findCut(list, p.shares, p.gap(t.view, list[len(list)-1]-list[0]))
		}
	}
	for class, group := range groupOf {
		if group >= 0 {
			t.methods[int32(class)] = cuts[group].describe(group != background)
		}
	}
	for i, at := range t.Time {
		if group := groupOf[p.index.Class(t.Rows, i)]; group >= 0 {
			t.side[i] = cuts[group].side(at)
		}
	}
}

func (p *plan) gap(view column.View, length int64) int64 {
	switch {
	case view == column.Windows:
		return max(p.Gap.Microseconds(), origin.Horizon)
	case p.Gap > 0:
		return p.Gap.Microseconds()
	}
	return min(origin.Horizon, length/20)
}

// A cut gives each side a stretch of time, with a gap between one and the next.
type cut struct {
	stretches []stretch
	gap       int64
}

type stretch struct {
	side        uint8
	first, last int64
}

func (c *cut) side(at int64) uint8 {
	for _, s := range c.stretches {
		if s.first <= at && at <= s.last {
			return s.side
		}
	}
	return inGap
}

func (c *cut) describe(episode bool) string {
	gap := (time.Duration(c.gap) * time.Microsecond).String()
	if c.gap > 10_000 {
		gap = (time.Duration(c.gap) * time.Microsecond).Truncate(time.Millisecond).String()
	}
	text := "by time, with a gap of " + gap
	if len(c.stretches) < 2 {
		text = "too short to cut by time with a gap of " + gap
	}
	if episode {
		return "one episode: " + text
	}
	return text
}

// findCut keeps as many of the sorted times as the gaps allow, in the given
// shares. Where time is short it gives up validation, and then test.
func findCut(times []int64, shares [sides]float64, gap int64) cut {
	two := shares
	if shares[test] > 0 {
		two = [sides]float64{train: shares[train], test: shares[validation] + shares[test]}
	}
	for _, shares := range [][sides]float64{shares, two} {
		if kept := sort.Search(len(times), func(n int) bool { return lay(times, shares, gap, n+1) == nil }); kept > 0 {
			return cut{lay(times, shares, gap, kept), gap}
		}
	}
	return cut{[]stretch{{train, times[0], times[len(times)-1]}}, gap}
}

// lay gives each side its share of kept rows and the last one the rest, or
// returns nil if they do not fit.
func lay(times []int64, shares [sides]float64, gap int64, kept int) (stretches []stretch) {
	end := times[len(times)-1]
	for side, share := range shares {
		if share == 0 {
			continue
		}
		n := max(1, int(share*float64(kept)))
		if n > len(times) {
			return nil
		}
		stretches = append(stretches, stretch{uint8(side), times[0], times[n-1]})
		next, _ := slices.BinarySearch(times, times[n-1]+gap+1)
		times = times[next:]
	}
	stretches[len(stretches)-1].last = end
	return stretches
}
