package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/pipeline"
	"weir/internal/progress"
	"weir/models"
)

func detectCommand(g *globals) *cobra.Command {
	var (
		o     pipeline.DetectOptions
		input inputFlags
		model string
		sinks []string
	)
	cmd := &cobra.Command{
		Use:   "detect IN...",
		Short: "Find DDoS attacks in packets, and send alerts",
		Long: `Judge packets with a model, and report each attack as one incident: a start, a few
updates and an end. Without --sink, alerts go to stdout: as a table on a terminal,
and otherwise as JSON lines.`,
		Example: `  weir detect capture.pcap
  weir detect captures/ --model model.onnx | jq .fingerprint.tcpdump
  weir detect kafka://127.0.0.1:9092/packets --sink kafka://127.0.0.1:9092/alerts --sink alerts.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if model != "" {
				if o.Model, err = models.Load(model); err != nil {
					return err
				}
			}
			if o.Workers = g.workers; o.Sensor == "" {
				o.Sensor, _ = os.Hostname()
			}
			if len(sinks) == 0 {
				sinks = []string{"-"}
			}
			stdout, doing := sink.Options{Stdout: cmd.OutOrStdout()}, "detecting"
			if progress.IsTerminal(stdout.Stdout) && !g.json {
				stdout = sink.Options{Stdout: progress.Above(stdout.Stdout), StdoutFormat: alert.Table()}
			}
			var done *pipeline.Detected
			start := time.Now()
			if err := input.read(cmd, args, doing, func(source *pipeline.Source) error {
				set, err := sink.Open(cmd.Context(), sinks, stdout)
				if err != nil {
					return err
				}
				o.Alert = set.Send
				done, err = pipeline.Detect(set.Context(), source, o)
				return cmp.Or(err, set.Close())
			}); err != nil {
				return err
			}
			return g.summarize(cmd, done, describeDetect(done, time.Since(start)))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&model, "model", "", "ONNX `file` of the model (default: the built-in one)")
	flags.StringVar(&o.Library, "onnxruntime", "", "ONNX Runtime's shared `library`, for a model that is no plain tree ensemble")
	flags.StringArrayVar(&sinks, "sink", nil, "`location` that gets the alerts: kafka://HOST:PORT/TOPIC, a file to append to, or - for stdout")
	flags.StringVar(&o.Sensor, "sensor", "", "`name` of this detector in alerts (default: the host's)")
	input.register(cmd)
	return cmd
}

func describeDetect(done *pipeline.Detected, took time.Duration) string {
	return fmt.Sprintf("%v\nJudged %s rows in %.2f s: %s and %s.", done.Account, humanize.Comma(done.Rows), took.Seconds(),
		english.Plural(int(done.Attacks), "attack", ""), english.Plural(int(done.FlashCrowds), "flash crowd", ""))
}
