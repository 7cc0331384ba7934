package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/internal/progress"
	"weir/internal/simulate"
)

func simulateCommand(g *globals) *cobra.Command {
	var (
		options   simulate.Options
		output    string
		overwrite bool
	)
	cmd := &cobra.Command{
		Use:   "simulate -o FILE",
		Short: "Write a capture of seeded, simulated traffic, with its labels",
		Long: `Write a pcap file of simulated traffic and, beside it, its labels as a schedule:
traffic.pcap gets traffic.labels.csv. Nothing is sent on any network.

Vectors: ` + strings.Join(simulate.Vectors(), ", ") + ".",
		Example: `  weir simulate -o traffic.pcap
  weir extract traffic.pcap -o dataset --labels traffic.labels.csv
  weir simulate --scenario hosting --vectors ntp_amplification,slow_exhaustion --tap inbound --seed 7 -o hosting.pcap
  weir simulate --scenario flood --packets 1000000 -o - | weir detect -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case output == "":
				return errors.New("name the capture to write with -o FILE, or -o - for stdout")
			case output == "-" && (g.json || progress.IsTerminal(cmd.OutOrStdout())):
				return errors.New("-o - needs stdout for the capture alone: pipe it, and leave out --json")
			}
			s, err := simulate.New(options)
			if err != nil {
				return err
			}
			summary := simulate.Summary{Capture: output}
			stop := progress.Watch(cmd.ErrOrStderr(), "simulating", s.Progress)
			if output == "-" {
				err = s.WritePcap(cmd.Context(), cmd.OutOrStdout())
			} else {
				summary.Labels = simulate.LabelsPath(output)
				err = s.Save(cmd.Context(), output, overwrite)
			}
			if stop(); err != nil {
				return err
			}
			summary.Totals, summary.Episodes = s.Totals(), s.Episodes()
			return g.summarize(cmd, summary, describeSimulation(summary))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&output, "output", "o", "", "pcap `file` to write, or - for stdout without labels")
	flags.BoolVar(&overwrite, "overwrite", false, "replace what is at the output")
	flags.Uint64Var(&options.Seed, "seed", 1, "the same seed gives the same result")
	flags.StringVar(&options.Scenario, "scenario", "demo", "`name` of a network or a load: "+strings.Join(simulate.Scenarios(), ", "))
	flags.DurationVar(&options.Duration, "duration", 0, "packet time to cover (default 1m, or a load's packets)")
	flags.Int64Var(&options.Packets, "packets", 0, "stop after so many packets")
	flags.StringSliceVar(&options.Vectors, "vectors", nil, "attacks to make in place of the scenario's own, or "+simulate.Peace)
	flags.StringVar(&options.Tap, "tap", "", "`direction` that the capture sees: "+strings.Join(simulate.Taps, ", "))
	flags.IntVar(&options.Snaplen, "snaplen", 0, "`bytes` to keep of each frame (default: its headers)")
	return cmd
}

func describeSimulation(s simulate.Summary) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Wrote %s packets (%s of IP) to %s", humanize.Comma(s.Packets), humanize.Bytes(uint64(s.IPBytes)), s.Capture)
	if s.Labels != "" {
		fmt.Fprintf(&text, ", and their labels to %s", s.Labels)
	}
	text.WriteString(".")
	for _, e := range s.Episodes {
		fmt.Fprintf(&text, "\n  %s  %-24s %-22s %s", e.Start.Format("15:04:05"), e.Label, e.Name(), e.Shape)
	}
	return text.String()
}
