package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/infer/sink"
	"weir/internal/kafka"
)

func alertsForwardCommand(g *globals) *cobra.Command {
	var (
		sinks         sinkFlags
		group, sensor string
		untilEnd      bool
	)
	cmd := &cobra.Command{
		Use:   "forward IN... --sink LOCATION",
		Short: "Carry alerts from a topic or from files to sinks",
		Long: `Follow a topic of alerts, and commit each one only once its sink has it. Each sink
reads in a consumer group of its own, so one that is down holds up no other, and
goes on later where it stopped. Files of alerts are sent once, from the top.`,
		Example: `  weir alerts forward kafka://127.0.0.1:9092/alerts --sink splunk+https://splunk.example.net:8088
  weir alerts forward alerts.jsonl --sink '-?format=cef'`,
		Args: someAlerts,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseLoops(args, sinks.locations); err != nil {
				return err
			}
			fromTopic := slices.ContainsFunc(args, kafka.IsLocation)
			grouped := fromTopic && (group != "" || !untilEnd)
			if grouped && len(args) > 1 {
				return errors.New("a topic that is followed must be the only input")
			}
			sinks.Replayable, sinks.DropRepeats = grouped, fromTopic
			if err := sinks.send(cmd, g, "", cmp.Or(sensor, hostName()), func(set *sink.Set) error {
				if !grouped {
					return forwardAll(cmd, args, set)
				}
				at, err := kafka.Parse(args[0])
				if err != nil {
					return err
				}
				return set.Forward(at, group, !untilEnd)
			}); err != nil {
				return err
			}
			var most int64
			for _, stats := range sinks.stats {
				most = max(most, stats.Delivered)
			}
			return sinks.summarize(cmd, g, map[string]int64{"forwarded": most}, fmt.Sprintf("Forwarded %s.", english.Plural(int(most), "alert", "")))
		},
	}
	sinks.registerDelivery(cmd)
	flags := cmd.Flags()
	flags.StringVar(&group, "group", "", "`name` of the consumer group, or with several sinks the start of their groups' names (default: one made from each sink)")
	flags.BoolVar(&untilEnd, "until-end", false, "stop at the topic's newest message; without --group, start at its oldest and commit nothing")
	flags.StringVar(&sensor, "sensor", "", "`name` in this forwarder's own heartbeats (default: the host's)")
	return cmd
}

func forwardAll(cmd *cobra.Command, inputs []string, set *sink.Set) error {
	for _, input := range inputs {
		if err := scanAlerts(cmd, input, func(text []byte) (err error) {
			for _, s := range set.Sinks() {
				err = cmp.Or(err, s.Push(text))
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// refuseLoops finds a sink that is also an input, and would be fed its own alerts without end.
func refuseLoops(inputs, sinks []string) error {
	for _, input := range inputs {
		input = inputName(input)
		from, _ := os.Stat(input)
		for _, location := range sinks {
			location = inputName(location)
			if to, _ := os.Stat(location); os.SameFile(from, to) || kafka.IsLocation(input) && input == location {
				return errors.New("a sink is also the input: choose another")
			}
		}
	}
	return nil
}
