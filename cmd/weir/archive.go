package main

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"weir/internal/pipeline"
)

func archiveCommand(g *globals) *cobra.Command {
	var (
		input          inputFlags
		group          groupFlags
		o              pipeline.ArchiveOptions
		keep, keepSize string
	)
	cmd := &cobra.Command{
		Use:   "archive IN... --to DIR",
		Short: "Store packets as indexed pcap files by time, on disk or HDFS",
		Long: `Store packets as ordinary pcap files, a minute each, that only their owner may read.
From a topic it goes on where it left off, and stores no packet twice. Every command
that reads packets reads an archive. Nothing is deleted unless a limit is set.`,
		Example: `  weir archive kafka://127.0.0.1:9092/packets --to hdfs://namenode:8020/weir/packets --group archive --keep 7d
  weir archive kafka://127.0.0.1:9092/packets --until-end --to archive
  tcpdump -U -w - | weir archive - --to archive --keep-size 500GB`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.To == "" {
				return errors.New("say where the archive is with --to DIR")
			}
			if o.Retention.Age, err = parseAge(keep); err != nil {
				return err
			}
			if size, err := humanize.ParseBytes(keepSize); keepSize != "" && (err != nil || size < 1e6 || size > 1<<62) {
				return errors.New("--keep-size takes a size of 1MB or more, such as 500GB")
			} else if keepSize != "" {
				o.Retention.Size = int64(size)
			}
			topic, err := group.parse(args, &input)
			var done pipeline.Replayed
			switch {
			case err != nil:
			case topic && (input.Sieve.Filter != "" || !input.Sieve.From.IsZero() || !input.Sieve.Until.IsZero()):
				err = errors.New("a topic is archived whole: give --filter, --from and --until to the probe")
			case topic:
				if input.Sieve.Dedup || len(input.mirrors) > 0 { // as from a config file that all commands share
					slog.Info("a topic is archived whole, so give --dedup and --mirror to the commands that read the archive")
				}
				done, err = pipeline.ServeArchive(cmd.Context(), group.Options, o)
			default:
				err = input.read(cmd, args, "archiving", func(source *pipeline.Source) (err error) {
					done, err = pipeline.Archive(cmd.Context(), source, o)
					return err
				})
			}
			if err != nil {
				return err
			}
			return g.summarize(cmd, done, describeReplay(done))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.To, "to", "", "`directory` of the archive, on disk or at hdfs://HOST:PORT/PATH")
	flags.StringVar(&keep, "keep", "", "delete segments that were written longer ago than this `time`, such as 36h or 7d")
	flags.StringVar(&keepSize, "keep-size", "", "delete the oldest segments while all take more than this `size`, such as 500GB")
	flags.StringVar(&o.Probe, "probe", "", "`name` in the segments of an input that is no topic (default: the host's)")
	group.register(cmd)
	input.register(cmd)
	return cmd
}

// parseAge also takes days.
func parseAge(text string) (time.Duration, error) {
	if text == "" {
		return 0, nil
	}
	spelled, unit := text, time.Duration(1)
	if days, ok := strings.CutSuffix(text, "d"); ok {
		spelled, unit = days+"h", 24
	}
	age, err := time.ParseDuration(spelled)
	if err != nil || age*unit < time.Second || age > 100*365*24*time.Hour/unit {
		return 0, fmt.Errorf("--keep: %q is no time such as 90m, 36h or 7d", text)
	}
	return age * unit, nil
}
