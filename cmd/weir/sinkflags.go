package main

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/progress"
)

// sinkFlags are those of every command that sends alerts.
type sinkFlags struct{ locations []string }

func (s *sinkFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&s.locations, "sink", nil, "`location` that gets the alerts: kafka://HOST:PORT/TOPIC, a file to append to, or - for stdout")
}

// piped reports whether alerts go to stdout for a program to read.
func (s *sinkFlags) piped(cmd *cobra.Command, g *globals) bool {
	return (len(s.locations) == 0 || slices.Contains(s.locations, "-")) && (g.json || !progress.IsTerminal(cmd.OutOrStdout()))
}

// send opens the sinks, calls use, and waits for them. A service, which runs until it is stopped, has a name.
func (s *sinkFlags) send(cmd *cobra.Command, g *globals, service, sensor string, use func(*sink.Set) error) error {
	locations, stdout := s.locations, sink.Options{Stdout: cmd.OutOrStdout()}
	if len(locations) == 0 {
		locations = []string{"-"}
	}
	if progress.IsTerminal(stdout.Stdout) && !g.json {
		stdout = sink.Options{Stdout: progress.Above(stdout.Stdout), StdoutFormat: alert.Table()}
	}
	set, err := sink.Open(cmd.Context(), locations, stdout)
	if err != nil {
		return err
	}
	err = use(set)
	return cmp.Or(err, set.Close())
}
