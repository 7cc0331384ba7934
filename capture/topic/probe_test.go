package topic

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/capture"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testenv"
)

func (p *Probe) awaitStored(packets int64) {
	for ; ; time.Sleep(time.Millisecond) {
		p.mu.Lock()
		done := p.stored >= packets && p.reached
		p.mu.Unlock()
		if done {
			return
		}
	}
}

func TestABacklogKeepsEachPacketInItsStepOrCountsIt(t *testing.T) {
	frame := make([]byte, maxFrame)
	testenv.Check(t, func(t *rapid.T) {
		b := newBacklog(2 * pieceSize)
		var in, out position
		var written, read, drops int64
		take := func() bool {
			p := b.take()
			if p == nil {
				return false
			}
			drops += p.drops
			check(capture.Runs(p.Records, p.Marks, func(records []capture.Record) error {
				for _, r := range records {
					equal(t, r.Time, out.step)
					read++
				}
				return nil
			}, func(m capture.Mark) error {
				if m.Step <= out.step && !m.Restart {
					t.Fatalf("step %d follows %d without a restart", m.Step, out.step)
				}
				out.pass(m)
				return nil
			}))
			p.release()
			return true
		}
		for _, action := range rapid.SliceOfN(rapid.IntRange(0, 9), 20, 60).Draw(t, "actions") {
			switch action {
			case 0:
				take()
			case 1, 2, 3:
				m := capture.Mark{Step: in.step + 1}
				if action == 3 {
					m = capture.Mark{Step: in.step / 2, Restart: true}
				}
				in.pass(m)
				b.mark(m)
			default:
				if written++; b.add([]capture.Record{{Data: frame[:maxFrame>>(action-4)], Time: in.step}}) == 0 {
					b.drop(1)
				}
			}
			if len(b.pieces) > 2 {
				t.Fatal("the backlog is over its limit")
			}
		}
		for take() {
		}
		equal(t, []int64{written, in.step, b.dropped}, []int64{read + drops, out.step, drops})
	})
}

func TestAProbeWaitsForABrokerThatIsOnlySlow(t *testing.T) {
	location, c := topics(t)(2), traffic(1, 40, 50, 1400)
	p := must(NewProbe(location, "edge", 1))
	check(p.Write(c))
	check(p.Finish(t.Context(), true))
	equal(t, 0, p.Drops())
	s := open(t, location, untilEnd)
	equal(t, inTurn(c).counts(), readAll(t, s).counts())
	wantWarnings(t, s)
}

func TestAProbeMayStartBeforeItsBroker(t *testing.T) {
	t.Parallel()
	b := must(broker.Start(broker.Options{}))
	check(b.Close())
	p, c := must(NewProbe(b.Location("t?timeout=1m"), "edge", 1)), traffic(1, 9, 200, 1400)
	check(p.Write(c))
	b = must(broker.Start(broker.Options{Listen: b.Addr()}))
	defer func() { check(b.Close()) }()
	p.awaitStored(1)
	check(p.Write(traffic(10, 10, 5, 0)))
	check(p.Finish(t.Context(), true))

	s := open(t, b.Location("t"), untilEnd)
	got := readAll(t, s).counts()
	equal(t, inTurn(traffic(10, 10, 5, 0)).counts(), got[len(got)-1:])
	equal(t, int64(len(c.Records)+5), s.Report().Inputs[0].Packets+p.Drops())
	wantWarnings(t, s, fmt.Sprintf("dropped %d packets", p.Drops()))
}

func TestAProbeGoesOnWithABrokerThatHasLostTheTopic(t *testing.T) {
	t.Parallel()
	b := must(broker.Start(broker.Options{}))
	p := must(NewProbe(b.Location("t"), "edge", DefaultBuffer))
	check(p.Write(traffic(1, 1, 20, 0)))
	p.awaitStored(20)
	check(b.Close())
	check(p.Write(traffic(2, 2, 30, 0)))
	time.Sleep(shortStall)
	b = must(broker.Start(broker.Options{Listen: b.Addr()}))
	defer func() { check(b.Close()) }()
	at := must(kafka.Parse(b.Location("t")))
	ctx, found := context.WithTimeout(t.Context(), time.Minute)
	_ = kafka.Read(ctx, at, true, func([]byte) error { found(); return nil })
	check(p.Write(capture.Chunk{Records: traffic(2, 2, 7, 0).Records})) // of the step that is open
	check(p.Finish(t.Context(), true))

	s := open(t, b.Location("t"), untilEnd)
	equal(t, inTurn(traffic(2, 2, 7, 0)).counts(), readAll(t, s).counts())
	equal(t, 30, p.Drops())
	wantWarnings(t, s, "dropped 30 packets")
}

func TestAProbeGivesUpOnlyOnceItsInputHasEnded(t *testing.T) {
	t.Parallel()
	b := must(broker.Start(broker.Options{}))
	p := must(NewProbe(b.Location("t?timeout=1s"), "edge", 1))
	p.awaitStored(0)
	check(b.Close())
	check(p.Write(traffic(1, 40, 50, 1400)))
	select {
	case <-p.Failed():
		t.Fatal(p.err)
	case <-time.After(time.Second):
	}
	if err := p.Finish(t.Context(), true); err == nil || !strings.Contains(err.Error(), "has not answered for 1s") {
		t.Errorf("the error is %v", err)
	}
	equal(t, 2000, p.Drops())
}

func TestMessagesAreCutAtTheSizeAskedFor(t *testing.T) {
	location, c := topics(t)(1)+"&message-size=16KiB", traffic(1, 3, 100, 1000)
	c.Records[150] = udp(1, 40000, c.Records[150].Time)
	check(writer(t, location, c).Close())
	var sizes []int
	check(kafka.Read(t.Context(), must(kafka.Parse(location)), false, func(value []byte) error {
		sizes = append(sizes, len(value))
		return nil
	}))
	slices.Sort(sizes)
	if top := sizes[len(sizes)-2:]; top[0] > 16<<10 || top[0] < 15<<10 || top[1] != len(emptyPcap)+recordHeader+len(c.Records[150].Data) {
		t.Errorf("the messages' sizes are %v", sizes)
	}
	equal(t, inTurn(c).counts(), readAll(t, open(t, location, untilEnd)).counts())
}
