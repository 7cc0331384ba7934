package main

import (
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"weir/datasets"
	"weir/datasets/audit"
	"weir/internal/progress"
	"weir/internal/store"
)

func datasetAuditCommand(g *globals) *cobra.Command {
	var (
		output            string
		overwrite, strict bool
	)
	cmd := &cobra.Command{
		Use:   "audit DIR [HELD-OUT]...",
		Short: "Look for the faults that spoil datasets",
		Long: `Look for duplicates, train/test overlap, columns that separate a class alone,
conflicting labels, attack-like benign rows and attacks that never landed. Print a
summary, and write one HTML page with plots.

DIR is a dataset, a Parquet file or the folder of a split. If validation or test
data follows it, DIR is the training data.`,
		Example: `  weir dataset audit dataset                # writes dataset-audit.html
  weir dataset audit split -o audit.html --strict
  weir dataset audit train.parquet test.parquet --json`,
		Args: cobra.RangeArgs(1, len(datasets.Sides)),
		RunE: func(cmd *cobra.Command, args []string) error {
			sets, err := audit.Open(args...)
			if err != nil {
				return err
			}
			if output == "" {
				output = datasets.Beside(args[0], "-audit.html")
				for n := 2; !overwrite && exists(output); n++ {
					output = datasets.Beside(args[0], fmt.Sprintf("-audit-%d.html", n))
				}
			}
			if err := store.Vacant(store.Anywhere, output, overwrite); err != nil {
				return err
			}
			var done atomic.Int64
			stop := progress.Watch(cmd.ErrOrStderr(), "auditing", func() (int64, int64) { return done.Load(), 2 * rowsOf(sets...) })
			report, err := audit.Run(cmd.Context(), sets, &done)
			if stop(); err != nil {
				return err
			}
			if err := store.WriteFile(store.Anywhere, output, report.Page().Write); err != nil {
				return err
			}
			summary := struct {
				*audit.Report
				Page string `json:"page"`
			}{report, output}
			if err := g.summarize(cmd, summary, report.String()+"\nWrote "+output+"."); err != nil || !strict || len(report.Findings) == 0 {
				return err
			}
			return fmt.Errorf("%s did not pass the audit", args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "HTML `file` to write (default DIR-audit.html, numbered if that exists)")
	flags.BoolVar(&overwrite, "overwrite", false, "replace what is at the output")
	flags.BoolVar(&strict, "strict", false, "fail if anything is found")
	return cmd
}

func exists(location string) bool {
	_, err := store.Anywhere.Stat(location)
	return err == nil
}
