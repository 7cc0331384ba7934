package main

import (
	"time"

	"github.com/spf13/cobra"

	"weir/internal/bench"
	"weir/internal/livebench"
)

func liveCommand(s *bench.Setup) *cobra.Command {
	var o livebench.Options
	cmd := &cobra.Command{
		Use:   "live",
		Short: "Measure capture and mitigation on each back end, beside FastNetMon and tcpdump",
		Long: `Measure live capture and mitigation, as root, in network namespaces with no way out.
Phases put real clients, floods, a gateway and nginx together. Loads give each sensor's
cost alone, and the ceiling its loss at 500,000 packets a second and at two cores' most.
There are three repeats unless --runs is given, of about 8 minutes each.`,
		Example: `  sudo weir-bench live -o live-results
  sudo weir-bench live --parts phases --only syn_flood --runs 1 --peers=
  sudo weir-bench live --parts loads --loads capture.pcap`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if o.Repeats = s.Runs; !cmd.Flags().Changed("runs") {
				o.Repeats = 3 // one for each variant
			}
			return livebench.Run(cmd.Context(), s, o, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Out, "output", "o", ".", "`directory` of report.txt and results.json")
	flags.StringSliceVar(&o.Parts, "parts", []string{livebench.Phases, livebench.Loads, livebench.Ceiling}, "`names` of the parts to run")
	flags.StringSliceVar(&o.Backends, "backends", []string{"afpacket", "pcap", "xdp"}, "`names` of the back ends")
	flags.StringSliceVar(&o.Peers, "peers", []string{"fastnetmon", "tcpdump"}, "`names` of the peers")
	flags.StringSliceVar(&o.Only, "only", nil, "run only the phases with one of these `words` in their names")
	flags.StringSliceVar(&o.Loads, "loads", []string{"mixed", "flood"}, "`names` of the simulator's loads, or captures to send")
	flags.IntVar(&o.Variant, "variant", 1, "`number` of the phases' variant in the first repeat")
	flags.DurationVar(&o.Phase, "phase", 5*time.Second, "`time` of each phase")
	flags.DurationVar(&o.Load, "load-time", 7*time.Second, "`time` of each load")
	flags.Float64Var(&o.AttackRate, "attack-rate", 50_000, "`packets` a second of the phases' floods")
	flags.Float64Var(&o.LoadRate, "load-rate", 130_000, "`packets` a second of the loads")
	return cmd
}
