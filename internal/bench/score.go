package bench

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"text/tabwriter"
	"time"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
	"weir/train"
)

const scoredRows = 20_000

// Score prints the rates of the built-in evaluator and of ONNX Runtime, on one
// thread, for forests of 100 trees that it first trains.
func (s *Setup) Score(ctx context.Context, w io.Writer, library string) error {
	return s.Scratch(func(dir string) error {
		table, dataset := newProblem(60, 1), filepath.Join(dir, "training")
		if err := table.write(dataset, 100_000); err != nil {
			return err
		}
		t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(t, "trees\trows a batch\tweir rows/s\tONNX Runtime rows/s\tweir's speed over it")
		for _, shape := range []struct {
			name          string
			depth, leaves int
		}{{"depth 6", 6, 64}, {"31 leaves, any depth", 64, 31}, {"255 leaves, any depth", 64, 255}} {
			o := train.DefaultOptions()
			o.Rounds, o.Holdout, o.Depth, o.Leaves = 100, 0, shape.depth, shape.leaves
			model, _, err := train.Run(ctx, []string{dataset}, o)
			if err != nil {
				return err
			}
			for _, size := range []int{1, 16, 2000} {
				var batches []*column.Batch
				for range scoredRows / size {
					table.batch = column.NewBatch(table.batch.Columns)
					batches = append(batches, table.next(size))
				}
				ours, err := s.scoreRate(model, batches)
				if err != nil {
					return err
				}
				theirs, err := s.scoreRate(model, batches, score.OnRuntime(), score.Library(library))
				if err != nil {
					return err
				}
				fmt.Fprintf(t, "%s\t%d\t%.0f\t%.0f\t%.1fx\n", shape.name, size, ours, theirs, ours/theirs)
			}
		}
		return t.Flush()
	})
}

func (s *Setup) scoreRate(model *models.Model, batches []*column.Batch, options ...score.Option) (float64, error) {
	scorer, err := score.New(model, options...)
	if err != nil {
		return 0, err
	}
	defer scorer.Close()
	var times []time.Duration
	for range s.Runs {
		start := time.Now()
		for _, b := range batches {
			if _, err := scorer.Score(b); err != nil {
				return 0, err
			}
		}
		times = append(times, time.Since(start))
	}
	return scoredRows / Median(times).Seconds(), nil
}
