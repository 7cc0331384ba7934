package pipeline_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
)

// medley is seeded traffic with a bit of everything: a few busy hosts and many
// quiet ones, any flags, fragments, tunnels, pauses and, if unruly, bad clocks.
// It also returns the IP bytes that flows must hold.
func medley(seed uint64, n int, unruly bool) (records []capture.Record, size int64) {
	rng, now := rand.New(rand.NewPCG(seed, 0)), time.Duration(0)
	end := func(spread int) End {
		host := rng.IntN(1 + rng.IntN(spread))
		if seed%3 == 0 {
			return Host(fmt.Sprintf("[2001:db8:0:%x::%x]:%d", host/40, host, 52+rng.IntN(2)))
		}
		return Host(fmt.Sprintf("10.0.%d.%d:%d", host/40, host%40, 52+rng.IntN(2)))
	}
	var waiting [][]byte
	for len(records) < n {
		p := end(80).To(end(6))
		if rng.IntN(3) == 0 {
			p = p.Dest.To(p.From)
		}
		p.ID = uint16(len(records))
		pieces := [][]byte{p.With([]uint8{packet.SYN, packet.SYN | packet.ACK, packet.ACK, packet.ACK, packet.ACK | packet.FIN, packet.RST}[rng.IntN(6)]).Seq(rng.Uint32N(3)).Data(rng.IntN(3) * 300).IP()}
		switch rng.IntN(12) {
		case 0:
			pieces = p.UDP(1000).Fragments(400)[rng.IntN(2):]
		case 1, 2:
			pieces[0] = p.UDP(rng.IntN(100)).IP()
		case 3:
			pieces[0] = p.ICMP(8, 0, 56).IP()
		}
		for _, ip := range pieces {
			if size += int64(len(ip)); p.ID%10 == 0 {
				ip = inVXLAN("10.9.0.1", "10.9.0.2", ip).IP()
			}
			waiting = slices.Insert(waiting, rng.IntN(len(waiting)+1), ip)
		}
		for len(waiting) > 3 || len(waiting) > 0 && len(records) >= n-3 {
			if now += 1 + time.Duration(rng.Int64N(int64(4*ms))); rng.IntN(400) == 0 {
				now += time.Duration(rng.Int64N(int64(14 * sec)))
			}
			at := now
			if unruly && rng.IntN(30) == 0 {
				at += []time.Duration{-3 * ms, -500 * ms, time.Hour, -time.Hour}[rng.IntN(4)]
			} else if unruly && rng.IntN(1500) == 0 {
				now -= time.Minute
			}
			records, waiting = append(records, Raw(at, capture.Ethernet, Framed(waiting[0]))), waiting[1:]
		}
	}
	return records, size
}

// brisk makes every timeout matter within a medley.
func brisk(seed uint64) setup {
	return setup{change: func(s *features.Settings) {
		s.IdleTimeout, s.ActiveTimeout, s.ActivityGap, s.FlowWindow = 3*sec, 5*sec, 500*ms, time.Duration(seed%2)*2*sec
	}}
}

func sameRows(t *testing.T, what string, want, got metered) {
	t.Helper()
	if len(want.flows) < 100 || len(want.windows) < 10 {
		t.Fatalf("%d flows and %d windows prove little", len(want.flows), len(want.windows))
	}
	for _, pair := range [][2][]row{{want.flows, got.flows}, {want.windows, got.windows}} {
		if len(pair[0]) != len(pair[1]) {
			t.Fatalf("%s: %d rows, want %d", what, len(pair[1]), len(pair[0]))
		}
		for i := range pair[0] {
			if !reflect.DeepEqual(pair[0][i], pair[1][i]) {
				t.Fatalf("%s: row %d: %s", what, i, cmp.Diff(pair[0][i], pair[1][i]))
			}
		}
	}
}

func TestRowsDoNotDependOnWorkersOrBlocks(t *testing.T) {
	for seed := range uint64(4) {
		records, _ := medley(seed, 2000, true)
		s := brisk(seed)
		want := s.run(t, Source(1000, records...))
		for _, s.workers = range []int{2, 7, 64} {
			sameRows(t, fmt.Sprint("seed ", seed, ", workers ", s.workers), want, s.run(t, Source(3*s.workers, records...)))
		}
	}
}

