package bench

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"weir/datasets"
	"weir/features/column"
	"weir/internal/simulate"
)

//go:embed peers.py
var pythonPeers string

// ExtractOptions choose the inputs and the programs.
type ExtractOptions struct {
	Files    []string // if none, the loads are simulated
	Loads    []string
	Scale    float64
	Seed     uint64
	Peers    []string
	Variants bool
}

// A contender is a command line, with what its runs took.
type contender struct {
	name, input string
	args        []string
	cMeter      bool
	runs        []usage
}

func (c *contender) median(of func(usage) time.Duration) float64 {
	var values []time.Duration
	for _, u := range c.runs {
		values = append(values, of(u))
	}
	return Median(values).Seconds()
}

func (c *contender) wall() float64 { return c.median(func(u usage) time.Duration { return u.wall }) }

// Extract prints a table for each input.
func (s *Setup) Extract(ctx context.Context, w io.Writer, o ExtractOptions) error {
	for _, file := range o.Files {
		if err := s.Scratch(func(dir string) error { return s.compare(ctx, w, dir, file, nil, o) }); err != nil {
			return err
		}
	}
	for i := 0; i < len(o.Loads) && len(o.Files) == 0; i++ {
		if err := s.Scratch(func(dir string) error {
			file, totals, err := simulated(ctx, dir, o.Loads[i], o.Scale, o.Seed)
			if err != nil {
				return err
			}
			return s.compare(ctx, w, dir, file, &totals, o)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (s *Setup) compare(ctx context.Context, w io.Writer, dir, file string, truth *simulate.Totals, o ExtractOptions) error {
	out := filepath.Join(dir, "out")
	contenders, err := s.contenders(ctx, dir, file, out, o)
	if err != nil {
		return err
	}
	var totals simulate.Totals
	for round := range s.Runs {
		for i, c := range contenders {
			if err := os.RemoveAll(out); err != nil {
				return err
			}
			if err := os.Mkdir(out, 0o700); err != nil {
				return err
			}
			if err := warm(c.input); err != nil {
				return err
			}
			u, err := run(ctx, nil, c.args...)
			if err == nil && round+i == 0 {
				totals, err = flowTotals(ctx, out)
			}
			if err != nil {
				return err
			}
			c.runs = append(c.runs, u)
		}
	}
	if truth != nil && totals != *truth {
		return fmt.Errorf("%s: the flows hold %+v, and the simulator wrote %+v", file, totals, *truth)
	}
	fmt.Fprintf(w, "\n%s: %d packets and %d IP bytes in flows; median of %d runs\n", filepath.Base(file), totals.Packets, totals.IPBytes, s.Runs)
	return table(w, contenders, totals.Packets)
}

// contenders lists the programs, with the default extraction of flows first.
func (s *Setup) contenders(ctx context.Context, dir, file, out string, o ExtractOptions) ([]*contender, error) {
	weir, err := s.weir()
	if err != nil {
		return nil, err
	}
	var list []*contender
	extract := func(name, input string, flags ...string) {
		list = append(list, &contender{name: name, input: input, args: append([]string{weir, "extract", input, "-o", out}, flags...)})
	}
	extract("weir extract, flows", file, "--view", "flows")
	extract("weir extract, both views", file)
	list = append(list, &contender{name: "weir detect", input: file, args: []string{weir, "detect", file}})
	if o.Variants {
		extract("flows, all columns", file, "--view", "flows", "--columns", "all")
		extract("flows, as CSV", file, "--view", "flows", "--format", "csv")
		for _, v := range [][]string{{"pcapng", "editcap", "-F", "pcapng", file, "-"}, {"gzip", "gzip", "-1c", file}, {"zstd", "zstd", "-c", file}, {"xz", "xz", "-0c", "-T0", file}} {
			converted := filepath.Join(dir, v[0])
			if err := convert(ctx, converted, v[1:]); err != nil {
				return nil, err
			}
			extract("flows, from "+v[0], converted, "--view", "flows")
		}
	}
	peers := map[string][]string{
		"nfpcapd": {"nfpcapd", "-r", file, "-w", out, "-y", "-e", "120,60"},
		// Its default table of 8,192 flows would cut flows apart.
		"softflowd": {"softflowd", "-r", file, "-d", "-6", "-m", "5000000", "-p", filepath.Join(out, "pid"), "-c", "none"},
		"argus":     {"argus", "-X", "-r", file, "-w", filepath.Join(out, "flows")},
		"nfstream":  {s.Python, "-c", pythonPeers, "nfstream", file, filepath.Join(out, "flows.csv")},
	}
	for _, name := range o.Peers {
		switch {
		case peers[name] == nil:
			return nil, fmt.Errorf("--peers: %q is none of nfpcapd, softflowd, argus and nfstream", name)
		case name == "argus" && strings.HasPrefix(filepath.Base(file), "flood"): // it needs 8 GB and over a minute
		default:
			list = append(list, &contender{name: name, input: file, args: peers[name], cMeter: name != "nfstream"})
		}
	}
	return list, nil
}

func convert(ctx context.Context, path string, args []string) error {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err = run(ctx, f, args...); err != nil {
		return err
	}
	return f.Sync() // or the write-back would run beside the programs
}

func flowTotals(ctx context.Context, dir string) (totals simulate.Totals, err error) {
	d, err := datasets.Open(dir)
	if err != nil {
		return totals, err
	}
	err = d.Scan(ctx, column.Flows, []string{"fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"}, func(b *column.Batch) error {
		for i := range b.Len {
			totals.Packets += b.Vectors[0].Ints[i] + b.Vectors[1].Ints[i]
			totals.IPBytes += b.Vectors[2].Ints[i] + b.Vectors[3].Ints[i]
		}
		return nil
	})
	return totals, err
}

func table(w io.Writer, contenders []*contender, packets int64) error {
	var meters []float64
	for _, c := range contenders {
		if c.cMeter {
			meters = append(meters, c.wall())
		}
	}
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "program\twall s\tCPU s\tpeak MB\tMpps\ttime over flows'\tspeed over the best C meter")
	for _, c := range contenders {
		var peak int64
		for _, u := range c.runs {
			peak = max(peak, u.peak)
		}
		ratio := "-"
		if len(meters) > 0 {
			ratio = fmt.Sprintf("%.2fx", slices.Min(meters)/c.wall())
		}
		fmt.Fprintf(t, "%s\t%.3f\t%.2f\t%d\t%.2f\t%.2fx\t%s\n", c.name, c.wall(), c.median(func(u usage) time.Duration { return u.cpu }),
			peak/1e6, float64(packets)/c.wall()/1e6, c.wall()/contenders[0].wall(), ratio)
	}
	return t.Flush()
}
