package main

import (
	"cmp"
	"sync/atomic"

	"github.com/spf13/cobra"

	"weir/datasets"
	"weir/datasets/split"
	"weir/internal/progress"
)

func datasetSplitCommand(g *globals) *cobra.Command {
	options := split.DefaultOptions()
	var output string
	cmd := &cobra.Command{
		Use:   "split DIR",
		Short: "Divide a dataset into train, validation and test without leaks",
		Long: `Write three datasets, OUT/train, OUT/validation and OUT/test. Each attack episode,
conversation and run of overlapping windows is on one side only. A class with one
episode is split by time, with a gap. DIR is left as it is.`,
		Example: `  weir dataset split dataset                # writes dataset-split
  weir dataset split dataset -o split --shares 80,0,20 --rebalance 10
  weir train split -o model.onnx && weir evaluate split --model model.onnx`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := datasets.Open(args[0])
			if err != nil {
				return err
			}
			options.Done = new(atomic.Int64)
			stop := progress.Watch(cmd.ErrOrStderr(), "splitting", func() (int64, int64) { return options.Done.Load(), 2 * rowsOf(d) })
			summary, err := split.Run(cmd.Context(), d, cmp.Or(output, datasets.Beside(args[0], "-split")), options)
			if stop(); err != nil {
				return err
			}
			return g.summarize(cmd, summary, summary.String())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "`folder` to write (default DIR-split)")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "replace what is at the output")
	flags.Float64SliceVar(&options.Shares, "shares", options.Shares, "`weights` of train, validation and test")
	flags.Lookup("shares").DefValue = "70,15,15"
	flags.DurationVar(&options.Gap, "gap", 0, "time left out where a class is cut by time (default 10s, less for a short episode's flows)")
	flags.Float64Var(&options.Rebalance, "rebalance", 0, "thin each training class to at most this `ratio` times the rarest")
	flags.Uint64Var(&options.Seed, "seed", options.Seed, "the same seed gives the same result")
	return cmd
}
