package main

import (
	"errors"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/kafka"
	"weir/internal/pipeline"
)

func captureCommand(g *globals) *cobra.Command {
	var (
		input inputFlags
		o     pipeline.ReplayOptions
	)
	cmd := &cobra.Command{
		Use:   "capture -i IFACE --to LOC",
		Short: "Capture interfaces to a Kafka topic, an archive, a pcap file or stdout",
		Long: `Capture until Ctrl-C or SIGTERM. Traffic passes untouched, and the capture's own
traffic to Kafka or HDFS is left out. While a broker is away, packets are buffered.
A name such as x.pcap is one file, which appears when the capture ends. Any other path
is an archive, which a crash does not lose; weir archive -i can also limit its size.`,
		Example: `  weir capture -i eth0 --to kafka://127.0.0.1:9092/packets
  weir capture -i eth0 -i eth1 --snaplen 0 --to /var/lib/weir/packets
  weir capture -i eth0 --backend xdp --to sample.pcap`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !namesArchive(o.To) {
				return replay(cmd, g, args, &input, o)
			}
			var done pipeline.Replayed
			if err := input.read(cmd, args, "capturing", func(source *pipeline.Source) (err error) {
				done, err = pipeline.Archive(cmd.Context(), source, pipeline.ArchiveOptions{To: o.To, Probe: o.Probe})
				return err
			}); err != nil {
				return err
			}
			return g.summarize(cmd, done, describeReplay(done))
		},
	}
	input.register(cmd)
	registerReplay(cmd, &o)
	cmd.Flag("to").Usage = "`location` that gets the packets: kafka://HOST:PORT/TOPIC, a folder or a .pcap file, here or at hdfs://, or - for stdout"
	named := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 || named(cmd, args) != nil {
			return errors.New("name an interface with -i; weir replay copies other inputs")
		}
		return nil
	}
	for _, name := range []string{"from", "until", "salvage", "until-end"} {
		cmd.Flag(name).Hidden = true
	}
	return cmd
}

func namesArchive(to string) bool {
	if info, err := os.Stat(to); err == nil && to != "-" {
		return info.IsDir()
	}
	return to != "" && to != "-" && !kafka.IsLocation(to) && !strings.Contains(strings.ToLower(path.Ext(to)), "cap")
}
