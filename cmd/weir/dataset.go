package main

import (
	"github.com/spf13/cobra"

	"weir/datasets"
)

func datasetCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dataset",
		Short: "Split and audit datasets",
		Example: `  weir dataset audit dataset
  weir dataset split dataset -o split`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(datasetAuditCommand(g), datasetSplitCommand(g))
	return cmd
}

// rowsOf counts the rows of all views, for a progress bar.
func rowsOf(sets ...*datasets.Dataset) (rows int64) {
	for _, d := range sets {
		for _, view := range d.Views() {
			rows += d.Rows(view)
		}
	}
	return rows
}
