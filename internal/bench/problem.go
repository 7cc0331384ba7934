package bench

import (
	"fmt"
	"math"
	"math/rand/v2"

	"weir/datasets"
	"weir/features/column"
	"weir/label"
)

// A problem is a seeded table: columns shaped like traffic's, and a
// noisy label that depends on many of them, so that trees grow to full size.
type problem struct {
	random *rand.Rand
	batch  *column.Batch
}

func newProblem(columns int, seed uint64) *problem {
	list := make([]column.Column, columns, columns+1)
	for c := range list {
		list[c] = column.Column{Name: fmt.Sprintf("f%d", c), Type: column.Float32, Role: column.Feature}
	}
	return &problem{rand.New(rand.NewPCG(seed, 0)), column.NewBatch(append(list, label.Columns(column.Windows)[0]))}
}

// next returns more rows, which are valid until the following call.
func (t *problem) next(rows int) *column.Batch {
	b := t.batch
	b.Reset()
	b.Len = rows
	features := b.Vectors[:len(b.Vectors)-1]
	for range rows {
		var odds, last float64
		for c := range features {
			z := t.random.NormFloat64()
			v := z
			switch c % 4 {
			case 1: // a rate
				v = math.Exp(2*z + 5)
			case 2: // a count
				v = math.Floor(math.Exp(z + 1))
			case 3: // a share that is often 0
				v = max(0, math.Tanh(z))
			}
			features[c].Floats = append(features[c].Floats, float32(v))
			odds, last = odds+(z+z*last/2)*2/float64(c+2), z
		}
		class := label.Benign
		if t.random.Float64() < 1/(1+math.Exp(-2*odds)) {
			class = "flood"
		}
		b.Vectors[len(features)].AppendText(class)
	}
	return b
}

// write makes a dataset of the next rows.
func (t *problem) write(dir string, rows int) error {
	const batchRows = 8192
	w, err := datasets.Create(dir, datasets.Options{})
	if err != nil {
		return err
	}
	defer w.Abort()
	part := w.Part(column.Windows, 0)
	for ; rows > 0; rows -= batchRows {
		if err := part.Write(t.next(min(rows, batchRows))); err != nil {
			return err
		}
	}
	return w.Commit(&datasets.Manifest{})
}
