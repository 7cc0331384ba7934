package main

import (
	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func packetsCommand(s *bench.Setup) *cobra.Command {
	var o bench.PacketsOptions
	cmd := &cobra.Command{
		Use:   "packets [FILE...]",
		Short: "Time index and packets beside tcpdump",
		Long: `Time the indexing of captures and the search for single connections beside tcpdump, and
check that both find the same packets. Without files it takes the simulator's mixed, bulk
and flood loads. Each capture's first tenth is timed too, and the cache is warm.`,
		Example: `  weir-bench packets
  weir-bench packets --loads mixed --scale 10
  weir-bench packets capture.pcap`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Files = args
			return s.Packets(cmd.Context(), cmd.OutOrStdout(), o)
		},
	}
	registerLoads(cmd, &o.Loads, &o.Scale, &o.Seed)
	return cmd
}
