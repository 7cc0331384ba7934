package main

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/spf13/cobra"

	"weir/internal/progress"
	"weir/internal/store"
	"weir/models"
	"weir/train/evaluate"
)

func evaluateCommand(g *globals) *cobra.Command {
	var options evaluate.Options
	var modelPath, page, scores string
	var overwrite bool
	cmd := &cobra.Command{
		Use:   "evaluate DATASET... --model FILE.onnx",
		Short: "Measure a model against labeled datasets",
		Long: `Measure a model against labeled datasets: precision, recall, false positives and
calibration by class, and for windows the attacks caught, false alarms and delay.

Of a folder that "dataset split" wrote, the test side is used.`,
		Example: `  weir evaluate split --model model.onnx -o evaluation.html
  weir evaluate wednesday --model model.onnx --scores scores.csv --json`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if modelPath == "" {
				return errors.New("name the model with --model")
			}
			for _, path := range []string{page, scores} {
				if err := store.Vacant(store.Anywhere, path, overwrite); err != nil {
					return err
				}
			}
			if page != "" && page == scores {
				return errors.New("-o and --scores name the same file")
			}
			model, err := models.Load(modelPath)
			if err != nil {
				return err
			}
			var done, total atomic.Int64
			options.Importances, options.Progress = page != "", func(rows, of int64) { total.Store(of); done.Store(rows) }
			stop := progress.Watch(cmd.ErrOrStderr(), "scoring", func() (int64, int64) { return done.Load(), total.Load() })
			var report *evaluate.Report
			var failure error // the run's own, which is no failure to write
			run := func(w io.Writer) error {
				options.Scores = w
				report, failure = evaluate.Run(cmd.Context(), model, paths, options)
				return failure
			}
			if scores == "" {
				err = run(nil)
			} else if err = store.WriteFile(store.Anywhere, scores, run); failure != nil && !errors.Is(failure, evaluate.ErrScores) {
				err = failure
			}
			stop()
			if err == nil && page != "" {
				err = store.WriteFile(store.Anywhere, page, func(w io.Writer) error { return report.WritePage(w, modelPath) })
			}
			if err != nil {
				return err
			}
			cmd.SetErr(cmd.OutOrStdout()) // the summary is the data
			if page == "" {
				return g.summarize(cmd, report, report.String()+"\n-o FILE.html writes a page of curves and importances")
			}
			return g.summarize(cmd, report, report.String()+"\nwrote "+page)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&modelPath, "model", "", "ONNX `file` of the model")
	flags.StringVarP(&page, "output", "o", "", "HTML `file` to write, with curves and importances")
	flags.StringVar(&scores, "scores", "", "write each row's verdict and probabilities to this CSV `file`")
	flags.BoolVar(&overwrite, "overwrite", false, "replace what is at the output")
	flags.StringVar(&options.Library, "onnxruntime", "", "ONNX Runtime's shared `library`, for a model that is no plain tree ensemble")
	return cmd
}
