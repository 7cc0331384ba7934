package score

import (
	"math"
	"slices"

	"weir/features/column"
	"weir/models"
)

// Inputs appends the values that the model reads of one row of the batch that
// was scored last, in the order of its card.
func (s *Scorer) Inputs(values []float32, batch *column.Batch, row int) []float32 {
	for _, at := range s.positions {
		values = append(values, batch.Vectors[at].Number(row))
	}
	return values
}

// An Explainer tells which columns moved a model towards a class, from its
// verdict on a row of zeros: no traffic.
type Explainer struct {
	model  *models.Model
	scorer *Scorer
	// middle is just above each column's median split. It stands in for the
	// zeros if those are of the class themselves, as a flood's flows nearly are.
	zeros, middle []float32
}

// smallGap is a difference in scores under which two rows are judged alike.
const smallGap = 0.25

// NewExplainer returns an explainer that may use a scorer of the same model.
func NewExplainer(model *models.Model, scorer *Scorer) *Explainer {
	n := len(model.Card.Columns)
	return &Explainer{model: model, scorer: scorer, zeros: make([]float32, n)}
}

// Explain returns for each of a row's Inputs how far it moved the model towards
// a class, or away if negative. For trees that is its Shapley value. For any
// other graph it is how far the class's probability falls without it.
func (e *Explainer) Explain(inputs []float32, class int) ([]float64, error) {
	if e.model.Forest == nil {
		return e.occlude(inputs, class)
	}
	w := walk{row: inputs, reference: e.zeros, class: class, scores: len(e.model.Forest.Base), sides: make([]int8, len(inputs))}
	if w.forest(e.model.Forest); w.gap < smallGap {
		w.reference = e.medians()
		w.forest(e.model.Forest)
	}
	return w.moved, nil
}

func (e *Explainer) medians() []float32 {
	if e.middle != nil {
		return e.middle
	}
	splits := make([][]float32, len(e.zeros))
	for _, t := range e.model.Forest.Trees {
		for _, n := range t.Nodes {
			if n.Left != 0 {
				splits[n.Column] = append(splits[n.Column], n.Threshold)
			}
		}
	}
	e.middle = slices.Clone(e.zeros)
	for c, values := range splits {
		if slices.Sort(values); len(values) > 0 {
			e.middle[c] = math.Nextafter32(values[len(values)/2], math.MaxFloat32)
		}
	}
	return e.middle
}

// A walk reaches every leaf that some mix of a row's and a reference's values does.
type walk struct {
	row, reference []float32
	class, scores  int
	tree           *models.Tree
	sides          []int8 // by column: +1 while it has the row's value, -1 the reference's
	moved          []float64
	gap            float64 // their sum
}

func (w *walk) forest(f *models.Forest) {
	w.moved, w.gap = make([]float64, len(w.row)), 0
	for i := range f.Trees {
		w.tree = &f.Trees[i]
		w.visit(0, 0, 0, 1)
	}
}

// visit goes on from a node that took own values of the row and others of the
// reference to reach, in orders that have a share of all. It returns what the
// leaves below owe to each of the first, and to each of the second.
func (w *walk) visit(at int32, own, others, orders float64) (forOwn, forOthers float64) {
	n := w.tree.Nodes[at]
	if n.Left == 0 {
		value := w.lean(at) * orders
		return value / max(own, 1), -value / max(others, 1)
	}
	next := func(values []float32) int32 {
		if values[n.Column] > n.Threshold {
			return n.Left + 1
		}
		return n.Left
	}
	byRow, byReference, side := next(w.row), next(w.reference), &w.sides[n.Column]
	switch {
	case byRow == byReference || *side > 0:
		return w.visit(byRow, own, others, orders)
	case *side < 0:
		return w.visit(byReference, own, others, orders)
	}
	*side = 1
	own1, others1 := w.visit(byRow, own+1, others, orders*(own+1)/(own+others+1))
	*side = -1
	own2, others2 := w.visit(byReference, own, others+1, orders*(others+1)/(own+others+1))
	*side = 0
	w.moved[n.Column] += own1 + others2
	w.gap += own1 + others2
	return own1 + own2, others1 + others2
}

// lean returns how much a leaf favours the class over the others.
func (w *walk) lean(leaf int32) (lean float64) {
	t := w.tree
	for k, value := range t.Values[int(leaf)*t.Width:][:t.Width] {
		if w.scores == 1 && w.class == 1 || w.scores > 1 && t.First+k == w.class {
			lean += float64(value)
		} else {
			lean -= float64(value) / float64(max(w.scores-1, 1))
		}
	}
	return lean
}

func (e *Explainer) occlude(inputs []float32, class int) ([]float64, error) {
	// Row i lacks input i, and the last row is whole.
	batch := column.NewBatch(e.model.Card.Columns)
	batch.Len = len(inputs) + 1
	for c, value := range inputs {
		batch.Vectors[c].Floats = slices.Repeat([]float32{value}, batch.Len)
		batch.Vectors[c].Floats[c] = 0
	}
	probabilities, err := e.scorer.Score(batch)
	if err != nil {
		return nil, err
	}
	classes := len(e.model.Card.Classes)
	moved := make([]float64, len(inputs))
	for c := range moved {
		moved[c] = float64(probabilities[len(inputs)*classes+class] - probabilities[c*classes+class])
	}
	return moved, nil
}
