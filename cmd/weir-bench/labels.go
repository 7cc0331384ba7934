package main

import (
	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func labelsCommand(s *bench.Setup) *cobra.Command {
	var o bench.LabelsOptions
	cmd := &cobra.Command{
		Use:   "labels [FILE]",
		Short: "Time extract with many labels beside extract with none",
		Long: `Time extract with schedules and CIC flow files that label the input's own flows.
A CIC file takes 620 bytes of disk a row.`,
		Example: `  weir-bench labels
  weir-bench labels --load flood --rules 0 --rows 20000000 --runs 1`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.File = args[0]
			}
			return s.Labels(cmd.Context(), cmd.OutOrStdout(), o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Load, "load", "mixed", "`name` of the simulated load")
	flags.Float64Var(&o.Scale, "scale", 1, "size of the simulated load")
	flags.IntVar(&o.Rules, "rules", 10_000, "labels in each of the three small files")
	flags.IntVar(&o.Rows, "rows", 0, "labels in one more CIC file")
	return cmd
}
