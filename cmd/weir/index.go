package main

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/capture/query"
	"weir/internal/heap"
	"weir/internal/progress"
)

func indexCommand(g *globals) *cobra.Command {
	var (
		o         query.Options
		overwrite bool
	)
	cmd := &cobra.Command{
		Use:   "index FILE...",
		Short: "Index captures, so that packets finds things without reading them all",
		Long: `Index pcap and pcapng files, or all of those in a directory, here or on HDFS. An index
is a hidden file beside its capture. Captures whose index is up to date are passed over.`,
		Example: `  weir index captures/
  weir index /read-only/captures --index-dir indexes`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			start := time.Now()
			o.Workers = g.workers
			set, err := o.Open(args...)
			if err != nil {
				return err
			}
			if set.Size() > 32<<20 { // clearing huge pages would slow a small run
				heap.PreferHugePages(128 << 20)
			}
			stop := progress.Watch(cmd.ErrOrStderr(), "indexing", set.Progress)
			done, err := set.Index(cmd.Context(), overwrite)
			if stop(); err != nil {
				return err
			}
			return g.summarize(cmd, done, describeIndex(done, time.Since(start)))
		},
	}
	cmd.Flags().StringVar(&o.IndexDir, "index-dir", "", "`directory` for the indexes (default: each capture's own)")
	cmd.Flags().BoolVar(&overwrite, "overwrite", false, "also replace indexes that are up to date, or from a newer Weir")
	return cmd
}

func describeIndex(done *query.Indexed, took time.Duration) string {
	text := fmt.Sprintf("Indexed %s packets in %s in %.2f s. The index takes %s, or %.2f%% of %s.", humanize.Comma(done.Packets),
		english.Plural(done.Captures, "capture", ""), took.Seconds(), humanize.Bytes(uint64(done.IndexBytes)),
		100*float64(done.IndexBytes)/float64(done.CaptureBytes), humanize.Bytes(uint64(done.CaptureBytes)))
	if done.Current > 0 {
		text += fmt.Sprintf(" Already up to date: %d.", done.Current)
	}
	return withWarnings(text, done.Warnings)
}

// withWarnings adds the first few, since a folder may give one for each of its files.
func withWarnings(text string, warnings []string) string {
	const most = 10
	for _, warning := range warnings[:min(len(warnings), most)] {
		text += "\nwarning: " + warning
	}
	if len(warnings) > most {
		text += fmt.Sprintf("\nwarning: and %d more, which --json lists", len(warnings)-most)
	}
	return text
}
