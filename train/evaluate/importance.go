package evaluate

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
)

const sampleRows = 2000 // of attacks, and of other rows

// A sample keeps a fair draw of attacks and of other rows, to measure on.
type sample struct {
	random *rand.Rand
	seen   [2]int
	rows   [2][][]float32
}

// offer takes a row of a batch that starts with the model's columns.
func (s *sample) offer(b *column.Batch, row, columns int, attack bool) {
	kind := index(attack)
	s.seen[kind]++
	at := s.random.IntN(s.seen[kind])
	if len(s.rows[kind]) < sampleRows {
		at, s.rows[kind] = len(s.rows[kind]), append(s.rows[kind], make([]float32, columns))
	}
	if at < sampleRows {
		for c := range columns {
			s.rows[kind][at][c] = b.Vectors[c].Number(row)
		}
	}
}

// importances returns how much the attack score's log loss grows when each
// column is shuffled. Unlike gain, that works for any graph.
func (s *sample) importances(ctx context.Context, scorer *score.Scorer, card *models.Card) (map[string]float64, error) {
	b := column.NewBatch(slices.Clone(card.Columns))
	for _, row := range slices.Concat(s.rows[0], s.rows[1]) {
		for c, v := range row {
			b.Columns[c].Type, b.Vectors[c].Floats = column.Float32, append(b.Vectors[c].Floats, v)
		}
		b.Len++
	}
	loss := func() (total float64, err error) {
		probabilities, err := scorer.Score(b)
		if err != nil {
			return 0, err
		}
		for i := range b.Len {
			p := float64(card.Verdict(probabilities[i*len(card.Classes):][:len(card.Classes)]).Score)
			if i < len(s.rows[0]) {
				p = 1 - p
			}
			total -= math.Log(max(p, 1e-6))
		}
		return total / float64(b.Len), ctx.Err()
	}
	base, err := loss()
	growth := map[string]float64{}
	for c := 0; c < len(b.Columns) && err == nil; c++ {
		v := &b.Vectors[c]
		kept := slices.Clone(v.Floats)
		s.random.Shuffle(b.Len, func(i, j int) { v.Floats[i], v.Floats[j] = v.Floats[j], v.Floats[i] })
		var shuffled float64
		shuffled, err = loss()
		growth[b.Columns[c].Name], v.Floats = max(0, shuffled-base), kept
	}
	return growth, err
}
