package live

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"weir/capture"
	"weir/internal/testenv"
)

// A scripted ring shows each record some time after its timestamp.
type scripted struct {
	records []capture.Record
	delay   int64
	most    int
}

func (r *scripted) read(now int64) ([]capture.Record, int64, error) {
	n := 0
	for n < min(len(r.records), r.most) && r.records[n].Time < now-r.delay {
		n++
	}
	run := r.records[:n]
	if r.records = r.records[n:]; n == r.most {
		return run, 0, nil
	}
	return run, now - r.delay, nil
}

func (*scripted) drops() int64 { return 0 }
func (*scripted) close()       {}

func TestRingsMergeInOrderAndEachStepClosesOnTime(t *testing.T) {
	testenv.Check(t, func(r *rapid.T) {
		rapid.SyncTest(r, func(r *rapid.T) {
			start, l := time.Now().UnixNano(), &link{Stats: Stats{Interface: "none of this machine's"}}
			var want []capture.Record
			for range rapid.IntRange(1, 4).Draw(r, "rings") {
				ring := &scripted{delay: rapid.Int64Range(0, int64(retire)).Draw(r, "delay"), most: rapid.IntRange(1, 50).Draw(r, "run")}
				for _, after := range slices.Sorted(slices.Values(rapid.SliceOf(rapid.Int64Range(0, 4999)).Draw(r, "times"))) {
					ring.records = append(ring.records, capture.Record{Time: start + after*100_000})
				}
				want, l.feeds = append(want, ring.records...), append(l.feeds, &feed{ring: ring, link: l})
			}
			s := &Source{links: []*link{l}, clock: newClock(Options{Backend: AFPacket})}
			ctx, stop := context.WithTimeout(context.Background(), 950*time.Millisecond)
			defer stop()
			var got []capture.Record
			var steps []int64
			for chunk, err := s.Next(ctx); err == nil; chunk, err = s.Next(ctx) {
				_ = capture.Runs(chunk.Records, chunk.Marks, func(records []capture.Record) error {
					if slices.ContainsFunc(records, func(x capture.Record) bool { return x.Time/int64(capture.Step) != steps[len(steps)-1] }) {
						r.Fatalf("a record is not in its step, after %v", steps)
					}
					got = append(got, records...)
					return nil
				}, func(m capture.Mark) error {
					if late := time.Since(time.Unix(0, m.Step*int64(capture.Step))); len(steps) > 0 && late > retire+2*inFlight {
						r.Fatalf("a step closes after %v", late)
					}
					steps = append(steps, m.Step)
					return nil
				})
			}
			byTime := func(a, b capture.Record) int { return cmp.Compare(a.Time, b.Time) }
			if slices.SortFunc(want, byTime); slices.CompareFunc(got, want, byTime) != 0 || len(steps) != 10 {
				r.Fatalf("%d of %d records, in steps %v", len(got), len(want), steps)
			}
		})
	})
}

func TestAClockThatIsSetBackRestartsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Source{clock: newClock(Options{})}
		s.until += int64(time.Hour)
		s.step = s.until / int64(capture.Step)
		chunk, _ := s.Next(t.Context())
		if len(chunk.Marks) != 1 || !chunk.Marks[0].Restart || !capture.Believed(time.Now().UnixNano(), chunk.Marks[0].Step) || s.Report().Clock.Restarts != 1 {
			t.Errorf("%+v", chunk)
		}
	})
}
