package train

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"weir/features/column"
	"weir/label"
	"weir/models"
	"weir/train/boost"
	"weir/train/corpus"
)

// A table is the rows that a model learns from.
type table struct {
	corpus  *corpus.Corpus
	census  corpus.Census
	grid    grid
	classes []string // the model's
	counts  []int64  // by class

	used   []bool  // for each row of the corpus
	labels []uint8 // for each used row
	cells  []int32 // for each used row; -1 in a validation dataset
}

// readTable reads the labels. The corpus's sets from firstValidation on are held out.
func readTable(ctx context.Context, c *corpus.Corpus, firstValidation int, binary bool) (*table, error) {
	total := c.Rows()
	if total > math.MaxInt32 {
		return nil, fmt.Errorf("the datasets have %d rows, and training takes at most %d", total, math.MaxInt32)
	}
	t := &table{corpus: c, grid: grid{index: map[cell]int32{}}}
	var standings []corpus.Standing
	err := c.Scan(ctx, nil, func(p corpus.Part) error {
		for i := range p.Rows {
			row, id := &p.Rows[i], int32(-1)
			t.census.Add(row.Class, row.Standing)
			if row.Standing != corpus.Unknown && p.Set < firstValidation {
				id = t.grid.locate(c, p.Set, row)
			}
			standings, t.labels, t.cells = append(standings, row.Standing), append(t.labels, uint8(row.Class)), append(t.cells, id)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	t.grid.index = nil
	renumber := t.nameClasses(binary)
	t.used, t.counts = make([]bool, len(standings)), make([]int64, len(t.classes))
	n := 0
	for row, s := range standings {
		if t.used[row] = t.census.Counts(int(t.labels[row]), s); t.used[row] {
			t.labels[n], t.cells[n] = renumber[t.labels[row]], t.cells[row]
			if t.cells[n] >= 0 {
				t.grid.cells[t.cells[n]].rows++
				t.counts[t.labels[n]]++
			}
			n++
		}
	}
	t.labels, t.cells = t.labels[:n], t.cells[:n]
	return t, t.check()
}

// nameClasses settles the model's classes, the peaceful ones first, and returns
// the number there of each of the corpus's.
func (t *table) nameClasses(binary bool) []uint8 {
	names := slices.Clone(t.corpus.Classes)
	for class, name := range names {
		if binary && models.IsAttack(name) {
			names[class] = models.AnyAttack
		} else if binary {
			names[class] = label.Benign
		}
		if t.census.Used(class) > 0 && !slices.Contains(t.classes, names[class]) {
			t.classes = append(t.classes, names[class])
		}
	}
	slices.SortFunc(t.classes, models.CompareClasses)
	renumber := make([]uint8, len(names))
	for class, name := range names {
		renumber[class] = uint8(slices.Index(t.classes, name))
	}
	return renumber
}

func (t *table) check() error {
	var attacks, others int64
	for class, n := range t.counts {
		if models.IsAttack(t.classes[class]) {
			attacks += n
		} else {
			others += n
		}
	}
	where, view, besides := t.corpus.Sets[0].Path, t.corpus.View, ""
	if len(t.corpus.Sets) > 1 {
		where = "the datasets"
	}
	if left := t.census.LeftOut(); len(left) > 0 {
		besides = " (left out: " + corpus.Tell(left) + ")"
	}
	switch {
	case attacks == 0 && others == 0:
		return fmt.Errorf("there are no %s to learn from in %s%s", view, where, besides)
	case attacks == 0:
		return fmt.Errorf("none of the %d %s in %s is an attack%s; `weir label check` shows what the rules match", others, view, where, besides)
	case others == 0:
		return fmt.Errorf("all %d %s in %s are attacks%s, and a model needs benign rows too; "+
			"extract ordinary traffic, your own or from `weir simulate --vectors none`, and add it with --benign DATASET", attacks, view, where, besides)
	}
	return nil
}

// matrix reads and bins the used rows, a column at a time to save memory.
func (t *table) matrix(ctx context.Context, names []string, workers int, done func()) (*boost.Matrix, error) {
	return boost.NewMatrix(t.labels, len(names), workers, func(c int, values []float32) error {
		defer done()
		used := t.used
		for _, set := range t.corpus.Sets {
			err := set.Scan(ctx, t.corpus.View, names[c:c+1], func(b *column.Batch) error {
				if b.Len > len(used) {
					return fmt.Errorf("%s changed while it was read", set.Path)
				}
				n, v := 0, &b.Vectors[0]
				for i, ok := range used[:b.Len] {
					if ok {
						values[n] = v.Number(i)
						n++
					}
				}
				used, values = used[b.Len:], values[n:]
				return nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// sides returns the used rows that are fitted and those that are held out.
func (t *table) sides() (fit, watch []int32) {
	fit = make([]int32, 0, len(t.cells))
	for row, id := range t.cells {
		switch {
		case id < 0 || t.grid.cells[id].use == held:
			watch = append(watch, int32(row))
		case t.grid.cells[id].use == fitted:
			fit = append(fit, int32(row))
		}
	}
	return fit, watch
}

// own returns the used rows that are in no validation dataset.
func (t *table) own() []int32 {
	rows := make([]int32, 0, len(t.cells))
	for row, id := range t.cells {
		if id >= 0 {
			rows = append(rows, int32(row))
		}
	}
	return rows
}

// mixed reports whether there are enough attacks and enough others among rows.
func (t *table) mixed(rows []int32, enough int) bool {
	attacks := 0
	for _, row := range rows {
		if models.IsAttack(t.classes[t.labels[row]]) {
			attacks++
		}
	}
	return min(attacks, len(rows)-attacks) >= enough
}

// weights returns each class's weight, scaled so that rows average 1.
func (t *table) weights(o *Options) ([]float64, error) {
	for name, w := range o.ClassWeights {
		if !slices.Contains(t.classes, name) {
			return nil, fmt.Errorf("--class-weight names %q, but the classes are %q", name, t.classes)
		} else if !(w >= 1/maxWeight && w <= maxWeight) {
			return nil, fmt.Errorf("--class-weight gives %q %v, and must be between %v and %v", name, w, 1/maxWeight, maxWeight)
		}
	}
	weights := make([]float64, len(t.classes))
	var rows, total float64
	for class, n := range t.counts {
		weights[class] = cmp.Or(o.ClassWeights[t.classes[class]], 1)
		if o.Balance {
			weights[class] *= min(maxWeight, float64(slices.Max(t.counts))/float64(max(n, 1)))
		}
		rows, total = rows+float64(n), total+float64(n)*weights[class]
	}
	for class := range weights {
		weights[class] *= rows / total
	}
	return weights, nil
}

// maxWeight keeps one mislabelled row from outweighing thousands.
const maxWeight = 1000.0
