package main

import (
	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func decodeCommand(s *bench.Setup) *cobra.Command {
	return &cobra.Command{
		Use:   "decode [FILE]",
		Short: "Time reading and decoding beside Scapy, pypacker and dpkt",
		Long: `Time reading a pcap file of Ethernet frames and decoding each packet down to its
ports, on one thread. Without a file, the simulator's mixed load is used.`,
		Example: "  weir-bench decode --python venv/bin/python",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return s.Decode(cmd.Context(), cmd.OutOrStdout(), args)
		},
	}
}
