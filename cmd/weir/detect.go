package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/capture"
	"weir/features"
	"weir/features/column"
	"weir/infer/evidence"
	"weir/infer/sink"
	"weir/internal/pipeline"
	"weir/models"
)

// judgeFlags are those of every command that judges packets.
type judgeFlags struct{ model, groups string }

func (j *judgeFlags) register(cmd *cobra.Command, o *pipeline.DetectOptions) {
	flags := cmd.Flags()
	flags.StringVar(&j.model, "model", "", "ONNX `file` of the model (default: the built-in one)")
	flags.StringVar(&o.Library, "onnxruntime", "", "ONNX Runtime's shared `library`, for a model that is no plain tree ensemble")
	flags.StringVar(&j.groups, "groups", "", "YAML `file` of named prefixes with a sensitivity or a minimum rate, or to ignore")
}

func (j *judgeFlags) load(o *pipeline.DetectOptions) (err error) {
	if j.model != "" {
		o.Model, err = models.Load(j.model)
	}
	if j.groups != "" && err == nil {
		err = o.Site.LoadGroups(j.groups)
	}
	return err
}

func detectCommand(g *globals) *cobra.Command {
	var (
		o        pipeline.DetectOptions
		input    inputFlags
		judge    judgeFlags
		settings features.Settings
		sinks    sinkFlags
		keep     evidence.Options
		protect  []string
		group    groupFlags
		act      mitigateFlags
	)
	cmd := &cobra.Command{
		Use:   "detect IN...",
		Short: "Find DDoS attacks in packets, and send alerts",
		Long: `Judge packets with a model, and report each attack as one incident: a start, a few
updates and an end. Without --sink, alerts go to stdout: as a table on a terminal,
and otherwise as JSON lines. A model of flows brings its own timeouts.`,
		Example: `  weir detect capture.pcap
  weir detect captures/ --model model.onnx | jq -r .fingerprint.tcpdump
  weir detect capture.pcap --protect 192.0.2.0/24 --groups groups.yaml --baselines weir.baselines
  weir detect -i eth0 --protect 192.0.2.0/24 --mitigate nftables --allow 198.51.100.7
  weir detect kafka://127.0.0.1:9092/packets --sink kafka://127.0.0.1:9092/alerts --sink alerts.jsonl
  weir detect kafka://127.0.0.1:9092/packets --group detect --state /var/lib/weir --sink alerts.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := judge.load(&o); err != nil {
				return err
			}
			if err := o.Site.Protect(protect...); err != nil {
				return fmt.Errorf("--protect: %w", err)
			}
			if err := act.check(args, &input, &o); err != nil {
				return err
			}
			o.Settings = settings.Pinned(column.Flows)
			maps.DeleteFunc(o.Settings, func(name, _ string) bool { return !cmd.Flags().Changed(name) })
			if member, err := group.options(args, &input); err != nil {
				return err
			} else if member != nil {
				var served *pipeline.Served
				o.Sensor = cmp.Or(o.Sensor, member.Name) // whichever member judges
				if err := sinks.send(cmd, g, member.Name, o.Sensor, func(set *sink.Set) (err error) {
					o.Alert = set.Send
					return act.guard(&o, keep, args, nil, func(capture.Source) error {
						served, err = pipeline.ServeDetect(set.Context(), *member, o, set.Sync)
						return err
					})
				}); err != nil {
					return err
				}
				return sinks.summarize(cmd, g, served, fmt.Sprintf("%v\nSent %s.", served.Account, english.Plural(int(served.Alerts), "alert", "")))
			}
			if o.Workers = g.workers; o.Sensor == "" {
				o.Sensor, _ = os.Hostname() // a nameless sensor still detects
			}
			doing := "detecting"
			if sinks.piped(cmd, g) {
				doing = "" // what reads the alerts may write to the terminal, in the bar's place
			}
			var done *pipeline.Detected
			start := time.Now()
			if err := input.read(cmd, args, doing, func(source *pipeline.Source) error {
				return sinks.send(cmd, g, "", o.Sensor, func(set *sink.Set) (err error) {
					o.Alert = set.Send
					return act.guard(&o, keep, args, source, func(source capture.Source) error {
						done, err = pipeline.Detect(set.Context(), source, o)
						return err
					})
				})
			}); err != nil {
				return err
			}
			return sinks.summarize(cmd, g, done, describeDetect(done, time.Since(start)))
		},
	}
	flags := cmd.Flags()
	sinks.register(cmd)
	group.register(cmd)
	act.register(cmd)
	registerEvidence(cmd, &keep)
	flags.StringArrayVar(&protect, "protect", nil, "your own `prefixes`, or a file of them; alerts then carry a direction")
	flags.StringVar(&o.Baselines, "baselines", "", "`file` of baselines, which is read if it exists and kept up to date")
	flags.StringVar(&o.Sensor, "sensor", "", "`name` of this detector in alerts (default: the group's, or else the host's)")
	judge.register(cmd, &o)
	registerSettings(cmd, &settings, &o.Memory)
	input.register(cmd)
	return cmd
}

func describeDetect(done *pipeline.Detected, took time.Duration) string {
	return fmt.Sprintf("%v\nJudged %s %s in %.2f s: %s and %s.", done.Account, humanize.Comma(done.Rows), done.View, took.Seconds(),
		english.Plural(int(done.Attacks), "attack", ""), english.Plural(int(done.FlashCrowds), "flash crowd", ""))
}
