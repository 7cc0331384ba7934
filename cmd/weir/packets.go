package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"weir/capture/files"
	"weir/capture/match"
	"weir/capture/pcap"
	"weir/capture/query"
	"weir/internal/kafka"
	"weir/internal/pipeline"
	"weir/internal/progress"
	"weir/internal/store"
)

func packetsCommand(g *globals) *cobra.Command {
	var (
		o         query.Options
		terms     queryFlags
		to        string
		overwrite bool
	)
	cmd := &cobra.Command{
		Use:   "packets IN... -w OUT.pcap",
		Short: "Find packets by host, port, protocol, time, Community ID or alert",
		Long: `Copy the packets that meet all of the conditions to a capture, byte for byte. A condition
takes a list, and any of its items meets it. Captures with an index (see index) are read
only where they may match, and others are scanned, with the same result.`,
		Example: `  weir packets archive/ --host 192.0.2.10 --host 198.51.100.20 --port 443 -w connection.pcap
  weir packets archive/ --src 10.0.0.0/8 --protocol udp --from 2026-03-01T14:00Z --until 2026-03-01T14:01Z -w out.pcap
  weir packets capture.pcap --community-id 1:LQU9qZlK+B5F3KDmev6m5PMibrg= -w - | tshark -r -
  weir packets hdfs://namenode:8020/archive --alert alerts.jsonl --id 2a2822467d640698eeaa -w attack.pcap`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			start := time.Now()
			switch {
			case to == "":
				return errors.New("say where the packets go with -w FILE or -w -")
			case to == "-" && (g.json || progress.IsTerminal(cmd.OutOrStdout())):
				return errors.New("-w - needs stdout for the capture alone: pipe it, and leave out --json")
			case terms.alerts == files.Stdin && slices.Contains(args, files.Stdin):
				return errors.New("standard input cannot bring both the alert and the packets")
			}
			q, err := terms.query(cmd)
			if err != nil {
				return err
			}
			o.Workers = g.workers
			var found *query.Found
			var findErr error
			find := func(w io.Writer) error {
				found, findErr = findPackets(cmd, args, o, q, query.Output{Writer: w, NextGen: strings.HasSuffix(strings.ToLower(to), ".pcapng")}, to)
				return findErr
			}
			if to == "-" {
				err = find(cmd.OutOrStdout())
			} else if err = store.Vacant(store.Anywhere, to, overwrite); err == nil {
				err = store.WriteDerived(store.Anywhere.Private(), to, find)
			}
			if errors.Is(findErr, pcap.ErrMixed) {
				return fmt.Errorf("%w; a file named like OUT.pcapng takes any mix", findErr)
			} else if _, writing := findErr.(*fs.PathError); findErr != nil && !writing { //nolint:errorlint // those of inputs are wrapped
				return findErr
			} else if err != nil {
				return err
			}
			return g.summarize(cmd, found, describePackets(found, q, to, time.Since(start)))
		},
	}
	terms.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&to, "write", "w", "", "`file` that gets the packets, as pcapng if it is named so, or - for stdout")
	flags.BoolVar(&overwrite, "overwrite", false, "replace what is at the output")
	flags.StringVar(&o.IndexDir, "index-dir", "", "`directory` of indexes that are not beside their captures")
	flags.BoolVar(&o.Salvage, "salvage", false, "search a corrupt file up to the damage, and go on")
	return cmd
}

func findPackets(cmd *cobra.Command, locations []string, o query.Options, q *match.Query, out query.Output, to string) (*query.Found, error) {
	watch := func(source func() (int64, int64)) func() {
		if to == "-" { // what reads the packets may write to the terminal, in the bar's place
			return func() {}
		}
		return progress.Watch(cmd.ErrOrStderr(), "searching", source)
	}
	if slices.ContainsFunc(locations, kafka.IsLocation) {
		var in pipeline.Input
		in.Topic.UntilEnd = true
		source, err := pipeline.Open(cmd.Context(), locations, in)
		if err != nil {
			return nil, err
		}
		defer source.Close()
		defer watch(source.Progress)()
		return query.Stream(cmd.Context(), source, q, out)
	}
	set, err := o.Open(locations...)
	if err != nil {
		return nil, err
	}
	if set.Holds(to) {
		return nil, fmt.Errorf("%s is both an input and the output", to)
	}
	defer watch(set.Progress)()
	return set.Find(cmd.Context(), q, out)
}

func describePackets(f *query.Found, q *match.Query, to string, took time.Duration) string {
	if to == "-" {
		to = "stdout"
	}
	text := fmt.Sprintf("Wrote %s packets (%s) to %s", humanize.Comma(f.Packets), humanize.Bytes(uint64(f.Bytes)), to)
	if f.Empty != "" {
		text += ", since " + f.Empty
	} else {
		text += fmt.Sprintf(", from %s to %s", f.First.Format(time.RFC3339Nano), f.Last.Format(time.RFC3339Nano))
	}
	text += fmt.Sprintf(".\nRead %s in %d of %s, in %.3f s.", humanize.Bytes(uint64(f.BytesRead)), f.Opened, english.Plural(f.Captures, "input", ""), took.Seconds())
	if f.Scanned > 0 {
		text += fmt.Sprintf(" Scanned for want of an index: %d.", f.Scanned)
	}
	if f.Fragmented > 0 && slices.ContainsFunc(q.Any, func(m match.Match) bool { return len(m.SrcPorts)+len(m.DstPorts) > 0 }) {
		text += fmt.Sprintf("\nFirst fragments among them: %s. Later ones have no ports, and --fragments adds them.", humanize.Comma(f.Fragmented))
	}
	return withWarnings(text, f.Warnings)
}
