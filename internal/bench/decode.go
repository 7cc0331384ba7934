package bench

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
)

// peerPackets is how many packets a Python parser reads. Its rate is steady by then.
const peerPackets = 100_000

var parsers = []string{"weir", "dpkt", "pypacker", "scapy"}

// Decode prints the rates at which Weir and the Python parsers read a file and
// decode its packets down to their ports. The peers time themselves, after their imports.
func (s *Setup) Decode(ctx context.Context, w io.Writer, files []string) error {
	return s.Scratch(func(dir string) (err error) {
		if len(files) == 0 {
			files = make([]string, 1)
			if files[0], _, err = simulated(ctx, dir, "mixed", 1, 1); err != nil {
				return err
			}
		}
		names, rates := parsers, map[string][]float64{}
		for range s.Runs {
			for _, name := range names {
				rate, err := s.decodeRate(ctx, name, files[0])
				if err != nil {
					return err
				}
				rates[name] = append(rates[name], rate)
			}
		}
		t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
		fmt.Fprintln(t, "parser\tpackets/s\tweir's speed over it")
		for _, name := range names {
			fmt.Fprintf(t, "%s\t%.0f\t%.0fx\n", name, Median(rates[name]), Median(rates["weir"])/Median(rates[name]))
		}
		return t.Flush()
	})
}

func (s *Setup) decodeRate(ctx context.Context, name, file string) (float64, error) {
	if err := warm(file); err != nil {
		return 0, err
	}
	if name == "weir" {
		return decodeAll(ctx, file)
	}
	var out bytes.Buffer
	if _, err := run(ctx, &out, s.Python, "-c", pythonPeers, name, file, strconv.Itoa(peerPackets)); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(string(bytes.TrimSpace(out.Bytes())), 64)
}

func decodeAll(ctx context.Context, file string) (float64, error) {
	start := time.Now()
	f, err := os.Open(file)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	reader, err := pcap.NewReader(f)
	var block capture.Block
	var headers []packet.Header
	var counts [packet.Skips]int64
	for err == nil {
		err = reader.Read(ctx, &block)
		for run := range slices.Chunk(block.Records, 64) {
			headers = packet.DecodeAll(headers[:0], run, &counts)
		}
	}
	if !errors.Is(err, io.EOF) {
		return 0, fmt.Errorf("%s: %w", file, err)
	}
	return float64(counts[packet.Used]) / time.Since(start).Seconds(), nil
}
