package main

import (
	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func trainCommand(s *bench.Setup) *cobra.Command {
	var o bench.TrainOptions
	cmd := &cobra.Command{
		Use:   "train",
		Short: "Time training beside LightGBM, on a seeded table",
		Example: `  weir-bench train
  weir-bench train --rows 10000000 --columns 80 --alone --runs 1`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return s.Train(cmd.Context(), cmd.OutOrStdout(), o) },
	}
	flags := cmd.Flags()
	flags.IntVar(&o.Rows, "rows", 1_000_000, "of the table")
	flags.IntVar(&o.Columns, "columns", 60, "of the table")
	flags.IntVar(&o.Rounds, "rounds", 100, "trees to grow")
	flags.IntVar(&o.Leaves, "leaves", 31, "of each tree")
	flags.Uint64Var(&o.Seed, "seed", 1, "of the table")
	flags.BoolVar(&o.Alone, "alone", false, "leave out LightGBM")
	return cmd
}
