package topic

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"weir/capture"
	"weir/capture/packet"
	"weir/internal/broker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) { must(0, err) }

// topics starts a broker, and returns a maker of new topics' locations.
func topics(tb testing.TB) func(partitions int) string {
	b := must(broker.Start(broker.Options{}))
	tb.Cleanup(func() { check(b.Close()) })
	var n atomic.Int64
	return func(partitions int) string { return b.Location(fmt.Sprintf("t%d?partitions=%d", n.Add(1), partitions)) }
}

// udp is a raw IP packet from one of many hosts.
func udp(host, size int, time int64) capture.Record {
	data := make([]byte, max(size, 28))
	copy(data, []byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, packet.UDP, 0, 0, 10, 0, byte(host >> 8), byte(host), 192, 0, 2, 1})
	binary.BigEndian.PutUint16(data[2:], uint16(len(data)))
	return capture.Record{Data: data, Time: time, Wire: uint32(len(data)), Link: capture.Raw}
}

// traffic has so many packets in each step from first up to last.
func traffic(first, last int64, packets, size int) (c capture.Chunk) {
	for step := first; step <= last; step++ {
		c.Marks = append(c.Marks, capture.Mark{At: len(c.Records), Step: step})
		for i := range packets {
			c.Records = append(c.Records, udp(len(c.Records), size, step*int64(capture.Step)+int64(i)))
		}
	}
	return c
}

// A step is all that must survive the trip: each lane's packets, in order.
type step struct {
	Number  int64
	Restart bool
	Lanes   map[uint8][]string
}

type steps []step

func (s steps) add(c capture.Chunk) steps {
	check(capture.Runs(c.Records, c.Marks, func(records []capture.Record) error {
		for _, r := range records {
			lane, lanes := uint8(0), s[len(s)-1].Lanes
			if headers, _ := packet.Decode(nil, &r); len(headers) > 0 {
				lane = headers[0].Lane
			}
			lanes[lane] = append(lanes[lane], fmt.Sprint(r.Time, r.Link, r.Wire, len(r.Data), crc32.ChecksumIEEE(r.Data)))
		}
		return nil
	}, func(m capture.Mark) error {
		s = append(s, step{m.Step, m.Restart, map[uint8][]string{}})
		return nil
	}))
	return s
}

// inTurn is the steps of runs that follow each other.
func inTurn(runs ...capture.Chunk) (all steps) {
	for _, c := range runs {
		first := len(all)
		if all = all.add(c); first > 0 && len(all) > first {
			all[first].Restart = true
		}
	}
	return all
}

// counts is the number of packets in each step, and is for runs side by side,
// whose order within a lane is open.
func (s steps) counts() (counts []string) {
	for _, step := range s {
		n := 0
		for _, lane := range step.Lanes {
			n += len(lane)
		}
		counts = append(counts, fmt.Sprint(step.Number, step.Restart, n))
	}
	return counts
}

func writer(tb testing.TB, location string, chunks ...capture.Chunk) *Writer {
	w := must(NewWriter(tb.Context(), location, "edge"))
	tb.Cleanup(func() { _ = w.Abort() })
	for _, c := range chunks {
		check(w.Write(c))
	}
	return w
}

// sync waits until the broker has what was written.
func (w *Writer) sync() *Writer {
	w.flush()
	check(w.producer.Flush())
	return w
}

func open(tb testing.TB, location string, o Options) *Source {
	s := must(Open(tb.Context(), location, o))
	tb.Cleanup(func() { check(s.Close()) })
	return s
}

func readAll(tb testing.TB, s *Source) (all steps) {
	for {
		c, err := s.Next(tb.Context())
		if errors.Is(err, io.EOF) {
			return all
		}
		all = all.add(must(c, err))
	}
}

// readTo reads on until a step has opened.
func readTo(tb testing.TB, s *Source, all steps, number int64, restart bool) steps {
	from := len(all)
	for !slices.ContainsFunc(all[from:], func(s step) bool { return s.Number == number && s.Restart == restart }) {
		all = all.add(must(s.Next(tb.Context())))
	}
	return all
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func equal[T any](t failer, want, got T) {
	t.Helper()
	if !reflect.DeepEqual(want, got) {
		t.Fatalf("-want +got:\n%.2000s", cmp.Diff(want, got))
	}
}

func wantWarnings(t failer, s *Source, texts ...string) {
	t.Helper()
	if got := s.Report().Warnings; !slices.EqualFunc(got, texts, strings.Contains) {
		t.Fatalf("warnings are %q, want %q", got, texts)
	}
}
