package main

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"weir/internal/broker"
)

func brokerCommand(g *globals) *cobra.Command {
	var options broker.Options
	cmd := &cobra.Command{
		Use:   "broker",
		Short: "Run a small Kafka broker for trials",
		Long: `Run a one-node Kafka broker until Ctrl-C. It has no authentication and no
replicas: it is for trials and tests, not for production.`,
		Example: `  weir broker &
  weir replay capture.pcap --to kafka://127.0.0.1:9092/packets
  weir detect kafka://127.0.0.1:9092/packets --until-end`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The heap is small and every message passes through it: this halves the broker's CPU time.
			debug.SetGCPercent(400)
			b, err := broker.Start(options)
			if err != nil {
				return err
			}
			err = g.summarize(cmd, map[string]string{"listen": b.Addr()},
				fmt.Sprintf("The broker is ready at %s; Ctrl-C stops it.", b.Location("TOPIC")))
			if err == nil {
				<-cmd.Context().Done()
			}
			return errors.Join(err, b.Close())
		},
	}
	cmd.Flags().StringVar(&options.Listen, "listen", "127.0.0.1:9092", "`address` to listen on; port 0 picks a free one")
	cmd.Flags().StringVar(&options.Dir, "data-dir", "", "`folder` that keeps the topics (default: a temporary one, removed at exit)")
	return cmd
}