func TestAHugeChunkGivesTheSameRows(t *testing.T) {
	records, _ := medley(1, 10_000, true)
	s := setup{columns: []string{"start_time", "src_ip", "fwd_bytes"}}
	sameRows(t, "one block", s.run(t, Source(100, records...)), s.run(t, Source(len(records), records...)))
}

// failing is a source that ends with an error.
type failing struct{ capture.Source }

var errBroken = errors.New("broken")

func (f failing) Next(ctx context.Context) (capture.Chunk, error) {
	chunk, err := f.Source.Next(ctx)
	if err != nil {
		err = errBroken
	}
	return chunk, err
}

func TestEveryStepBeforeAReadErrorIsJudged(t *testing.T) {
	var records []capture.Record
	for step := range 300 {
		records = append(records, At(time.Duration(step)*capture.Step, Client.To(Server).SYN()))
	}
	for _, workers := range []int{1, 2, 8} {
		steps := 0
		_, err := pipeline.Run(t.Context(), failing{Source(100*workers, records...)}, pipeline.Job{
			Workers: workers, Judge: window.NewJudge(window.Options{}),
			Windows: func([]*window.Row, *column.Batch) error { steps++; return nil },
		})
		if !errors.Is(err, errBroken) || steps != len(records)-1 {
			t.Errorf("%d workers judged %d steps, with error %v", workers, steps, err)
		}
	}
}

func TestAColumnDoesNotDependOnWhichOthersAreChosen(t *testing.T) {
	records, _ := medley(1, 500, true)
	sums := func(names ...string) map[string]float64 {
		sums := map[string]float64{}
		for _, r := range (setup{columns: names}).run(t, Source(100, records...)).flows {
			for name, v := range r {
				sums[name] += float64(crc32.ChecksumIEEE(fmt.Append(nil, v)))
			}
		}
		return sums
	}
	all, sets := sums(), map[string][]string{}
	for _, c := range flow.Select(nil).Columns() {
		sets[c.Set] = append(sets[c.Set], c.Name)
	}
	for _, names := range sets {
		for name, sum := range sums(append(names, "start_time", "src_ip")...) {
			if name != "" && sum != all[name] { // "" holds the whole row, for sorting
				t.Errorf("%s differs when only its set is chosen", name)
			}
		}
	}
}

