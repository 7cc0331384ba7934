package score

import (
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

// An Explainer tells which columns moved a model towards a class.
type Explainer struct {
	model  *models.Model
	scorer *Scorer
	leans  map[int][][]float64 // by class, tree and node
}

// NewExplainer returns an explainer that may use a scorer of the same model.
func NewExplainer(model *models.Model, scorer *Scorer) *Explainer {
	return &Explainer{model, scorer, map[int][][]float64{}}
}

// Explain returns for each of a row's Inputs how far it moved the model towards
// a class, or away if negative. In trees that is what the splits on its column
// changed along the row's paths. In any other graph it is how far the class's
// probability falls when the value is 0.
func (e *Explainer) Explain(inputs []float32, class int) ([]float64, error) {
	if e.model.Forest == nil {
		return e.occlude(inputs, class)
	}
	if e.leans[class] == nil {
		for i := range e.model.Forest.Trees {
			e.leans[class] = append(e.leans[class], e.lean(&e.model.Forest.Trees[i], class))
		}
	}
	moved := make([]float64, len(inputs))
	for i, leans := range e.leans[class] {
		nodes := e.model.Forest.Trees[i].Nodes
		for at := int32(0); nodes[at].Left != 0; {
			n, next := nodes[at], nodes[at].Left
			if inputs[n.Column] > n.Threshold {
				next++
			}
			moved[n.Column] += leans[next] - leans[at]
			at = next
		}
	}
	return moved, nil
}

// lean returns how much each node of a tree favours a class over the others.
// ONNX does not say how many rows took each branch, so both count the same.
func (e *Explainer) lean(t *models.Tree, class int) []float64 {
	scores := len(e.model.Forest.Base)
	leans := make([]float64, len(t.Nodes))
	for i := len(t.Nodes) - 1; i >= 0; i-- {
		if left := t.Nodes[i].Left; left != 0 {
			leans[i] = (leans[left] + leans[left+1]) / 2
			continue
		}
		for k, value := range t.Values[i*t.Width:][:t.Width] {
			if scores == 1 && class == 1 || scores > 1 && t.First+k == class {
				leans[i] += float64(value)
			} else {
				leans[i] -= float64(value) / float64(max(scores-1, 1))
			}
		}
	}
	return leans
}

func (e *Explainer) occlude(inputs []float32, class int) ([]float64, error) {
	// Row i lacks input i, and the last row is whole.
	batch := column.NewBatch(e.model.Card.Columns)
	batch.Len = len(inputs) + 1
	for c, value := range inputs {
		floats := make([]float32, batch.Len)
		for row := range floats {
			if row != c {
				floats[row] = value
			}
		}
		batch.Vectors[c].Floats = floats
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
