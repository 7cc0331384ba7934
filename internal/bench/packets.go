package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/capture/query"
)

// connections is how many are searched for in each capture.
const connections = 5

// PacketsOptions choose the inputs.
type PacketsOptions struct {
	Files []string // if none, the loads are simulated
	Loads []string
	Scale float64
	Seed  uint64
}

// Packets times indexing and searching beside tcpdump, on each input and on its first tenth.
func (s *Setup) Packets(ctx context.Context, w io.Writer, o PacketsOptions) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(t, "capture\tMB\ttcpdump s\tindex s\tin passes\tindex size\tpackets found\tby hosts and ports, ms\tover tcpdump\tthe slowest\tby Community ID, ms")
	inputs := o.Files
	if len(inputs) == 0 {
		inputs = o.Loads
	}
	for _, file := range inputs {
		if err := s.Scratch(func(dir string) (err error) {
			if len(o.Files) == 0 {
				if file, _, err = simulated(ctx, dir, file, o.Scale, o.Seed); err != nil {
					return err
				}
			}
			tenth := filepath.Join(dir, "tenth-of-"+filepath.Base(file))
			if err := copyTenth(ctx, file, tenth); err != nil {
				return err
			}
			if err := s.search(ctx, t, dir, tenth); err != nil {
				return err
			}
			return s.search(ctx, t, dir, file)
		}); err != nil {
			return err
		}
	}
	fmt.Fprintf(t, "\nMedians of %d runs and %d connections. Weir's packets equal tcpdump's.\n", s.Runs, connections)
	return t.Flush()
}

func (s *Setup) search(ctx context.Context, w io.Writer, dir, file string) error {
	weir, err := s.weir()
	if err != nil {
		return err
	}
	tuples, err := sampleConnections(ctx, file)
	if err != nil {
		return err
	}
	indexes, ours := filepath.Join(dir, "indexes"), filepath.Join(dir, "weir.pcap")
	var output bytes.Buffer
	// timed returns the median of the runs, and leaves the last one's output in output.
	timed := func(runs int, args ...string) float64 {
		var walls []time.Duration
		for range runs {
			var u usage
			if output.Reset(); err == nil {
				u, err = run(ctx, &output, args...)
			}
			walls = append(walls, u.wall)
		}
		return Median(walls).Seconds()
	}
	err = warm(file)
	indexing := timed(s.Runs, weir, "index", file, "--index-dir", indexes, "--overwrite", "--json")
	var indexed query.Indexed
	if err != nil || json.Unmarshal(output.Bytes(), &indexed) != nil {
		return errors.Join(err, fmt.Errorf("%s was not indexed", file))
	}
	var passes, byTuple, byID, counts []float64
	for _, t := range tuples {
		// Each connection adds a pass, so tcpdump needs no more runs than that.
		passes = append(passes, timed(1, "tcpdump", "--nano", "-r", file, "-w", "-", expression(t)))
		theirs := bytes.Clone(output.Bytes())
		find := func(conditions ...string) float64 {
			took := timed(s.Runs, append([]string{weir, "packets", file, "--index-dir", indexes, "-w", ours, "--overwrite", "--fragments=false"}, conditions...)...)
			if err == nil {
				var n int
				n, err = samePackets(ours, theirs)
				counts = append(counts, float64(n))
			}
			return took
		}
		byTuple = append(byTuple, find("--host", t.Src.String(), "--host", t.Dst.String(), "--protocol", match.ProtocolName(t.Protocol),
			"--port", strconv.Itoa(int(t.SrcPort)), "--port", strconv.Itoa(int(t.DstPort))))
		byID = append(byID, find("--community-id", string(t.AppendCommunityID(nil))))
		if err != nil {
			return fmt.Errorf("%s, %s: %w", file, expression(t), err)
		}
	}
	pass := Median(passes)
	_, err = fmt.Fprintf(w, "%s\t%d\t%.3f\t%.3f\t%.2f\t%.2f%%\t%.0f\t%.1f\t%.1fx\t%.1fx\t%.1f\n", filepath.Base(file), indexed.CaptureBytes/1e6,
		pass, indexing, indexing/pass, 100*float64(indexed.IndexBytes)/float64(indexed.CaptureBytes), Median(counts),
		1e3*Median(byTuple), pass/Median(byTuple), pass/slices.Max(byTuple), 1e3*Median(byID))
	return err
}

func expression(t packet.Tuple) string {
	return fmt.Sprintf("host %v and host %v and %s port %d and port %d", t.Src, t.Dst, match.ProtocolName(t.Protocol), t.SrcPort, t.DstPort)
}

// blocks calls visit with each block of a capture and the share of the file that is read, until that returns false.
func blocks(ctx context.Context, file string, visit func(records []capture.Record, end pcap.Position, share float64) bool) error {
	f, err := os.Open(file)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	r, err := pcap.NewReader(f)
	for b := new(capture.Block); err == nil; {
		if err = r.Read(ctx, b); err == nil && !visit(b.Records, r.Position(), float64(r.Position().Offset)/float64(info.Size())) {
			return nil
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("%s: %w", file, err)
}

// sampleConnections takes those of packets at even distances, and so favours long ones.
func sampleConnections(ctx context.Context, file string) (tuples []packet.Tuple, err error) {
	err = blocks(ctx, file, func(records []capture.Record, _ pcap.Position, share float64) bool {
		for i := 0; i < len(records) && len(tuples) < connections && share*connections > float64(len(tuples))+0.5; i++ {
			// tcpdump's filter needs other words for the rest.
			if h, _ := packet.Decode(nil, &records[i]); len(h) == 1 && h[0].HasPorts() && h[0].Traits&^(packet.V6|packet.DNS|packet.DNSResponse) == 0 && h[0].VLAN == 0 {
				tuples = append(tuples, h[0].Tuple)
			}
		}
		return len(tuples) < connections
	})
	if err == nil && len(tuples) == 0 {
		err = fmt.Errorf("%s holds no TCP or UDP connection outside VLANs and tunnels", file)
	}
	return tuples, err
}

func copyTenth(ctx context.Context, file, to string) error {
	var size int64
	if err := blocks(ctx, file, func(_ []capture.Record, end pcap.Position, share float64) bool {
		size = end.Offset
		return share < 0.1
	}); err != nil {
		return err
	}
	return convert(ctx, to, []string{"head", "-c", strconv.FormatInt(size, 10), file})
}

// samePackets returns the number of packets in two captures, if they hold the same.
func samePackets(file string, theirs []byte) (int, error) {
	ours, err := os.ReadFile(file)
	var both [2][]capture.Record
	for i, data := range [][]byte{ours, theirs} {
		if err == nil {
			both[i], err = pcap.Parse(data, nil)
		}
	}
	if err != nil {
		return 0, err
	}
	if !slices.EqualFunc(both[0], both[1], func(a, b capture.Record) bool {
		return a.Time == b.Time && a.Wire == b.Wire && bytes.Equal(a.Data, b.Data)
	}) {
		return 0, fmt.Errorf("weir's %d packets differ from tcpdump's %d", len(both[0]), len(both[1]))
	}
	return len(both[0]), nil
}
