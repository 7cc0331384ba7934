package main

import (
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/progress"
	"weir/internal/store"
	"weir/models"
	"weir/train"
)

func trainCommand(g *globals) *cobra.Command {
	options := train.DefaultOptions()
	var out modelOutput
	var weights []string
	cmd := &cobra.Command{
		Use:   "train DATASET... -o FILE.onnx",
		Short: "Fit boosted trees to labeled datasets",
		Long: `Fit gradient-boosted trees to labeled datasets, and write them as an ONNX file.

A dataset is what extract or "dataset split" wrote, or Parquet files that another
program made from one. Whole attack episodes are held out to decide when to stop
and to set the threshold.`,
		Example: `  weir train dataset -o model.onnx
  weir train monday tuesday -o flows.onnx --view flows --binary
  weir train attacks --benign peacetime -o model.onnx
  weir train split -o model.onnx --max-fpr 0.0001 --class-weight slowloris=3`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if err := out.check(); err != nil {
				return err
			}
			options.Workers, options.Progress, options.ClassWeights = g.workers, &train.Progress{}, map[string]float64{}
			for _, pair := range weights {
				class, text, _ := strings.Cut(pair, "=")
				w, err := strconv.ParseFloat(text, 64)
				if err != nil {
					return fmt.Errorf("--class-weight: %q is not a class and a factor, such as syn=3", pair)
				}
				options.ClassWeights[class] = w
			}
			// The heap is a few large arrays: cheap to scan, and costly to double.
			debug.SetGCPercent(15)
			stop := progress.Watch(cmd.ErrOrStderr(), "training", options.Progress.Poll)
			model, summary, err := train.Run(cmd.Context(), paths, options)
			stop()
			if err != nil {
				return err
			}
			if err := out.write(model); err != nil {
				return err
			}
			return g.summarize(cmd, summary, fmt.Sprintf("%s: %v", out.path, summary))
		},
	}
	out.register(cmd)
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.View), "view", string(options.View), "`rows` to learn from: flows or windows")
	flags.StringSliceVar(&options.Features, "features", nil, "`columns` that the model reads (default: all features)")
	flags.StringSliceVar(&options.Exclude, "exclude", nil, "`columns` that the model must not read")
	flags.BoolVar(&options.Binary, "binary", false, "learn only benign against attack")
	flags.BoolVar(&options.Balance, "balance", options.Balance, "give each class the same total weight")
	flags.StringSliceVar(&weights, "class-weight", nil, "multiply classes' weights, as `class=factor`")
	flags.StringSliceVar(&options.Benign, "benign", nil, "more `datasets`, of ordinary traffic, which need no labels")
	flags.StringSliceVar(&options.Validation, "validation", nil, "`datasets` to stop and set the threshold by, in place of --holdout")
	flags.Float64Var(&options.Holdout, "holdout", options.Holdout, "`share` of the rows to hold out; 0 runs all rounds")
	flags.Float64Var(&options.MaxFPR, "max-fpr", 0, "raise the threshold until at most this `share` of held-out peaceful rows reach it")
	flags.IntVar(&options.Rounds, "rounds", options.Rounds, "most rounds; each adds a tree, or with over two classes one for each")
	flags.IntVar(&options.Patience, "patience", options.Patience, "stop after so many `rounds` without progress; 0 never stops early")
	flags.Float64Var(&options.LearningRate, "learning-rate", options.LearningRate, "weight of each tree")
	flags.IntVar(&options.Leaves, "leaves", options.Leaves, "most leaves of a tree")
	flags.IntVar(&options.Depth, "depth", options.Depth, "greatest depth of a tree")
	flags.IntVar(&options.MinLeafRows, "min-leaf-rows", options.MinLeafRows, "fewest `rows` in a leaf; lowered for a smaller class")
	flags.Float64Var(&options.L2, "l2", options.L2, "penalty on large leaf values")
	flags.Float64Var(&options.ColumnShare, "column-share", options.ColumnShare, "`share` of the columns that each tree may use")
	flags.Uint64Var(&options.Seed, "seed", options.Seed, "the same seed gives the same result")
	return cmd
}

// A modelOutput is the flags of a command that writes a model.
type modelOutput struct {
	path      string
	overwrite bool
}

func (o *modelOutput) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&o.path, "output", "o", "", "ONNX `file` to write")
	cmd.Flags().BoolVar(&o.overwrite, "overwrite", false, "replace what is at the output")
}

func (o *modelOutput) check() error {
	if o.path == "" {
		return errors.New("name the model's file with -o, such as -o model.onnx")
	}
	return store.Vacant(store.Anywhere, o.path, o.overwrite)
}

func (o *modelOutput) write(model *models.Model) error {
	return store.WriteFile(store.Anywhere, o.path, func(w io.Writer) error {
		_, err := w.Write(model.Bytes)
		return err
	})
}
