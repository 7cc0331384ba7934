package boost

import (
	"math"
	"slices"
)

const (
	bins  = 256 // so that a value takes one byte
	group = 8   // columns that are read as one word

	// SampleRows is how many of a column's values Cuts needs.
	SampleRows = 100_000
)

// Cuts returns the thresholds that divide a column into bins of about equal
// counts, from a sample of its values. It reorders the sample.
func Cuts(sample []float32) []float32 {
	slices.Sort(sample)
	distinct := 0
	for i, v := range sample {
		if i == 0 || v != sample[i-1] {
			distinct++
		}
	}
	var cuts []float32
	for i, start := 1, 0; i < len(sample) && len(cuts) < bins-1; i++ {
		if sample[i] == sample[i-1] {
			continue
		}
		distinct--
		left := bins - len(cuts)
		size := (len(sample) - start) / left
		// A frequent value gets a bin of its own.
		frequent := sample[min(i+size, len(sample)-1)] == sample[i]
		if distinct < left || i-start >= size || frequent {
			cuts, start = append(cuts, between(sample[i-1], sample[i])), i
		}
	}
	return cuts
}

// between returns a threshold that is at least a and below b. Traffic's
// quantities span magnitudes, so it is their geometric mean where they have one.
func between(a, b float32) float32 {
	mid := a/2 + b/2
	if a > 0 {
		mid = float32(math.Sqrt(float64(a) * float64(b)))
	}
	if mid >= b {
		return a
	}
	return mid
}

// A Matrix holds rows of numbers, each reduced to its bin.
type Matrix struct {
	cuts   [][]float32
	padded [][bins]int32 // the cuts in order as integers, for a search without branches
	rows   int
	stride int
	cells  []byte // row after row, since a node's rows are scattered

	// A split reads one column of many rows, which is quicker from a copy.
	copies [][]byte
	spare  int // bytes left for copies
}

// NewMatrix returns a matrix with a column for each list of cuts.
func NewMatrix(rows int, cuts [][]float32) *Matrix {
	stride := (len(cuts) + group - 1) / group * group
	m := &Matrix{
		cuts: cuts, padded: make([][bins]int32, len(cuts)), rows: rows, stride: stride,
		cells: make([]byte, rows*stride), copies: make([][]byte, len(cuts)), spare: 256 << 20,
	}
	for c := range cuts {
		for i := range bins {
			m.padded[c][i] = math.MaxInt32
			if i < len(cuts[c]) {
				m.padded[c][i] = ordered(cuts[c][i])
			}
		}
	}
	return m
}

func ordered(v float32) int32 {
	bits := int32(math.Float32bits(v + 0)) // the sum turns -0 into 0
	return bits ^ int32(uint32(bits>>31)>>1)
}

// Set stores a column's values for consecutive rows. Goroutines may set
// different cells at once.
func (m *Matrix) Set(column, firstRow int, values []float32) {
	cuts, at := &m.padded[column], firstRow*m.stride+column
	for _, v := range values {
		key := int64(ordered(v))
		bin := skip(cuts, key, 0, 128)
		bin = skip(cuts, key, skip(cuts, key, skip(cuts, key, bin, 64), 32), 16)
		bin = skip(cuts, key, skip(cuts, key, skip(cuts, key, skip(cuts, key, bin, 8), 4), 2), 1)
		m.cells[at] = bin
		at += m.stride
	}
}

// skip is a step of a binary search.
func skip(cuts *[bins]int32, key int64, bin, by uint8) uint8 {
	return bin + by&uint8((int64(cuts[bin+by-1])-key)>>63)
}

// column returns cells in which a row's bin is at row*stride.
func (m *Matrix) column(c int, team team) (cells []byte, stride int) {
	if m.copies[c] == nil && m.spare >= m.rows {
		m.copies[c], m.spare = make([]byte, m.rows), m.spare-m.rows
		team.ranges(m.rows, func(_, start, end int) {
			for r := start; r < end; r++ {
				m.copies[c][r] = m.cells[r*m.stride+c]
			}
		})
	}
	if m.copies[c] != nil {
		return m.copies[c], 1
	}
	return m.cells[c:], m.stride
}
