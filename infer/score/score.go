// Package score turns rows into class probabilities. Tree ensembles run on a
// built-in evaluator, and any other graph on ONNX Runtime.
package score

import (
	"math"
	"slices"

	"weir/features/column"
	"weir/models"
)

// A Scorer runs one model. It is not safe for concurrent use: make one for
// each goroutine.
type Scorer struct {
	card   *models.Card
	engine engine

	bound         []column.Column // the columns that positions refers to
	positions     []int
	inputs        []*column.Vector
	probabilities []float32
}

type engine interface {
	// run fills out with the probabilities of rows whose values are in inputs,
	// one vector for each of the card's columns.
	run(inputs []*column.Vector, rows int, out []float32) error
	close() error
}

// An Option changes how a model is run.
type Option func(*options)

type options struct {
	library string
	runtime bool
}

// Library names ONNX Runtime's shared library, for a model that needs it. If
// the path is empty the system looks for it by its usual names. A process
// keeps the first library that loads.
func Library(path string) Option { return func(o *options) { o.library = path } }

// OnRuntime runs even a tree ensemble on ONNX Runtime, for comparisons.
func OnRuntime() Option { return func(o *options) { o.runtime = true } }

// New returns a scorer for the model.
func New(model *models.Model, opts ...Option) (*Scorer, error) {
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	s := &Scorer{card: &model.Card, inputs: make([]*column.Vector, len(model.Card.Columns))}
	if !o.runtime && Builtin(model) {
		s.engine = newForest(model.Forest, len(model.Card.Classes))
		return s, nil
	}
	var err error
	if s.engine, err = newRuntime(model, o.library); err != nil {
		return nil, err
	}
	return s, nil
}

// Check binds the model to columns by name. It refuses one that is missing or
// defined in another way. Score checks too; call this to fail before any row.
func (s *Scorer) Check(columns []column.Column) error {
	positions, err := s.card.Bind(columns)
	if err == nil {
		s.bound, s.positions = slices.Clone(columns), positions
	}
	return err
}

// Score returns the probabilities of the card's classes, row after row. They
// are valid until the next call.
func (s *Scorer) Score(batch *column.Batch) ([]float32, error) {
	if !s.isBound(batch.Columns) {
		if err := s.Check(batch.Columns); err != nil {
			return nil, err
		}
	}
	for i, at := range s.positions {
		s.inputs[i] = &batch.Vectors[at]
	}
	size := batch.Len * len(s.card.Classes)
	s.probabilities = slices.Grow(s.probabilities[:0], size)[:size]
	return s.probabilities, s.engine.run(s.inputs, batch.Len, s.probabilities)
}

func (s *Scorer) isBound(columns []column.Column) bool {
	if s.positions == nil || len(columns) != len(s.bound) {
		return false
	}
	for _, at := range s.positions {
		a, b := &columns[at], &s.bound[at]
		if a.Name != b.Name || a.Type != b.Type || a.Unit != b.Unit || a.Revision != b.Revision {
			return false
		}
	}
	return true
}

// Close frees what ONNX Runtime holds for the model.
func (s *Scorer) Close() error { return s.engine.close() }

// probabilities turns one row's scores into class probabilities. A single score
// stands for the second of two classes. It overwrites scores.
func probabilities(out []float32, scores []float64, logits bool) {
	switch {
	case len(scores) == 1:
		p := scores[0]
		if logits {
			p = 1 / (1 + math.Exp(-p))
		}
		out[0], out[1] = float32(1-p), float32(p)
	case logits:
		top, sum := slices.Max(scores), 0.0
		for k, v := range scores {
			scores[k] = math.Exp(v - top)
			sum += scores[k]
		}
		for k, v := range scores {
			out[k] = float32(v / sum)
		}
	default:
		for k, v := range scores {
			out[k] = float32(v)
		}
	}
}
