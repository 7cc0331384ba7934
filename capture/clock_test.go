package capture_test

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	diff "github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/internal/testenv"
	. "weir/internal/testpacket"
)

const (
	ms   = time.Millisecond
	sec  = time.Second
	year = 365 * 24 * time.Hour
)

// numbered returns records that hold their position in the input.
func numbered(times []time.Duration) (records []capture.Record) {
	for i, at := range times {
		records = append(records, Raw(at, capture.Raw, binary.BigEndian.AppendUint32(nil, uint32(i))))
	}
	return records
}

type clocked struct {
	Order    []int
	Steps    []int64 // of each record, from Epoch
	Disorder capture.Disorder
}

func clock(t rapid.TB, blockSize int, times []time.Duration) (got clocked) {
	source := Source(blockSize, numbered(times)...)
	all, err := Drain(context.Background(), source)
	if err != nil {
		t.Fatal(err)
	}
	step := int64(-1)
	_ = capture.Runs(all.Records, all.Marks, func(records []capture.Record) error {
		for _, r := range records {
			got.Order = append(got.Order, int(binary.BigEndian.Uint32(r.Data)))
			got.Steps = append(got.Steps, step-Epoch.UnixNano()/int64(capture.Step))
		}
		return nil
	}, func(m capture.Mark) error {
		if m.Step <= step && !m.Restart {
			t.Fatalf("step %d follows %d without a restart", m.Step, step)
		}
		step = m.Step
		return nil
	})
	got.Disorder = source.Report().Clock
	return got
}

func TestClock(t *testing.T) {
	const y = int64(year / capture.Step)
	for name, c := range map[string]struct {
		times []time.Duration
		want  clocked
	}{
		"small disorder is mended":    {[]time.Duration{101 * ms, 99 * ms, 102 * ms}, clocked{[]int{1, 0, 2}, []int64{0, 1, 1}, capture.Disorder{Reordered: 1}}},
		"a straggler joins the step":  {[]time.Duration{0, 300 * ms, 301 * ms, 50 * ms, 302 * ms}, clocked{[]int{0, 1, 2, 3, 4}, []int64{0, 3, 3, 3, 3}, capture.Disorder{Late: 1}}},
		"a gap of years is one mark":  {[]time.Duration{0, year, year + ms}, clocked{[]int{0, 1, 2}, []int64{0, y, y}, capture.Disorder{}}},
		"a wild future moves nothing": {[]time.Duration{0, year, ms, 200 * ms}, clocked{[]int{0, 1, 2, 3}, []int64{0, 0, 0, 2}, capture.Disorder{Wild: 1}}},
		"nor does a wild past":        {[]time.Duration{0, -year, ms, 200 * ms}, clocked{[]int{0, 1, 2, 3}, []int64{0, 0, 0, 2}, capture.Disorder{Wild: 1}}},
		"nor a wild first packet":     {[]time.Duration{year, 0, ms, 200 * ms}, clocked{[]int{0, 1, 2, 3}, []int64{0, 0, 0, 2}, capture.Disorder{Wild: 1}}},
		"nor one from an unset clock": {[]time.Duration{-47 * year, 0, ms}, clocked{[]int{0, 1, 2}, []int64{0, 0, 0}, capture.Disorder{Wild: 1}}},
		"a sustained jump restarts": {
			[]time.Duration{10 * sec, 10 * sec, 10 * sec, 10 * sec, 10 * sec, 0, ms, 100 * ms},
			clocked{[]int{0, 1, 2, 3, 4, 5, 6, 7}, []int64{100, 100, 100, 100, 100, 0, 0, 1}, capture.Disorder{Restarts: 1}},
		},
	} {
		if d := diff.Diff(c.want, clock(t, 2, c.times)); d != "" {
			t.Errorf("%s: %s", name, d)
		}
	}
}

func TestAnyTimestampsKeepEveryRecordWhateverTheBlocks(t *testing.T) {
	jump := rapid.SampledFrom([]time.Duration{0, 0, ms, ms, ms, 3 * ms, -ms, -4 * ms, 40 * ms, -40 * ms, sec, 5 * sec, -5 * sec})
	testenv.Check(t, func(t *rapid.T) {
		times := rapid.SliceOfN(jump, 0, 100).Draw(t, "jumps")
		for i := 1; i < len(times); i++ {
			times[i] += times[i-1]
		}
		whole, split := clock(t, 1000, times), clock(t, rapid.IntRange(1, 9).Draw(t, "block"), times)
		if d := diff.Diff(whole, split); d != "" {
			t.Fatal(d)
		}
		slices.Sort(whole.Order)
		if len(slices.Compact(whole.Order)) != len(times) || len(split.Order) != len(times) {
			t.Fatalf("%d records went in, and these came out: %v", len(times), split.Order)
		}
	})
}

func TestDisorderWithinTheSlackIsSorted(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		times := rapid.SliceOfN(rapid.Map(rapid.Int64Range(0, int64(capture.Slack-ms)), func(n int64) time.Duration { return time.Duration(n) }), 1, 120).Draw(t, "jitter")
		want := make([]int, len(times))
		for i := range times {
			times[i], want[i] = times[i]+time.Duration(i)*ms, i
		}
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(times[a], times[b]) })
		if d := diff.Diff(want, clock(t, rapid.IntRange(1, 50).Draw(t, "block"), times).Order); d != "" {
			t.Fatal(d)
		}
	})
}

func TestTimeThatStandsStillHoldsLittleBack(t *testing.T) {
	chunk, err := Source(1, numbered(make([]time.Duration, 5000))...).Next(t.Context())
	if err != nil || len(chunk.Records) > 200 {
		t.Errorf("the first chunk has %d blocks, error %v", len(chunk.Records), err)
	}
}
