package topic

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/capture"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testenv"
)

var untilEnd = Options{UntilEnd: true}

func drawRun(t *rapid.T) (c capture.Chunk) {
	step := rapid.Int64Range(0, 50).Draw(t, "first")
	for i := range rapid.IntRange(0, 12).Draw(t, "steps") {
		restart := i > 0 && rapid.IntRange(0, 5).Draw(t, "restart") == 5
		if restart {
			step = rapid.Int64Range(0, step+5).Draw(t, "back")
		} else {
			step += rapid.SampledFrom([]int64{1, 2, 30, 1e9}).Draw(t, "gap")
		}
		c.Marks = append(c.Marks, capture.Mark{At: len(c.Records), Step: step, Restart: restart})
		for range rapid.IntRange(0, 12).Draw(t, "packets") {
			// The timestamp has no say in the step.
			r := udp(rapid.IntRange(0, 20).Draw(t, "host"), rapid.SampledFrom([]int{28, 60, 60, 1500, 65000}).Draw(t, "size"), rapid.Int64Range(1, 4e18).Draw(t, "time"))
			r.Link = rapid.SampledFrom([]capture.Link{capture.Raw, capture.Raw, capture.RawIPv4, capture.Ethernet, 105}).Draw(t, "link")
			r.Wire += rapid.Uint32Range(0, 1).Draw(t, "sliced")
			c.Records = append(c.Records, r)
		}
	}
	return c
}

func TestRunsInTurnComeBackStepForStep(t *testing.T) {
	for _, partitions := range []int{1, 2, 8} {
		t.Run(fmt.Sprint(partitions), func(outer *testing.T) {
			outer.Parallel()
			topic := topics(outer)
			testenv.Check(outer, func(t *rapid.T) {
				location := topic(partitions)
				runs := rapid.SliceOfN(rapid.Custom(drawRun), 1, 3).Draw(t, "runs")
				var warnings []string
				for _, c := range runs {
					if w := writer(outer, location, c); rapid.Bool().Draw(t, "dies") {
						check(w.Abort())
						warnings = append(warnings, "without an end mark")
					} else {
						check(w.Close())
					}
				}
				s := open(outer, location, untilEnd)
				defer s.log.Close()
				s.budget = rapid.SampledFrom([]int{1, 100 << 10, s.budget}).Draw(t, "budget")
				equal(t, inTurn(runs...), readAll(outer, s))
				wantWarnings(t, s, warnings...)
				done, total := s.Progress()
				equal(t, total, done)
			})
		})
	}
}

func TestProbesAreMergedByStepInBoundedMemory(t *testing.T) {
	t.Parallel()
	location := topics(t)(2) + "&compression=none" // so that pages are small
	// The topic holds all 14 MB of one probe before any packet of the other.
	early, late := writer(t, location), writer(t, location)
	check(early.Write(traffic(100, 199, 100, 1400)))
	check(early.Close())
	check(late.Write(traffic(100, 199, 50, 1400)))
	check(late.Close())

	s := open(t, location, untilEnd)
	s.budget = 1 << 20
	var got steps
	for c, err := s.Next(t.Context()); err == nil; c, err = s.Next(t.Context()) {
		if got = got.add(c); s.queued > s.budget+4*2*kafka.PageBytes {
			t.Fatalf("%d bytes are queued", s.queued)
		}
	}
	equal(t, inTurn(traffic(100, 199, 150, 0)).counts(), got.counts())
	wantWarnings(t, s)
}

func TestSparseStepsShareMessages(t *testing.T) {
	t.Parallel()
	location, sparse := topics(t)(8), traffic(1.7e10, 1.7e10+10_000, 1, 0)
	check(writer(t, location, sparse).Close())
	s := open(t, location, untilEnd)
	equal(t, inTurn(sparse), readAll(t, s))
	if _, messages := s.Progress(); messages > 8*8 {
		t.Errorf("it took %d messages", messages)
	}
}

func TestUntilEndLeavesLaterMessages(t *testing.T) {
	t.Parallel()
	location, first := topics(t)(2), traffic(1, 3, 5, 0)
	check(writer(t, location, first).Close())
	s := open(t, location, untilEnd)
	check(writer(t, location, first).Close())
	equal(t, inTurn(first), readAll(t, s))
}

