package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"weir/internal/inspect"
	"weir/internal/pipeline"
)

func inspectCommand(g *globals) *cobra.Command {
	var input inputFlags
	cmd := &cobra.Command{
		Use:   "inspect IN...",
		Short: "Tell what a capture holds, and what is wrong with it",
		Long: `Tell a capture's span, rates, protocols and top talkers, and what is wrong with
it: damage, disorder, gaps, duplicates, slicing and one-way traffic.`,
		Example: `  weir inspect capture.pcap
  weir inspect captures/ --json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			var report *inspect.Report
			input.Files.Salvage = true // damage is a finding here
			if err := input.read(cmd, args, "inspecting", func(source *pipeline.Source) (err error) {
				report, err = inspect.Run(cmd.Context(), source)
				return err
			}); err != nil {
				return err
			}
			if g.json {
				return g.summarize(cmd, report, "")
			}
			for _, warning := range report.Warnings {
				fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
			}
			return report.Write(cmd.OutOrStdout())
		},
	}
	input.register(cmd)
	_ = cmd.Flags().MarkHidden("salvage")
	return cmd
}
