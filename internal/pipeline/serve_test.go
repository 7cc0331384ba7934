package pipeline_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/sieve"
	"weir/capture/topic"
	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/infer/alert"
	"weir/internal/pipeline"
	"weir/internal/service"
	. "weir/internal/testpacket"
	"weir/internal/testrows"
	"weir/models"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func briskDataset(t *testing.T) pipeline.ExtractOptions {
	o := pipeline.ExtractOptions{
		Dir: filepath.Join(t.TempDir(), "dataset"), Format: datasets.Parquet, Views: []column.View{column.Flows, column.Windows},
		Settings: features.DefaultSettings(), Memory: pipeline.DefaultMemory,
	}
	brisk(1).change(&o.Settings)
	return o
}

func rowsFrom(t *testing.T, source capture.Source) testrows.Sum {
	o := briskDataset(t)
	_, err := pipeline.Extract(t.Context(), source, o)
	succeed(t, err)
	return testrows.Must(t, o.Dir)
}

func member(t *testing.T, location string) pipeline.ServeOptions {
	return pipeline.ServeOptions{Options: service.Options{Topic: location, Name: "g", State: t.TempDir(), Every: 100 * time.Millisecond}}
}

// serveUntil runs a member until something holds.
func serveUntil(t *testing.T, serve func(context.Context) error, holds func() bool) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 2*time.Minute)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- serve(ctx) }()
	for !holds() {
		select {
		case err := <-ended:
			t.Fatalf("the member ended first, with %v", err)
		case <-time.After(20 * time.Millisecond):
		}
	}
	stop()
	succeed(t, <-ended)
}

// inParts writes a stream to a topic a third at a time, and calls sent after each.
func inParts(t *testing.T, location string, source capture.Source, sent func(packets int64, last bool)) {
	all, err := Drain(t.Context(), source)
	succeed(t, err)
	w, err := topic.NewWriter(t.Context(), location, "edge")
	succeed(t, err)
	for part, from := 1, 0; part <= 3; part++ {
		to := part * len(all.Records) / 3
		chunk := capture.Chunk{Records: all.Records[from:to]}
		for _, m := range all.Marks {
			if m.At >= from && m.At < to {
				m.At -= from
				chunk.Marks = append(chunk.Marks, m)
			}
		}
		if succeed(t, w.Write(chunk)); part == 3 {
			succeed(t, w.Close())
		}
		from = to
		sent(int64(to), part == 3)
	}
}

func TestServicesThatRestartGiveTheRowsOfAFile(t *testing.T) {
	for seed, partitions := range []int{1, 3} {
		t.Run(fmt.Sprint(partitions), func(t *testing.T) {
			t.Parallel()
			records, _ := medley(uint64(seed), 6000, true)
			want := rowsFrom(t, Source(100, records...))
			location, o := replayBroker(t).Location(fmt.Sprint("packets?partitions=", partitions)), briskDataset(t)
			s, stored := member(t, location), pipeline.ArchiveOptions{To: t.TempDir()}
			archived := int64(0)
			inParts(t, location, Source(100, records...), func(packets int64, last bool) {
				serveUntil(t, func(ctx context.Context) error {
					_, err := pipeline.ServeExtract(ctx, s, o)
					return err
				}, func() bool {
					got, _ := testrows.Of(o.Dir)
					return got == want || !last && got.Packets == packets
				})
				done, err := pipeline.ServeArchive(t.Context(), service.Options{Topic: location, UntilEnd: true}, stored)
				succeed(t, err)
				archived += done.Packets
			})
			source, err := pipeline.Open(t.Context(), []string{stored.To}, pipeline.Input{})
			succeed(t, err)
			if got := rowsFrom(t, source); got != want || archived != want.Packets {
				t.Errorf("the archive of %d packets gives %+v, want %+v", archived, got, want)
			}

			job := pipeline.Batch{Archive: stored.To, Options: briskDataset(t)}
			shares, err := job.Plan()
			succeed(t, err)
			if _, err := job.Judge(t.Context()); err == nil || !strings.Contains(err.Error(), "--stage 0 has not finished") {
				t.Errorf("judging too early gives %v", err)
			}
			for share := range shares + 1 { // one is tried twice
				_, err := job.Meter(t.Context(), share%shares)
				succeed(t, err)
			}
			var attempts sync.WaitGroup
			for range 2 {
				attempts.Go(func() { _, _ = job.Judge(t.Context()) })
			}
			attempts.Wait()
			_, err = job.Meter(t.Context(), 0)
			succeed(t, err)
			_, err = job.Judge(t.Context())
			succeed(t, err)
			if got := testrows.Must(t, job.Options.Dir); got != want || shares != partitions {
				t.Errorf("%d shares give %+v, want %+v", shares, got, want)
			}
		})
	}
}

// pulses is a flood that goes on over both restarts.
func pulses(start time.Duration, seconds int) (records []capture.Record) {
	for i := range seconds * 1000 {
		from := Host(fmt.Sprintf("11.%d.%d.%d:%d", i%200, i/200%250, i%251, 1024+i%60000))
		records = append(records, Raw(start+time.Duration(i)*ms, capture.Ethernet, from.To(Host("198.51.100.7:80")).SYN().Frame()))
	}
	return records
}

type alertLog struct {
	mu   sync.Mutex
	byID map[string]string
}

func (l *alertLog) add(a *alert.Alert) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	text, err := json.Marshal(a)
	if l.byID == nil {
		l.byID = map[string]string{}
	}
	l.byID[a.EventID] += string(text)
	return err
}

func (l *alertLog) all() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.byID)
}

func serveDetect(s pipeline.ServeOptions, o pipeline.DetectOptions) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := pipeline.ServeDetect(ctx, s, o, func() error { return nil })
		return err
	}
}

