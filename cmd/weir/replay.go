package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/capture/topic"
	"weir/internal/pipeline"
	"weir/internal/progress"
)

func replayCommand(g *globals) *cobra.Command {
	var (
		input   inputFlags
		options pipeline.ReplayOptions
	)
	cmd := &cobra.Command{
		Use:   "replay IN... --to LOC",
		Short: "Copy packets to a Kafka topic, a pcap file or stdout",
		Long: `Copy packets in time order, with their own timestamps, to a Kafka topic, a pcap
file or stdout. They are never sent as traffic on a network.

From a pipe to a topic it is a probe: while the broker is away it keeps reading,
buffers what it can, and counts what it has to drop.`,
		Example: `  weir replay capture.pcap --to kafka://127.0.0.1:9092/packets
  weir replay captures/ --speed 1 --to 'kafka://127.0.0.1:9092/packets?partitions=8&retention=6h'
  tcpdump -U -w - | weir replay - --snaplen 96 --to kafka://127.0.0.1:9092/packets
  weir replay kafka://127.0.0.1:9092/packets --until-end --to copy.pcap`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return replay(cmd, g, args, &input, options)
		},
	}
	input.register(cmd)
	registerReplay(cmd, &options)
	cmd.Flags().Float64Var(&options.Speed, "speed", 0, "pace the packets: 1 is real time, 10 is ten times as fast (default: as fast as can be)")
	cmd.Flag("snaplen").Usage = "`bytes` to keep of each frame (default: all, or 128 from an interface, where 0 is all)"
	return cmd
}

func registerReplay(cmd *cobra.Command, options *pipeline.ReplayOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.To, "to", "", "`location` that gets the packets: kafka://HOST:PORT/TOPIC, a pcap file, here or at hdfs://, or - for stdout")
	flags.BoolVar(&options.Overwrite, "overwrite", false, "replace what is at the output")
	flags.StringVar(&options.Probe, "probe", "", "`name` by which a topic's readers know this writer (default: the host's)")
	options.Buffer = topic.DefaultBuffer
	flags.Var((*memorySize)(&options.Buffer), "buffer", "packets from a pipe or an interface to keep while the broker is away")
}

func replay(cmd *cobra.Command, g *globals, args []string, input *inputFlags, options pipeline.ReplayOptions) error {
	switch options.Stdout = cmd.OutOrStdout(); {
	case options.To == "":
		return errors.New("say where the packets go with --to kafka://HOST:PORT/TOPIC, --to FILE or --to -")
	case options.To == "-" && (g.json || progress.IsTerminal(options.Stdout)):
		return errors.New("--to - needs stdout for the capture alone: pipe it, and leave out --json")
	}
	options.Live, options.Snaplen = len(args) == 0 || pipeline.Piped(args), input.Live.Snaplen
	var done pipeline.Replayed
	err := input.read(cmd, args, "replaying", func(source *pipeline.Source) (err error) {
		done, err = pipeline.Replay(cmd.Context(), source, options)
		return err
	})
	if err != nil && done.Dropped == 0 {
		return err
	}
	if err = cmp.Or(err, g.summarize(cmd, done, describeReplay(done))); err != nil || done.Dropped == 0 {
		return err
	}
	return fmt.Errorf("%s packets were dropped while the broker was away; a larger --buffer lasts longer", humanize.Comma(done.Dropped))
}

func describeReplay(r pipeline.Replayed) string {
	text := fmt.Sprintf("Copied %s packets (%s) to %s in %.2f s.", humanize.Comma(r.Packets), humanize.Bytes(uint64(r.Bytes)), r.To, r.Seconds)
	if r.Dropped > 0 {
		text = fmt.Sprintf("Copied %s packets to %s in %.2f s, and dropped %s.", humanize.Comma(r.Packets-r.Dropped), r.To, r.Seconds, humanize.Comma(r.Dropped))
	}
	if r.Interrupted {
		text += " Interrupted before the end of the input."
	}
	return strings.Join(append([]string{text}, r.Warnings...), "\nwarning: ")
}
