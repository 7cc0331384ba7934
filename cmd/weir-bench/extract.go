package main

import (
	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func extractCommand(s *bench.Setup) *cobra.Command {
	var o bench.ExtractOptions
	cmd := &cobra.Command{
		Use:   "extract [FILE...]",
		Short: "Time extract and detect beside nfpcapd, softflowd and Argus",
		Long: `Time extract and detect beside the C flow meters, on pcap files or, without any,
on the simulator's mixed, bulk and flood loads. Programs take turns, on a warm cache.`,
		Example: `  weir-bench extract
  weir-bench extract --loads mixed --scale 0.1
  weir-bench extract --variants capture.pcap`,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Files = args
			return s.Extract(cmd.Context(), cmd.OutOrStdout(), o)
		},
	}
	flags := cmd.Flags()
	registerLoads(cmd, &o.Loads, &o.Scale, &o.Seed)
	flags.StringSliceVar(&o.Peers, "peers", []string{"nfpcapd", "softflowd", "argus"}, "`names` of the peers; there is also nfstream")
	flags.BoolVar(&o.Variants, "variants", false, "also time all columns, CSV, pcapng and compressed input; needs editcap, gzip, zstd and xz")
	return cmd
}

func registerLoads(cmd *cobra.Command, loads *[]string, scale *float64, seed *uint64) {
	flags := cmd.Flags()
	flags.StringSliceVar(loads, "loads", []string{"mixed", "bulk", "flood"}, "`names` of the simulated loads")
	flags.Float64Var(scale, "scale", 1, "size of the simulated loads; at 1 they have 10, 2 and 5 million packets")
	flags.Uint64Var(seed, "seed", 1, "of the simulated loads")
}
