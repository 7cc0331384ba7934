package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/internal/pipeline"
)

func calibrateCommand(g *globals) *cobra.Command {
	var (
		o     pipeline.CalibrateOptions
		input inputFlags
		judge judgeFlags
	)
	cmd := &cobra.Command{
		Use:   "calibrate IN...",
		Short: "Learn each target's usual traffic from peacetime",
		Long: `Learn baselines from peacetime traffic, so that detect starts with a history. If
the input holds an attack, say so and write nothing.`,
		Example: `  weir calibrate peacetime/ -o weir.baselines
  weir detect capture.pcap --baselines weir.baselines`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Workers = g.workers; o.Baselines == "" {
				return errors.New("say where the baselines go with -o FILE")
			}
			if err := judge.load(&o.DetectOptions); err != nil {
				return err
			}
			var done *pipeline.Calibrated
			if err := input.read(cmd, args, "calibrating", func(source *pipeline.Source) (err error) {
				done, err = pipeline.Calibrate(cmd.Context(), source, o)
				return err
			}); err != nil {
				return err
			}
			return g.summarize(cmd, done, fmt.Sprintf("%v\nLearned %s from %v of traffic. Use them with: weir detect --baselines %s", done.Account,
				english.Plural(done.Targets, "baseline", ""), time.Duration(done.Seconds*float64(time.Second)).Round(time.Second), done.Baselines))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Baselines, "baselines", "o", "weir.baselines", "`file` to write")
	flags.BoolVar(&o.Overwrite, "overwrite", false, "replace what is at the output")
	flags.BoolVar(&o.Force, "force", false, "learn from the input even if it holds attacks")
	judge.register(cmd, &o.DetectOptions)
	input.register(cmd)
	return cmd
}
