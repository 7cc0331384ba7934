package boost

import (
	"encoding/binary"
	"math"
)

// An item is a row's number in the top half, then its gradient and its hessian
// in 16 bits each. Sums of integers do not depend on their order, so neither
// does the model on the number of threads.
type item uint64

const (
	gradientUnits = math.MaxInt16 - 1
	hessianUnits  = math.MaxUint16 - 1
	tallyRows     = 1 << 16 // rows whose sums fit in 32 bits each
)

func newItem(row int32, gradient int16, hessian uint16) item {
	return item(row)<<32 | item(uint16(gradient))<<16 | item(hessian)
}

func (it item) row() int { return int(it >> 32) }

// A tally holds a gradient sum and a hessian sum for each bin of a column, both
// in one word, so that a cell costs one addition.
type tally [bins]int64

func (it item) pair() int64 { return int64(int16(it>>16))<<32 + int64(uint16(it)) }

// A sum is a total of gradients and of hessians.
type sum struct{ g, h int64 }

func (s sum) plus(o sum) sum  { return sum{s.g + o.g, s.h + o.h} }
func (s sum) minus(o sum) sum { return sum{s.g - o.g, s.h - o.h} }

// A histogram holds a node's sums by bin, for one column.
type histogram [bins]sum

// drain adds a tally's first n bins to the histogram, and clears them.
func (h *histogram) drain(t *tally, n int) {
	for bin, pair := range t[:n] {
		h[bin] = h[bin].plus(sum{pair >> 32, int64(uint32(pair))})
	}
	clear(t[:n])
}

// A counter tallies one part of a node's rows.
type counter struct {
	tallies []tally
	words   [][gatherRows]uint64 // for each group of columns
	pairs   [gatherRows]int64
}

// Rows are gathered first, so that their cache misses overlap, and then counted
// a group of columns at a time, whose tallies fit in the first cache.
const gatherRows = 2048 + 8 // not a power of two, which would crowd the cache's sets

func newCounter(m *Matrix) *counter {
	return &counter{tallies: make([]tally, m.stride), words: make([][gatherRows]uint64, m.stride/group)}
}

func (c *counter) count(m *Matrix, items []item) {
	for len(items) > 0 {
		n := min(len(items), gatherRows)
		c.gather(m, items[:n])
		for g := range c.words {
			add((*[group]tally)(c.tallies[g*group:]), c.words[g][:n], c.pairs[:n])
		}
		items = items[n:]
	}
}

func (c *counter) gather(m *Matrix, items []item) {
	for i, it := range items {
		c.pairs[i] = it.pair()
		row := m.cells[it.row()*m.stride:][:m.stride]
		for g := range c.words {
			c.words[g][i] = binary.LittleEndian.Uint64(row[g*group:])
		}
	}
}

func add(t *[group]tally, words []uint64, pairs []int64) {
	pairs = pairs[:len(words)]
	for i, w := range words {
		pair := pairs[i]
		t[0][uint8(w)] += pair
		t[1][uint8(w>>8)] += pair
		t[2][uint8(w>>16)] += pair
		t[3][uint8(w>>24)] += pair
		t[4][uint8(w>>32)] += pair
		t[5][uint8(w>>40)] += pair
		t[6][uint8(w>>48)] += pair
		t[7][uint8(w>>56)] += pair
	}
}

// A split sends the rows whose bin in a column is at most bin to the left.
type split struct {
	gain   float64 // 0 if there is none
	column int
	bin    uint8
	left   sum
}

// best returns the column's best split that leaves a hessian of at least floor
// on each side. The penalty l2 is in the hessian's units.
func best(h []sum, total sum, floor int64, l2 float64) (s split) {
	whole := float64(total.g) * float64(total.g) / (float64(total.h) + l2)
	top := whole
	var left sum
	for bin, cell := range h {
		if left = left.plus(cell); cell == (sum{}) || left.h < floor {
			continue
		}
		right := total.minus(left)
		if right.h < floor {
			break
		}
		lg, lh, rg, rh := float64(left.g), float64(left.h)+l2, float64(right.g), float64(right.h)+l2
		if both := (lg*lg*rh + rg*rg*lh) / (lh * rh); both > top {
			top, s = both, split{gain: both - whole, bin: uint8(bin), left: left}
		}
	}
	if s.gain > 0 {
		// Cut in the middle of the bins that this node's rows leave empty.
		next := int(s.bin) + 1
		for h[next] == (sum{}) {
			next++
		}
		s.bin = uint8((int(s.bin) + next - 1) / 2)
	}
	return s
}
