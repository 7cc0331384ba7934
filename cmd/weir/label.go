package main

import (
	"errors"

	"github.com/spf13/cobra"

	"weir/features"
	"weir/internal/pipeline"
	"weir/label"
)

const labelCheckExample = `  weir label check capture.pcap --labels schedule.csv --timezone America/Moncton
  weir label check captures/ --labels fixes.yaml --labels conn.log.labeled --json`

func labelCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "label",
		Short:   "Check labels against packets",
		Example: labelCheckExample,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(labelCheckCommand(g))
	return cmd
}

func labelCheckCommand(g *globals) *cobra.Command {
	var (
		input  inputFlags
		labels labelFlags
	)
	cmd := &cobra.Command{
		Use:   "check IN... --labels FILE",
		Short: "Show what each rule matches, without writing a dataset",
		Long: `Show how many packets each rule matches, which earlier rules take them, and how
many imported rows find their traffic. It fails where extract would.`,
		Example: labelCheckExample,
		RunE: func(cmd *cobra.Command, args []string) error {
			rules, err := labels.load()
			if err != nil {
				return err
			}
			if rules == nil {
				return errors.New("say which labels to check with --labels FILE")
			}
			var checked struct {
				pipeline.Account
				Labels *label.Report `json:"labels"`
			}
			job := pipeline.Job{Config: features.Config{Settings: features.DefaultSettings()}, Workers: g.workers, Tagger: rules.Tagger}
			if err := input.read(cmd, args, "checking", func(source *pipeline.Source) (err error) {
				checked.Account, err = pipeline.Run(cmd.Context(), source, job)
				return err
			}); err != nil {
				return err
			}
			var refusal error
			checked.Labels, refusal = rules.Review()
			if refusal == nil {
				checked.Warnings = append(checked.Warnings, checked.Labels.Warnings...)
			}
			if !g.json {
				err = checked.Labels.WriteTable(cmd.OutOrStdout())
			}
			return errors.Join(err, g.summarize(cmd, checked, checked.String()), refusal)
		},
	}
	labels.register(cmd)
	input.register(cmd)
	return cmd
}
