package bench

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"time"

	"weir/capture/packet"
	"weir/datasets"
	"weir/features/column"
)

// LabelsOptions choose the input and the number of labels.
type LabelsOptions struct {
	File  string // if empty, Load is simulated
	Load  string
	Scale float64
	Rules int // in each of the small files
	Rows  int // in the large one
}

// A labelledFlow is what label files say of a flow of the input.
type labelledFlow struct {
	src, dst                   netip.Addr
	srcPort, dstPort, protocol int64
	start, end                 time.Time
}

// A labelFile is a kind of label file, with the way to write its nth row.
type labelFile struct {
	name, header string
	rows         int
	row          func(f labelledFlow, n int) string
}

func labelFiles(o LabelsOptions) []labelFile {
	const schedule = "label,start,end,src,dst,protocol,src_port,dst_port\n"
	rule := func(f labelledFlow) string { return fmt.Sprintf("x,%d,%d,", f.start.Unix(), f.end.Unix()+1) }
	features := strings.Repeat(",1234.5", 76)
	cic := func(f labelledFlow, n int) string {
		return fmt.Sprintf("%d,%v,%d,%v,%d,%d,%s,%d%s,%s\n", n, f.src, f.srcPort, f.dst, f.dstPort, f.protocol,
			f.start.Format("2006-01-02 15:04:05.000000"), f.end.Sub(f.start).Microseconds(), features, [...]string{"BENIGN", "Syn"}[n%2])
	}
	return []labelFile{
		{"imported 5-tuples", "", o.Rules, cic},
		{"schedule of 5-tuples", schedule, o.Rules, func(f labelledFlow, _ int) string {
			return rule(f) + fmt.Sprintf("%v,%v,%d,%d,%d\n", f.src, f.dst, f.protocol, f.srcPort, f.dstPort)
		}},
		{"schedule of prefixes", schedule, o.Rules, func(f labelledFlow, n int) string {
			return rule(f) + netip.PrefixFrom(f.src, f.src.BitLen()-n%9).String() + "\n"
		}},
		{"imported 5-tuples", "", o.Rows, cic},
	}
}

// Labels times extract without labels, and with files that label its own flows.
func (s *Setup) Labels(ctx context.Context, w io.Writer, o LabelsOptions) error {
	weir, err := s.weir()
	if err != nil {
		return err
	}
	return s.Scratch(func(dir string) (err error) {
		if o.File == "" {
			if o.File, _, err = simulated(ctx, dir, o.Load, o.Scale, 1); err != nil {
				return err
			}
		}
		out := filepath.Join(dir, "out")
		extract := []string{weir, "extract", o.File, "-o", out, "--overwrite"}
		if _, err := run(ctx, nil, extract...); err != nil {
			return err
		}
		contenders := []*contender{{name: "none", args: extract}}
		for i, file := range labelFiles(o) {
			if file.rows == 0 {
				continue
			}
			path := filepath.Join(dir, fmt.Sprint(i, ".csv"))
			if err := file.write(ctx, path, out); err != nil {
				return err
			}
			contenders = append(contenders, &contender{
				name: fmt.Sprint(file.name, ", ", file.rows), args: append(extract[:len(extract):len(extract)], "--timezone", "UTC", "--labels", path),
			})
		}
		for range s.Runs {
			for _, c := range contenders {
				if err := warm(o.File); err != nil {
					return err
				}
				u, err := run(ctx, nil, c.args...)
				if err != nil {
					return err
				}
				c.runs = append(c.runs, u)
			}
		}
		t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(t, "labels\twall s\tchange\tCPU s\tpeak MB")
		for _, c := range contenders {
			fmt.Fprintf(t, "%s\t%.2f\t%+.0f%%\t%.2f\t%d\n", c.name, c.wall(), 100*c.wall()/contenders[0].wall()-100,
				c.median(func(u usage) time.Duration { return u.cpu }), c.runs[0].peak/1e6)
		}
		return t.Flush()
	})
}

// write labels flows from all over a dataset. Rows beyond their number are of
// other conversations. It keeps no flows, since a child's peak memory starts at its parent's.
func (l labelFile) write(ctx context.Context, path, dataset string) error {
	d, err := datasets.Open(dataset)
	if err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 1<<20)
	_, _ = w.WriteString(l.header) // Flush reports it
	var f labelledFlow
	written, seen, every := 0, 0, max(int(d.Rows(column.Flows))/l.rows, 1)
	names := []string{"src_ip", "dst_ip", "src_port", "dst_port", "protocol", "start_time", "end_time"}
	err = d.Scan(ctx, column.Flows, names, func(b *column.Batch) error {
		for i, v := 0, b.Vectors; i < b.Len && written < l.rows; i, seen = i+1, seen+1 {
			if protocol := v[4].Ints[i]; seen >= written*every && (protocol == packet.TCP || protocol == packet.UDP) {
				f = labelledFlow{
					netip.MustParseAddr(string(v[0].Text(i))), netip.MustParseAddr(string(v[1].Text(i))), v[2].Ints[i], v[3].Ints[i], protocol,
					time.UnixMicro(v[5].Ints[i]).UTC(), time.UnixMicro(v[6].Ints[i]),
				}
				_, _ = w.WriteString(l.row(f, written))
				written++
			}
		}
		return nil
	})
	if err == nil && written == 0 {
		err = errors.New("the input has no TCP or UDP flows to label")
	}
	for n := written; n < l.rows && err == nil; n++ {
		f.src = netip.AddrFrom4([4]byte{240 | byte(n>>24), byte(n >> 16), byte(n >> 8), byte(n)})
		_, err = w.WriteString(l.row(f, n))
	}
	return errors.Join(err, w.Flush(), file.Close())
}