func TestAFollowerGetsEachRunClosedInEitherOrder(t *testing.T) {
	t.Parallel()
	location, replay := topics(t)(4), traffic(10, 20, 5, 0)
	opened := make(chan *Source)
	go func() { opened <- open(t, location, Options{}) }()
	check(writer(t, location, replay).Close())
	want := inTurn(replay, traffic(21, 21, 0, 0))
	before, after, newest := <-opened, open(t, location, Options{}), open(t, location+"&start=newest", Options{})
	equal(t, want, readTo(t, before, nil, 21, true))
	equal(t, want, readTo(t, after, nil, 21, true))

	again := traffic(10, 14, 3, 0)
	check(writer(t, location, again).Close())
	equal(t, inTurn(again, traffic(15, 15, 0, 0)), readTo(t, newest, nil, 15, true))
	equal(t, inTurn(replay, again, traffic(15, 15, 0, 0))[11:], readTo(t, after, nil, 15, true))

	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(time.Millisecond, cancel)
	if _, err := after.Next(ctx); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestJoiningMidwayIsNoLoss(t *testing.T) {
	t.Parallel()
	location := topics(t)(2)
	w := writer(t, location, traffic(1, 5, 2, 0)).sync()
	s := open(t, location+"&start=newest", Options{})
	check(w.Write(traffic(6, 7, 2, 0)))
	check(w.Close())
	equal(t, []string{"5 false 0", "6 false 2", "7 false 2", "8 true 0"}, readTo(t, s, nil, 8, true).counts())
	wantWarnings(t, s)
}

func TestADeadRunDoesNotStallAFollower(t *testing.T) {
	t.Parallel()
	location, replay := topics(t)(2), traffic(10, 20, 5, 0)
	check(writer(t, location, replay).Abort())
	check(writer(t, location, replay).Close())
	s := open(t, location, Options{})
	s.silence = 10 * time.Millisecond
	equal(t, inTurn(replay, replay, traffic(21, 21, 0, 0)), readTo(t, s, nil, 21, true))
	wantWarnings(t, s, "without an end mark")
}

func TestAQuietRunIsKeptOpenByItsHeartbeats(t *testing.T) {
	t.Parallel()
	location := topics(t)(2)
	w := writer(t, location, traffic(1, 1, 2, 0))
	s := open(t, location, Options{})
	s.patience, s.silence = 0, 2*heartbeat
	time.AfterFunc(s.silence+heartbeat/2, func() { check(errors.Join(w.Write(traffic(2, 2, 2, 0)), w.Close())) })
	equal(t, []string{"1 false 2", "2 false 2", "3 true 0"}, readTo(t, s, nil, 3, true).counts())
}

func TestASilentProbeHoldsNobodyUpAndItsBacklogIsNoFlood(t *testing.T) {
	t.Parallel()
	location, now := topics(t)(1), time.Now().UnixNano()/int64(capture.Step)
	steady, shaky := writer(t, location), writer(t, location, traffic(now, now, 1, 0)).sync()
	check(steady.Write(traffic(now, now+99, 1, 0)))
	s := open(t, location, Options{})
	s.patience = 10 * time.Millisecond
	got := readTo(t, s, nil, now+99, false)

	check(shaky.Write(traffic(now+1, now+50, 10, 0)))
	check(shaky.Write(traffic(now+100, now+100, 7, 0)))
	check(errors.Join(shaky.Close(), steady.Close()))
	got = readTo(t, s, got, now+101, true)
	equal(t, []string{fmt.Sprint(now+99, false, 1), fmt.Sprint(now+100, false, 7)}, got.counts()[99:101])
	equal(t, map[string]int64{"late_probe": 500}, s.Report().Skipped)
	wantWarnings(t, s, "500 of its packets came too late")
}

func TestAnOldReplayBesideAnotherRunIsReadAfterIt(t *testing.T) {
	t.Parallel()
	location, recent, old := topics(t)(2), traffic(1000, 1010, 3, 0), traffic(10, 20, 5, 0)
	w := writer(t, location, recent).sync()
	s := open(t, location, Options{})
	got := readTo(t, s, nil, 1010, false)
	check(writer(t, location, old).Close())
	check(w.sync().Write(traffic(1011, 1011, 0, 0)))
	got = readTo(t, s, got, 1011, false)
	check(w.Close())
	want := inTurn(recent).add(traffic(1011, 1011, 0, 0))
	want = append(want, inTurn(recent, old, traffic(21, 21, 0, 0))[11:]...)
	equal(t, want, readTo(t, s, got, 21, true))
}

func TestARunOutlivesABrokerRestart(t *testing.T) {
	t.Parallel()
	options := broker.Options{Dir: t.TempDir()}
	b := must(broker.Start(options))
	location := b.Location("t?timeout=30s")
	w := writer(t, location, traffic(1, 5, 20, 0))
	s := open(t, location, Options{})
	got := readTo(t, s, nil, 5, false)

	options.Listen = b.Addr()
	check(b.Close())
	check(w.Write(traffic(6, 9, 20, 0)))
	b = must(broker.Start(options))
	defer func() { check(b.Close()) }()
	check(w.Close())
	equal(t, inTurn(traffic(1, 9, 20, 0), traffic(10, 10, 0, 0)).counts(), readTo(t, s, got, 10, true).counts())
	wantWarnings(t, s)
}
