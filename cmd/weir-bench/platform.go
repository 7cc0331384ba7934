package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func platformCommand(s *bench.Setup) *cobra.Command {
	var o bench.PlatformOptions
	cmd := &cobra.Command{
		Use:   "platform [EXPERIMENT...]",
		Short: "Measure delay and loss from a probe through real Kafka to HDFS and alerts",
		Long: `Feed a probe with headers and with full packets, and measure when they reach the
broker, a consumer, HDFS and the judge. All runs on this machine, on the servers of
test/services/run. The experiments are ` + strings.Join(bench.Experiments, ", ") + ".",
		Example: `  eval "$(test/services/run up)"
  weir-bench platform together ceilings`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				o.Only = args
			}
			return s.Platform(cmd.Context(), cmd.OutOrStdout(), o)
		},
	}
	cmd.Flags().DurationVar(&o.Length, "length", 10*time.Second, "`time` that each run lasts")
	cmd.Flags().DurationVar(&o.Soak, "soak", 300*time.Second, "`time` that the soak lasts")
	cmd.Flags().StringSliceVar(&o.Packets, "packets", []string{"headers", "full"}, "`kinds` of packet to feed; the soak has the last")
	cmd.Flags().DurationVar(&o.WarmUp, "warm-up", 20*time.Second, "`time` of traffic of each kind before anything is measured")
	cmd.Flags().BoolVar(&o.NoTLS, "no-tls", false, "reach Kafka over plain TCP")
	return cmd
}
