package bench

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"strconv"
	"text/tabwriter"
	"time"

	"weir/models"
	"weir/train/evaluate"
)

//go:embed train_peer.py
var lightGBM string

// TrainOptions size the problem and the trees.
type TrainOptions struct {
	Rows, Columns, Rounds, Leaves int
	Seed                          uint64
	Alone                         bool // without LightGBM
}

const testRows = 200_000

// Train prints what `weir train` and LightGBM take on the same Parquet files,
// with equal threads and settings, and their AUC on other rows.
func (s *Setup) Train(ctx context.Context, w io.Writer, o TrainOptions) error {
	weir, err := s.weir()
	if err != nil {
		return err
	}
	if o.Rows < 1 || o.Columns < 1 {
		return fmt.Errorf("%d rows of %d columns are no table", o.Rows, o.Columns)
	}
	return s.Scratch(func(dir string) error {
		training, test, file := filepath.Join(dir, "training"), filepath.Join(dir, "test"), filepath.Join(dir, "model.onnx")
		table, threads := newProblem(o.Columns, o.Seed), runtime.GOMAXPROCS(0)
		if err := table.write(training, o.Rows); err != nil {
			return err
		}
		if err := table.write(test, testRows); err != nil {
			return err
		}
		// Both take 255 bins, a learning rate of 0.1 and 20 rows a leaf by default.
		settings := fmt.Sprintf(`{"objective": "binary", "num_iterations": %d, "num_leaves": %d, "lambda_l2": 1, "num_threads": %d, "verbose": -1}`,
			o.Rounds, o.Leaves, threads)
		var ours, theirs usage
		var walls []time.Duration
		var fits []float64
		var peer struct{ Fit, AUC float64 }
		for range s.Runs {
			ours, err = run(ctx, nil, weir, "train", training, "-o", file, "--overwrite", "--workers", strconv.Itoa(threads),
				"--rounds", strconv.Itoa(o.Rounds), "--leaves", strconv.Itoa(o.Leaves), "--depth=64", "--l2=1", "--column-share=1", "--balance=false", "--holdout=0")
			if err != nil {
				return err
			}
			if walls = append(walls, ours.wall); o.Alone {
				continue
			}
			var out bytes.Buffer
			if theirs, err = run(ctx, &out, s.Python, "-c", lightGBM, training, test, settings); err != nil {
				return err
			}
			if err := json.Unmarshal(out.Bytes(), &peer); err != nil {
				return err
			}
			fits = append(fits, peer.Fit)
		}
		model, err := models.Load(file)
		if err != nil {
			return err
		}
		report, err := evaluate.Run(ctx, model, []string{test}, evaluate.Options{})
		if err != nil {
			return err
		}
		t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintf(t, "%d rows, %d columns, %d trees of %d leaves, %d threads\n", o.Rows, o.Columns, o.Rounds, o.Leaves, threads)
		fmt.Fprintln(t, "program\tseconds\tpeak MB\tAUC\tweir's speed over it")
		fmt.Fprintf(t, "weir train, from start to exit\t%.2f\t%d\t%.4f\t\n", Median(walls).Seconds(), ours.peak/1e6, *report.Attack.AUC)
		if !o.Alone {
			fmt.Fprintf(t, "LightGBM, rows already in memory\t%.2f\t%d\t%.4f\t%.2fx\n", Median(fits), theirs.peak/1e6, peer.AUC, Median(fits)/Median(walls).Seconds())
		}
		return t.Flush()
	})
}