// flagging returns a model that calls every row of a view an attack.
func flagging(t *testing.T, view column.View) *models.Model {
	forest := &models.Forest{Base: make([]float32, 3), Trees: []models.Tree{{Width: 3, Nodes: []models.Node{{}}, Values: []float32{0, 0, 9}}}, Logits: true}
	catalogue := features.Catalogue(view)
	at := slices.IndexFunc(catalogue, func(c column.Column) bool { return c.Name == "fwd_packets" || c.Name == "packets_1s" })
	card := models.Card{View: view, Columns: catalogue[at : at+1], Classes: []string{"benign", "flash_crowd", "ddos"}, Threshold: 0.5, Settings: features.DefaultSettings().Pinned(view)}
	if view == column.Flows {
		card.Settings["flow-window"] = "1s"
	}
	model, err := models.New(card, forest)
	succeed(t, err)
	return model
}

func TestAServiceThatRestartsGivesTheAlertsOfAFile(t *testing.T) {
	for name, model := range map[string]*models.Model{"windows": nil, "flows": flagging(t, column.Flows)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var want, got alertLog
			_, err := pipeline.Detect(t.Context(), Source(100, pulses(0, 24)...), pipeline.DetectOptions{Model: model, Alert: want.add})
			if succeed(t, err); len(want.byID) < 2 {
				t.Fatalf("%v proves little", want.byID)
			}
			location := replayBroker(t).Location("packets?partitions=2")
			s := member(t, location)
			inParts(t, location, Source(100, pulses(0, 24)...), func(_ int64, last bool) {
				start := time.Now()
				serveUntil(t, serveDetect(s, pipeline.DetectOptions{Model: model, Alert: got.add}), func() bool {
					return len(got.all()) == len(want.byID) || !last && len(got.all()) > 0 && time.Since(start) > time.Second
				})
			})
			if !maps.Equal(got.byID, want.byID) {
				t.Errorf("got %v, want %v", got.byID, want.byID)
			}
		})
	}
}

func TestAnIncidentOutlivesItsModel(t *testing.T) {
	var got alertLog
	location := replayBroker(t).Location("packets")
	s, o := member(t, location), pipeline.DetectOptions{Alert: got.add}
	inParts(t, location, Source(100, pulses(0, 6)...), func(_ int64, last bool) {
		serveUntil(t, serveDetect(s, o), func() bool {
			return !last && len(got.all()) > 0 || strings.Contains(fmt.Sprint(got.all()), `"event":"end"`)
		})
		o.Model = flagging(t, column.Windows)
	})
	if all := fmt.Sprint(got.byID); strings.Count(all, `"event":"start"`) != 1 {
		t.Errorf("got %s", all)
	}
}

// live sends a probe's packets of some steps, as new as their messages.
func live(t *testing.T, w *topic.Writer, first time.Time, records []capture.Record) {
	shift := first.UnixNano() - records[0].Time
	for i := range records {
		records[i].Time += shift
	}
	chunk, err := Drain(t.Context(), Source(100, records...))
	succeed(t, err)
	succeed(t, w.Write(chunk))
}

func TestASilentProbeStallsNoVerdictAndItsBacklogIsNoFlood(t *testing.T) {
	var got alertLog
	location, now := replayBroker(t).Location("packets"), time.Now().Add(-40*time.Second)
	probe := func(name string) *topic.Writer {
		w, err := topic.NewWriter(t.Context(), location, name)
		succeed(t, err)
		return w
	}
	talker, silent := probe("talker"), probe("silent")
	// Thirty packets a second are under the floor, but not if half a minute's come in one step.
	trickle := pulses(0, 1)[:900]
	for i := range trickle {
		trickle[i] = Raw(time.Duration(i)*33*ms, capture.Ethernet, Host(fmt.Sprintf("12.0.%d.%d:999", i/200, i%200)).To(Host("203.0.113.9:80")).SYN().Frame())
	}
	live(t, silent, now, trickle[:10])
	live(t, talker, now.Add(5*sec), pulses(0, 30))
	s, returned := member(t, location), false
	serveUntil(t, serveDetect(s, pipeline.DetectOptions{Alert: got.add}), func() bool {
		if !returned && len(got.all()) > 0 {
			returned = true
			live(t, silent, now.Add(time.Second), trickle[10:])
			succeed(t, silent.Close())
			succeed(t, talker.Close())
		}
		return strings.Contains(fmt.Sprint(got.all()), `"event":"end"`)
	})
	if all := fmt.Sprint(got.byID); strings.Contains(all, "203.0.113") {
		t.Errorf("got %s", all)
	}
}

func TestATimeRangeIsCutOutOfAnArchive(t *testing.T) {
	o := pipeline.ArchiveOptions{To: t.TempDir()}
	records := append(pulses(0, 1), append(pulses(59500*ms, 1), pulses(time.Hour, 1)...)...)
	_, err := pipeline.Archive(t.Context(), Source(100, records...), o)
	succeed(t, err)
	source, err := pipeline.Open(t.Context(), []string{o.To}, pipeline.Input{Sieve: sieve.Options{From: Epoch.Add(59950 * ms), Until: Epoch.Add(60120 * ms)}})
	succeed(t, err)
	got, err := Drain(t.Context(), source)
	if succeed(t, err); len(got.Records) != 170 || len(got.Marks) != 3 || got.Marks[0].At != 0 || source.Report().Skipped[sieve.OutOfRange] != 1830 {
		t.Errorf("got %d packets, %v, %+v", len(got.Records), got.Marks, source.Report())
	}
	if _, err := pipeline.Archive(t.Context(), source, o); err == nil {
		t.Error("an archive was added to itself")
	}
}
