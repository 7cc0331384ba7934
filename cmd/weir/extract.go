package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/internal/pipeline"
)

func extractCommand(g *globals) *cobra.Command {
	var (
		o      pipeline.ExtractOptions
		input  inputFlags
		labels labelFlags
		views  []string
		key    keyFlags
		group  groupFlags
		stage  string
	)
	cmd := &cobra.Command{
		Use:   "extract IN... -o DIR",
		Short: "Build a dataset of flows and windows from packets",
		Long: `Build a dataset from packets: a row per flow, and rows per target and second.
Inputs are pcap or pcapng files (plain, gzip, zstd or xz), directories of them,
- for stdin, an archive or a Kafka topic. Several files are read as one stream in time order.`,
		Example: `  weir extract capture.pcap -o dataset
  weir extract captures/ -o dataset --labels schedule.csv --timezone America/Moncton
  weir extract capture.pcapng.zst -o dataset --view flows --columns all --filter 'not port 22'
  weir extract capture.pcap -o public --anonymize-key-file secret.key
  weir extract capture.pcap -o csv --headings cic-ddos2019
  weir extract kafka://127.0.0.1:9092/packets --until-end -o dataset
  weir extract kafka://127.0.0.1:9092/packets --group flows --state /var/lib/weir -o dataset`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Dir == "" {
				return errors.New("say where the dataset goes with -o DIR")
			}
			if o.Headings != "" && !cmd.Flags().Changed("format") {
				o.Format = datasets.CSV
			}
			if o.Views, err = parseViews(views); err != nil {
				return err
			}
			if o.Rules, err = labels.load(); err != nil {
				return err
			}
			if o.Anonymize, err = key.load(cmd); err != nil {
				return err
			}
			o.Workers, o.Recorded = g.workers, recorded(cmd)
			if member, err := group.options(args, &input); err != nil {
				return err
			} else if member != nil && stage == "" {
				served, err := pipeline.ServeExtract(cmd.Context(), *member, o)
				if err != nil {
					return err
				}
				return g.summarize(cmd, served, served.String())
			}
			if stage != "" {
				return extractStage(cmd, g, stage, args, &input, o)
			}
			var done *pipeline.Extracted
			start := time.Now()
			if err := input.read(cmd, args, "extracting", func(source *pipeline.Source) (err error) {
				done, err = pipeline.Extract(cmd.Context(), source, o)
				return err
			}); err != nil {
				return err
			}
			return g.summarize(cmd, done, describeExtract(done, time.Since(start)))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.Dir, "output", "o", "", "`directory` of the new dataset")
	flags.BoolVar(&o.Overwrite, "overwrite", false, "replace what is at the output")
	flags.StringSliceVar(&views, "view", []string{string(column.Flows), string(column.Windows)}, "`views` to write")
	flags.StringSliceVar(&o.Columns, "columns", nil, "`sets` or names of columns, such as all, or default,sequence,ttl_min")
	flags.StringVar((*string)(&o.Format), "format", string(datasets.Parquet), "`kind` of file: parquet or csv")
	flags.StringVar(&o.Headings, "headings", "", "write flows as CSV with the headings of a `program`: cicflowmeter, cicflowmeter-engelen or cic-ddos2019")
	flags.BoolVar(&o.SHA256, "sha256", false, "put each input's SHA-256 in the manifest, beside its sampled hash")
	registerSettings(cmd, &o.Settings, &o.Memory)
	flags.StringVar(&stage, "stage", "", "do one `part` of the work on an archive, for a batch system: plan, a share's number, or judge")
	group.register(cmd)
	labels.register(cmd)
	key.register(cmd)
	input.register(cmd)
	return cmd
}

func parseViews(names []string) (views []column.View, err error) {
	for _, name := range names {
		view := column.View(strings.ToLower(strings.TrimSpace(name)))
		if features.Catalogue(view) == nil {
			return nil, fmt.Errorf("--view: %q is neither flows nor windows", name)
		}
		if !slices.Contains(views, view) {
			views = append(views, view)
		}
	}
	if len(views) == 0 {
		return nil, errors.New("--view needs flows, windows or both")
	}
	return views, nil
}

// recorded returns the flags that decide a dataset's rows, as they could be given again.
func recorded(cmd *cobra.Command) map[string]string {
	values := map[string]string{}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		value := f.Value.String()
		if list, ok := f.Value.(pflag.SliceValue); ok {
			value = strings.Join(list.GetSlice(), ",")
		}
		if value != "" && value != "false" && (f.Changed || f.Name != "snaplen") && !slices.Contains([]string{"output", "overwrite", keyFileFlag, "stage", "state", "checkpoint"}, f.Name) {
			values[f.Name] = value
		}
	})
	return values
}

func describeExtract(done *pipeline.Extracted, took time.Duration) string {
	var parts []string
	for _, view := range slices.Sorted(maps.Keys(done.Views)) {
		rows := done.Views[view]
		part := humanize.Comma(rows.Rows) + " " + string(view)
		var classes []string
		for _, class := range slices.Sorted(maps.Keys(rows.Classes)) {
			classes = append(classes, fmt.Sprintf("%s %q", humanize.Comma(rows.Classes[class]), class))
		}
		if len(classes) > 0 {
			part += " (" + strings.Join(classes, ", ") + ")"
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("%v\nWrote %s to %s in %.2f s.", done.Account, strings.Join(parts, " and "), done.Dataset, took.Seconds())
}
