package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/sink"
)

// alertsProbeCommand is "alerts test", in a file that Go does not take for a test.
func alertsProbeCommand(g *globals) *cobra.Command {
	var (
		sinks  sinkFlags
		sensor string
	)
	cmd := &cobra.Command{
		Use:   "test --sink LOCATION",
		Short: "Send each sink a sample alert, and explain a failure",
		Long: `Send one alert that is marked as a test, with severity info and the target
192.0.2.1, which is reserved for documentation. It is tried once.`,
		Example: `  weir alerts test --sink 'syslog+tls://siem.example.net:6514?ca=ca.pem'
  weir alerts test --sink '-?format=ocsf'`,
		Args: cobra.ArbitraryArgs, // sinks as well
		RunE: func(cmd *cobra.Command, args []string) error {
			if sinks.locations = append(sinks.locations, args...); len(sinks.locations) == 0 {
				return errors.New("name a sink with --sink: " + sink.Kinds)
			}
			sample := alert.Sample(cmp.Or(sensor, hostName()))
			var tried []*sink.Sink
			sinks.Replayable, sinks.Disposable = true, true
			err := sinks.send(cmd, g, "", sample.Sensor, func(set *sink.Set) error {
				tried = set.Sinks()
				return set.Send(sample)
			})
			if tried == nil || cmd.Context().Err() != nil {
				return cmp.Or(cmd.Context().Err(), err)
			}
			var failures []error
			lines := []string{fmt.Sprintf("The test alert has the event_id %s.", sample.EventID)}
			for i, s := range tried {
				switch {
				case sinks.stats[i].Delivered == 0:
					failures = append(failures, fmt.Errorf("%s: %w", s.Name, cmp.Or(s.Err(), err, sinks.undelivered)))
					sinks.stats[i].Error = fmt.Sprint(s.Err())
				case strings.HasPrefix(s.Name, "syslog"):
					lines = append(lines, s.Name+": sent. Syslog confirms nothing, so look for it on the server.")
				default:
					lines = append(lines, s.Name+": delivered.")
				}
			}
			result := map[string]any{"sample": sample.EventID, "sinks": sinks.stats}
			if len(failures) == len(tried) && !g.json {
				return errors.Join(failures...)
			}
			return errors.Join(append(failures, g.summarize(cmd, result, strings.Join(lines, "\n")))...)
		},
	}
	sinks.registerLocations(cmd)
	cmd.Flags().StringVar(&sensor, "sensor", "", "`name` of the sensor in the alert (default: the host's)")
	return cmd
}
