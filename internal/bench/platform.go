package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"weir/internal/testservice"
)

// Experiments are those of Platform, in order.
var Experiments = []string{"messages", "partitions", "hdfs", "parsers", "analysis", "together", "ceilings", "soak"}

// PlatformOptions choose what Platform runs.
type PlatformOptions struct {
	Only                 []string // nil for all
	Packets              []string // headers, full or both
	NoTLS                bool
	WarmUp, Length, Soak time.Duration
}

// The delays within which a rate counts as carried.
const judgedWithin, storedWithin = 0.5, 2.0

var headings = map[string]string{
	"parsers":  "packets\tparser\tpackets/s",
	"ceilings": "packets\tto\trate\tworst judged\tworst on HDFS\tlost\tcores busy",
	"soak":     "packets\tseconds\tjudged\tworst",
}

type platform struct {
	*Setup
	PlatformOptions
	rig
	out *tabwriter.Writer
}

// Platform measures probes and services on real Kafka, over TLS, and real HDFS.
func (s *Setup) Platform(ctx context.Context, w io.Writer, o PlatformOptions) (err error) {
	p := &platform{Setup: s, PlatformOptions: o, rig: rig{clear: o.NoTLS}, out: tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	for _, name := range o.Only {
		if !slices.Contains(Experiments, name) {
			return fmt.Errorf("%q is none of the experiments: %s", name, strings.Join(Experiments, ", "))
		}
	}
	if p.rig.weir, err = s.weir(); err != nil {
		return err
	}
	if p.services, err = testservice.Open(); err != nil {
		return err
	}
	if p.kafka, err = p.services.Kafka(); err != nil {
		return err
	}
	feeds := make([]*feed, len(o.Packets))
	for i, name := range o.Packets {
		if feeds[i], err = newFeed(ctx, name); err != nil {
			return err
		}
		fmt.Fprintf(w, "%s: %.0f packets a second, of a link at %.1f Gbit/s.\n", name, feeds[i].rate, feeds[i].rate*feeds[i].wire*8/1e9)
	}
	fmt.Fprintf(w, "Delays are in ms. Those with ± are the mean and deviation of %d runs of %v, and their worst is of all runs.\n", s.Runs, o.Length)
	return s.Scratch(func(dir string) error {
		p.dir = dir
		if err := p.warmUp(ctx, feeds); err != nil {
			return err
		}
		for _, name := range Experiments {
			if o.Only == nil || slices.Contains(o.Only, name) {
				fmt.Fprintf(w, "\n%s\n", name)
				if err := p.experiment(ctx, name, feeds...); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// warmUp gives the servers' compilers time.
func (p *platform) warmUp(ctx context.Context, feeds []*feed) error {
	hdfs, err := p.services.HDFS()
	for _, f := range feeds {
		if err == nil && p.WarmUp > 0 {
			_, err = p.run(ctx, trial{feed: f, length: p.WarmUp, speed: 0.5, message: "512KiB", partitions: 4, hdfs: hdfs, detect: true, long: true})
		}
	}
	return err
}

func (p *platform) experiment(ctx context.Context, name string, feeds ...*feed) (err error) {
	defer p.out.Flush()
	plain, err := p.services.HDFS()
	if err != nil {
		return err
	}
	fmt.Fprintln(p.out, cmp.Or(headings[name], "packets\tcase\tupload\tdownload\ttotal\tworst\tlost"))
	for _, f := range feeds {
		usual := trial{feed: f, length: p.Length, speed: 1, message: "512KiB", partitions: 4}
		with := func(label string, change func(*trial)) {
			if t := usual; err == nil {
				change(&t)
				err = p.repeat(ctx, label, t)
			}
		}
		switch name {
		case "messages":
			for _, size := range []string{"128KiB", "256KiB", "512KiB"} {
				with(size, func(t *trial) { t.message = size })
			}
		case "partitions":
			for n := range 4 {
				with(fmt.Sprint(n+1), func(t *trial) { t.partitions = n + 1 })
			}
		case "hdfs":
			with("plain", func(t *trial) { t.hdfs = plain })
			if err == nil {
				usual.hdfs, err = p.services.EncryptedHDFS()
			}
			with("encrypted", func(*trial) {})
		case "parsers":
			err = p.parsers(ctx, f)
		case "analysis":
			with("detect", func(t *trial) { t.detect = true })
		case "together":
			with("together", func(t *trial) { t.detect, t.hdfs = true, plain })
		case "ceilings":
			err = p.ceilings(ctx, usual, plain)
		case "soak":
			if usual.detect, usual.length, usual.long = true, p.Soak, true; f == feeds[len(feeds)-1] {
				err = p.soak(ctx, usual)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// repeat prints a line for each end that a trial's packets reach.
func (p *platform) repeat(ctx context.Context, label string, t trial) error {
	var outcomes []outcome
	for range p.Runs {
		o, err := p.run(ctx, t)
		if err != nil {
			return err
		}
		outcomes = append(outcomes, o)
	}
	line := func(label string, end func(*outcome) *delays) {
		var upload, download, total, lost []float64
		worst := 0.0
		for i := range outcomes {
			o := &outcomes[i]
			up, all := 1e3*o.upload.mean(), 1e3*end(o).mean()
			upload, download, total, lost = append(upload, up), append(download, all-up), append(total, all), append(lost, float64(o.lost))
			if worst = max(worst, 1e3*end(o).worst()); len(end(o).delay) == 0 {
				worst = math.NaN()
			}
		}
		fmt.Fprintf(p.out, "%s\t%s\t%s\t%s\t%s\t%.0f\t%s\n", t.name, label, spread(upload), spread(download), spread(total), worst, spread(lost))
	}
	if t.detect {
		line(label+", judged", func(o *outcome) *delays { return &o.judged })
	}
	if t.hdfs != "" {
		line(label+", on HDFS", func(o *outcome) *delays { return &o.stored })
	}
	if !t.detect && t.hdfs == "" {
		line(label, func(o *outcome) *delays { return &o.consumed })
	}
	return nil
}

// spread gives the mean and the sample's standard deviation.
func spread(values []float64) string {
	var mean, squares float64
	for _, v := range values {
		mean += v / float64(len(values))
	}
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	return fmt.Sprintf("%.0f ± %.0f", mean, math.Sqrt(squares/float64(max(len(values)-1, 1))))
}

func (p *platform) parsers(ctx context.Context, f *feed) error {
	path := filepath.Join(p.dir, f.name+".pcap")
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := f.play(ctx, file, 2*time.Second, 1, false, &tally{marks: make([][]byteMark, 1)}); err != nil {
		return err
	}
	for _, name := range parsers {
		rates := make([]float64, p.Runs)
		for i := range rates {
			if rates[i], err = p.decodeRate(ctx, name, path); err != nil {
				return err
			}
		}
		fmt.Fprintf(p.out, "%s\t%s\t%s\n", f.name, name, spread(rates))
	}
	return nil
}

// ceilings raises the rate by a quarter at a time, until packets are late or lost.
func (p *platform) ceilings(ctx context.Context, t trial, hdfs string) error {
	t.detect, t.long = true, true
	for _, t.hdfs = range []string{"", hdfs} {
		for t.speed = 1; ; t.speed *= 1.25 {
			o, err := p.run(ctx, t)
			if err != nil {
				return err
			}
			var busy []string
			for _, name := range slices.Sorted(maps.Keys(o.cpu)) {
				busy = append(busy, fmt.Sprintf("%s %.2f", name, o.cpu[name].Seconds()/t.length.Seconds()))
			}
			fmt.Fprintf(p.out, "%s\t%s\t%.2f Mpps, %.2f Gbit/s\t%.0f\t%.0f\t%d\t%s\n", t.name, map[bool]string{true: "detect", false: "both"}[t.hdfs == ""],
				t.speed*t.rate/1e6, t.speed*t.rate*t.wire*8/1e9, 1e3*o.judged.worst(), 1e3*o.stored.worst(), o.lost, strings.Join(busy, ", "))
			if o.judged.worst() > judgedWithin || o.stored.worst() > storedWithin || o.lost > 0 || len(o.judged.delay) == 0 {
				break
			}
		}
	}
	return nil
}

// soak prints the delays in each tenth of one long run of the analysis.
func (p *platform) soak(ctx context.Context, t trial) error {
	o, err := p.run(ctx, t)
	if err != nil || len(o.judged.at) == 0 {
		return err
	}
	tenth := func(d delays, n int) (part delays) {
		for i, at := range d.at {
			if min(int(10*at.Sub(o.judged.at[0])/t.length), 9) == n {
				part.delay = append(part.delay, d.delay[i])
			}
		}
		return part
	}
	for n := range 10 {
		judged := tenth(o.judged, n)
		fmt.Fprintf(p.out, "%s\tto %.0f\t%.0f\t%.0f\n", t.name, t.length.Seconds()*float64(n+1)/10, 1e3*judged.mean(), 1e3*judged.worst())
	}
	fmt.Fprintf(p.out, "lost: %d\n", o.lost)
	return nil
}
