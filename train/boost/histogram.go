package boost

import (
	"math"
	"slices"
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
// The padding keeps the columns' first bins, which are the busiest, from
// competing for the same place in the cache.
type tally [bins + cacheLine/8]int64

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
	rows    [fetchRows]fetched
	touched byte // keeps the compiler from dropping fetch's loads
}

type fetched struct {
	offset int
	pair   int64
}

// Rows are first fetched in a loop so short that their cache misses overlap,
// and then counted some columns at a time, whose tallies fit in the first
// cache. That measured much faster than copying them.
const fetchRows = 1024

func newCounter(m *Matrix) *counter { return &counter{tallies: make([]tally, m.stride)} }

func (c *counter) count(m *Matrix, items []item) {
	for some := range slices.Chunk(items, fetchRows) {
		rows := c.rows[:len(some)]
		for i, it := range some {
			rows[i] = fetched{it.row() * m.stride, it.pair()}
		}
		for at := 0; at < m.stride; at += cacheLine {
			c.touched += fetch(m.cells[at:], rows)
		}
		if m.stride%cacheLine != 0 {
			c.touched += fetch(m.cells[m.stride-1:], rows)
		}
		for first := 0; first < m.stride; first += width {
			add((*[width]tally)(c.tallies[first:]), m.cells[first:], rows)
		}
	}
}

const cacheLine = 64

//go:noinline
func fetch(cells []byte, rows []fetched) (sum byte) {
	for i := range rows {
		sum += cells[rows[i].offset]
	}
	return sum
}

// add is where training spends its time, at about a cell a cycle.
//
//go:noinline
func add(t *[width]tally, cells []byte, rows []fetched) {
	for _, row := range rows {
		b, pair := (*[width]byte)(cells[row.offset:row.offset+width:row.offset+width]), row.pair
		t[0][b[0]] += pair
		t[1][b[1]] += pair
		t[2][b[2]] += pair
		t[3][b[3]] += pair
		t[4][b[4]] += pair
		t[5][b[5]] += pair
		t[6][b[6]] += pair
		t[7][b[7]] += pair
		t[8][b[8]] += pair
		t[9][b[9]] += pair
		t[10][b[10]] += pair
		t[11][b[11]] += pair
		t[12][b[12]] += pair
		t[13][b[13]] += pair
		t[14][b[14]] += pair
		t[15][b[15]] += pair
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