func TestTotalsHoldUnderAnySplitWorkersAndCap(t *testing.T) {
	evictions := 0
	for seed := range uint64(20) {
		rng, dir := rand.New(rand.NewPCG(seed, 1)), t.TempDir()
		records, size := medley(seed, 4000, seed%2 == 0)
		parts, at := make([][]capture.Record, 1+rng.IntN(6)), 0
		for _, rec := range records {
			if rng.IntN(1+int(seed)*40) == 0 {
				at = rng.IntN(len(parts))
			}
			parts[at] = append(parts[at], rec)
		}
		for i, part := range parts {
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), Pcap(part...), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		source, err := files.Open(dir)
		if err != nil {
			t.Fatal(err)
		}
		s := setup{workers: 1 + rng.IntN(8), memory: 1 << rng.IntN(24), columns: []string{"fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "end_reason", "start_time", "community_id", "first_sizes"}}
		got := s.run(t, source)
		if p, b := total(got.flows, "fwd_packets", "bwd_packets"), total(got.flows, "fwd_bytes", "bwd_bytes"); p != int64(len(records)) || p != got.Packets.Used || b != size {
			t.Errorf("seed %d: %d packets and %d bytes, want %d and %d", seed, p, b, len(records), size)
		}
		if slices.ContainsFunc(got.flows, func(r row) bool { return r["end_reason"] == "evicted" }) {
			evictions++
		}
	}
	if evictions < 5 {
		t.Errorf("only %d runs reached their cap", evictions)
	}
}

// stepper drives meters and a judge by hand, so that it can stop between two steps.
type stepper struct {
	setup
	t      *testing.T
	meters []*features.Meter
	judge  *window.Judge
	step   int64
	metered
}

func (s *stepper) check(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *stepper) owner(lane uint8) int { return int(lane) % len(s.meters) }

func (s *stepper) start(meters int) {
	config := s.config()
	s.meters, s.judge = nil, window.NewJudge(window.Options{})
	for range meters {
		s.meters = append(s.meters, features.NewMeter(config, nil, func(b *column.Batch) error {
			s.flows = append(s.flows, rowsOf(s.t, b)...)
			return nil
		}))
	}
}

func (s *stepper) add(records []capture.Record) error {
	for i := range records {
		headers, _ := packet.Decode(nil, &records[i])
		s.check(s.meters[s.owner(headers[0].Lane)].Add(headers))
	}
	return nil
}

func (s *stepper) mark(m capture.Mark) {
	var summaries []*window.Summary
	for _, meter := range s.meters {
		summary := &window.Summary{}
		summed, err := meter.Mark(m, summary)
		if s.check(err); summed {
			summaries = append(summaries, summary)
		}
	}
	if s.step = m.Step; summaries != nil {
		_, batch := s.judge.Close(summaries)
		s.windows = append(s.windows, rowsOf(s.t, batch)...)
	}
}

// restore replaces the meters and the judge with new ones that have their state.
func (s *stepper) restore() {
	var state bytes.Buffer
	enc, dec := gob.NewEncoder(&state), gob.NewDecoder(&state)
	for _, m := range s.meters {
		saved, err := m.Save()
		s.check(errors.Join(err, enc.Encode(saved)))
	}
	s.check(s.judge.Save(enc))
	s.start(len(s.meters))
	for _, m := range s.meters {
		var saved features.Saved
		s.check(dec.Decode(&saved))
		m.Restore(&saved)
	}
	s.check(s.judge.Restore(dec))
}

func TestRowsAreTheSameAfterRestoringInEveryStep(t *testing.T) {
	for seed := range uint64(2) {
		records, _ := medley(seed+4, 1500, false)
		all, err := Drain(context.Background(), Source(100, records...))
		s := &stepper{setup: brisk(seed), t: t}
		s.check(err)
		s.start(1 + int(seed))
		s.check(capture.Runs(all.Records, all.Marks, func(records []capture.Record) error {
			at := int(s.step) % (len(records) + 1)
			s.check(s.add(records[:at]))
			s.restore()
			return s.add(records[at:])
		}, func(m capture.Mark) error {
			s.mark(m)
			return nil
		}))
		s.mark(capture.Mark{Step: s.step + 1, Restart: true})
		sortFlows(s.flows)
		sameRows(t, fmt.Sprint("seed ", seed), s.run(t, Source(100, records...)), s.metered)
	}
}

// A window's counts are checked against a plain count of the packets.
func TestWindowCountsAreExact(t *testing.T) {
	records, _ := medley(1, 6000, false)
	var headers []packet.Header
	for i := range records {
		decoded, _ := packet.Decode(nil, &records[i])
		headers = append(headers, decoded[0])
	}
	hosts := 0
	for _, r := range (setup{workers: 3, columns: []string{"start_time"}}).run(t, Source(50, records...)).windows {
		if strings.Contains(r["target"].(string), "/") {
			continue
		}
		end, target, want := int64(r["time"].(float64))*1000, packet.AddrOf(Host(r["target"].(string)+":0").Addr()), map[string]int{}
		for name, from := range map[string]int64{"packets_step": end - 1e8, "packets_1s": end - 1e9, "packets_10s": ((end-1)/1e9 - 9) * 1e9} {
			for _, h := range headers {
				if h.Dst == target && from <= h.Time && h.Time < end {
					want[name]++
				}
			}
		}
		expect(t, []row{r}, row{"packets_step": want["packets_step"], "packets_1s": want["packets_1s"], "packets_10s": want["packets_10s"]})
		hosts++
	}
	if hosts < 20 {
		t.Errorf("only %d rows", hosts)
	}
}
