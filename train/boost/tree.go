package boost

import (
	"math"
	"math/rand/v2"
	"slices"

	"weir/models"
)

// A leaf is a node of the tree under construction.
type leaf struct {
	node, depth int
	items, held []item
	total       sum
	histograms  []histogram // by column, while the leaf may be split
	split       split
}

// A grower grows trees, best leaf first, and keeps its memory between them.
type grower struct {
	m      *Matrix
	params Params
	team   team
	random *rand.Rand
	// What a gradient and a hessian of 1 come to in an item.
	gradientScale, hessianScale float64

	columns  []int // those that this tree may use, in random order, which settles ties
	counters []*counter
	free     [][]histogram
	splits   [2][]split
	scratch  []item
}

const (
	minGain = 1e-3 // in log loss, summed over rows; less is rounding noise
	maxStep = 10   // a rare class's first Newton steps would be huge
)

// grow returns a tree, each node's gain, and the leaves, which share out the
// items and the held-out rows.
func (g *grower) grow(items, held []item, total sum) (models.Tree, []float64, []*leaf) {
	g.columns = slices.DeleteFunc(g.random.Perm(len(g.m.cuts)), func(c int) bool { return len(g.m.cuts[c]) == 0 })
	g.columns = g.columns[:int(math.Ceil(float64(len(g.columns))*g.params.ColumnShare))]
	nodes, gains := []models.Node{{}}, []float64{0}
	leaves := []*leaf{{items: items, held: held, total: total}}
	g.search(leaves[0], nil)
	for len(leaves) < g.params.Leaves {
		at := 0
		for i, l := range leaves {
			if l.split.gain > leaves[at].split.gain {
				at = i
			}
		}
		parent := leaves[at]
		s := parent.split
		gain := s.gain * g.hessianScale / (g.gradientScale * g.gradientScale)
		if gain < minGain {
			break
		}
		left, right := g.divide(parent, len(nodes))
		nodes[parent.node] = models.Node{Column: int32(s.column), Threshold: g.m.cuts[s.column][s.bin], Left: int32(left.node)}
		gains[parent.node] = gain
		nodes, gains = append(nodes, models.Node{}, models.Node{}), append(gains, 0, 0)
		leaves[at] = left
		leaves = append(leaves, right)
		// The larger child's histograms are its parent's less its sibling's.
		small, large := left, right
		if len(left.items) > len(right.items) {
			small, large = right, left
		}
		large.histograms = parent.histograms
		if len(leaves) < g.params.Leaves && left.depth < g.params.Depth {
			g.search(small, large)
		} else {
			g.release(large)
		}
	}
	tree := models.Tree{Nodes: nodes, Width: 1, Values: make([]float32, len(nodes))}
	for _, l := range leaves {
		g.release(l)
		step := -float64(l.total.g) / g.gradientScale / (float64(l.total.h)/g.hessianScale + g.params.L2 + 1e-9)
		tree.Values[l.node] = float32(g.params.LearningRate * max(-maxStep, min(maxStep, step)))
	}
	return tree, gains, leaves
}

func (g *grower) release(l *leaf) {
	if l.histograms != nil {
		g.free, l.histograms = append(g.free, l.histograms), nil
	}
}

// search finds the best splits of a leaf, and of its sibling if it has one.
func (g *grower) search(small, large *leaf) {
	parts := g.team.parts(len(small.items))
	for len(g.counters) < parts {
		g.counters = append(g.counters, newCounter(g.m))
	}
	g.team.ranges(len(small.items), func(part, start, end int) { g.counters[part].count(g.m, small.items[start:end]) })
	if len(g.free) == 0 {
		g.free = append(g.free, make([]histogram, len(g.m.cuts)))
	}
	small.histograms, g.free = g.free[len(g.free)-1], g.free[:len(g.free)-1]
	g.team.each(g.m.stride/group, func(task int) {
		for c := task * group; c < min((task+1)*group, len(g.m.cuts)); c++ {
			n, h := len(g.m.cuts[c])+1, &small.histograms[c]
			clear(h[:n])
			for _, counter := range g.counters[:parts] {
				h.drain(&counter.tallies[c], n)
			}
			g.splits[0][c] = g.best(small, h[:n])
			if large != nil {
				rest := large.histograms[c][:n]
				for bin := range rest {
					rest[bin] = rest[bin].minus(h[bin])
				}
				g.splits[1][c] = g.best(large, rest)
			}
		}
	})
	for i, l := range []*leaf{small, large} {
		for _, c := range g.columns {
			if s := g.splits[i][c]; l != nil && s.gain > l.split.gain {
				l.split, l.split.column = s, c
			}
		}
	}
}

func (g *grower) best(l *leaf, h []sum) split {
	if len(l.items) < 2*g.params.MinLeafRows {
		return split{}
	}
	// Histograms hold no counts, so rows are reckoned by the leaf's mean hessian.
	floor := float64(l.total.h) / float64(len(l.items)) * (float64(g.params.MinLeafRows) - 0.5)
	return best(h, l.total, max(1, int64(floor)), g.params.L2*g.hessianScale)
}

func (g *grower) divide(parent *leaf, node int) (left, right *leaf) {
	s := parent.split
	left = &leaf{node: node, depth: parent.depth + 1, total: s.left}
	right = &leaf{node: node + 1, depth: parent.depth + 1, total: parent.total.minus(s.left)}
	left.items, right.items = g.partition(parent.items, s)
	left.held, right.held = g.partition(parent.held, s)
	return left, right
}

// partition moves the items that go left to the front, and keeps their order.
func (g *grower) partition(items []item, s split) (left, right []item) {
	cells, stride := g.m.column(s.column, g.team)
	sides := make([][2][]item, g.team.parts(len(items)))
	g.team.ranges(len(items), func(part, start, end int) {
		n := sift(items[start:end], g.scratch[start:end], cells, stride, s.bin)
		sides[part] = [2][]item{items[start : start+n], g.scratch[start : end-n]}
	})
	left = sides[0][0]
	for _, side := range sides[1:] {
		left = append(left, side[0]...)
	}
	right = items[len(left):len(left)]
	for _, side := range sides {
		right = append(right, side[1]...)
	}
	return left, right
}

// sift keeps the items up to bin at the front, moves the rest to others, and
// returns how many it kept. It has no branch to mispredict.
func sift(items, others []item, cells []byte, stride int, bin uint8) int {
	moved := 0
	for i, it := range items {
		items[i-moved], others[moved] = it, it
		moved += int(uint(int(bin)-int(cells[it.row()*stride])) >> 63)
	}
	return len(items) - moved
}
