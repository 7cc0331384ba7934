package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/pipeline"
)

// extractStage does one part of a batch job, such as deploy/spark's.
func extractStage(cmd *cobra.Command, g *globals, stage string, args []string, input *inputFlags, o pipeline.ExtractOptions) error {
	in, err := input.parse()
	if err != nil {
		return err
	}
	if len(args) != 1 {
		return errors.New("--stage needs one archive as its input")
	}
	job, start := pipeline.Batch{Archive: args[0], Input: in, Options: o}, time.Now()
	switch share, err := strconv.Atoi(stage); {
	case stage == "plan":
		shares, err := job.Plan()
		if err != nil {
			return err
		}
		return g.summarize(cmd, map[string]int{"shares": shares}, fmt.Sprintf("Run --stage 0 to %d, side by side, and then --stage judge.", shares-1))
	case stage == "judge":
		done, err := job.Judge(cmd.Context())
		if err != nil {
			return err
		}
		return g.summarize(cmd, done, describeExtract(done, time.Since(start)))
	case err == nil:
		account, err := job.Meter(cmd.Context(), share)
		if err != nil {
			return err
		}
		return g.summarize(cmd, account, account.String())
	}
	return fmt.Errorf("--stage: %q is neither plan, judge nor the number of a share", stage)
}
