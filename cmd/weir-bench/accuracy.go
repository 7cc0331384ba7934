package main

import (
	"runtime"
	"sync/atomic"

	"github.com/spf13/cobra"

	"weir/internal/accuracy"
	"weir/internal/bench"
	"weir/internal/progress"
	"weir/models"
)

func accuracyCommand(*bench.Setup) *cobra.Command {
	var (
		modelPath, captures, recordings string
		networks                        int
		seed                            uint64
	)
	cmd := &cobra.Command{
		Use:     "accuracy",
		Short:   "Measure a detector's verdicts beside those of a fixed packet rate",
		Example: "  weir-bench accuracy --networks 300\n  weir-bench accuracy --networks 0 --captures DIR",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			model, err := models.Default()
			if modelPath != "" {
				model, err = models.Load(modelPath)
			}
			if err != nil {
				return err
			}
			cases, err := accuracy.AllCases(ctx, captures, recordings)
			if err != nil {
				return err
			}
			if err := accuracy.ReportCases(ctx, out, model, cases); err != nil || networks <= 0 {
				return err
			}
			var done atomic.Int64
			stop := progress.Watch(cmd.ErrOrStderr(), "networks", func() (int64, int64) { return done.Load(), int64(networks) })
			weir, fixed, err := accuracy.Simulated(ctx, model, seed, networks, runtime.GOMAXPROCS(0), func() { done.Add(1) })
			if stop(); err != nil {
				return err
			}
			return accuracy.ReportTallies(out, weir, fixed)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&modelPath, "model", "", "ONNX `file` of a model of the windows view (default: the built-in one)")
	flags.StringVar(&captures, "captures", "", "`folder` of public captures, with their MANIFEST.tsv")
	flags.StringVar(&recordings, "recordings", "", "`folder` that test/record-tools.sh wrote")
	flags.IntVar(&networks, "networks", 3000, "simulated networks of a minute each")
	flags.Uint64Var(&seed, "seed", accuracy.UnseenSeeds, "that of the first network")
	return cmd
}
