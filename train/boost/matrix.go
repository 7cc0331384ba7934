package boost

import (
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/sync/errgroup"

	"weir/internal/heap"
	"weir/models"
)

const (
	bins  = 256 // so that a value takes one byte
	group = 8   // columns that make one task
	width = 16  // columns that are counted in one pass

	sampleRows = 1 << 15 // values of a column that its bins are chosen from
)

// findCuts returns the thresholds that divide a column into bins of about equal
// counts, from a sample of its values. It reorders the sample.
func findCuts(sample []float32) []float32 {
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
	rows   int
	stride int
	cells  []byte // row after row, since a node's rows are scattered

	// A split reads one column of many rows, which is quicker from a copy.
	copies [][]byte
	spare  int // bytes left for copies
}

// NewMatrix bins the rows that have the given labels. It calls read once for
// each column, from several goroutines, to fill in that column's values.
func NewMatrix(labels []uint8, columns, workers int, read func(column int, values []float32) error) (*Matrix, error) {
	const budget = 256 << 20 // bytes for the workers' buffers now, and for copies later
	const large = 16 << 20
	rows, stride := len(labels), (columns+width-1)/width*width
	if rows*stride > large {
		heap.PreferHugePages(rows * stride)
	}
	m := &Matrix{
		cuts: make([][]float32, columns), rows: rows, stride: stride,
		cells: make([]byte, rows*stride), copies: make([][]byte, columns), spare: budget,
	}
	picks := sample(labels)
	var tasks errgroup.Group
	workers = max(1, min(workers, (columns+group-1)/group, budget/(1+rows*(4+group))))
	for w := range workers {
		tasks.Go(func() error {
			values, binned, picked := make([]float32, rows), make([][group]byte, rows), make([]float32, len(picks))
			for first := w * group; first < columns; first += workers * group {
				clear(binned)
				for c := first; c < min(first+group, columns); c++ {
					if err := read(c, values); err != nil {
						return err
					}
					for i, row := range picks {
						picked[i] = values[row]
					}
					m.cuts[c] = findCuts(picked)
					assign(binned, c-first, values, m.cuts[c])
				}
				for r, word := range binned {
					*(*[group]byte)(m.cells[r*stride+first:]) = word
				}
			}
			return nil
		})
	}
	return m, tasks.Wait()
}

// sample picks about as many rows of each class, so that a flood's millions do
// not take all the bins.
func sample(labels []uint8) (rows []int32) {
	var counts [256]int
	classes := 0
	for _, label := range labels {
		if counts[label]++; counts[label] == 1 {
			classes++
		}
	}
	random := rand.New(rand.NewPCG(0, 0))
	for row, label := range labels {
		if random.IntN(counts[label]) < sampleRows/classes {
			rows = append(rows, int32(row))
		}
	}
	return rows
}

// assign finds each value's bin. A table by the value's top bits gets within a
// cut or so of it, several times as fast as a binary search.
func assign(binned [][group]byte, column int, values, cuts []float32) {
	var keys [bins]uint32
	var first [1 << 16]uint8
	for i := range keys {
		keys[i] = math.MaxUint32
		if i < len(cuts) {
			keys[i] = models.Key(cuts[i])
		}
	}
	for top, bin := uint32(0), uint8(0); top < uint32(len(first)); top++ {
		for keys[bin] < top<<16 {
			bin++
		}
		first[top] = bin
	}
	for r, v := range values {
		key := models.Key(v)
		bin := first[key>>16]
		bin += uint8((uint64(keys[bin]) - uint64(key)) >> 63) // the likely step takes no branch
		for keys[bin] < key {
			bin++
		}
		binned[r][column] = bin
	}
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
