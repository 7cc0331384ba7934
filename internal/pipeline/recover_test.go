package pipeline_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/capture/archive"
	"weir/internal/kafka"
	"weir/internal/pipeline"
	"weir/internal/service"
	. "weir/internal/testpacket"
	"weir/internal/testrows"
)

func serveExtract(s pipeline.ServeOptions, o pipeline.ExtractOptions) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := pipeline.ServeExtract(ctx, s, o)
		return err
	}
}

func holdsPackets(dir string, packets int64) func() bool {
	return func() bool {
		got, _ := testrows.Of(dir)
		return got.Packets == packets
	}
}

func refused(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
}

func send(t *testing.T, location string, seconds int) {
	replayWell(t, Source(100, pulses(0, seconds)...), pipeline.ReplayOptions{To: location})
}

func TestAGroupStartsWhereItWasFounded(t *testing.T) {
	location, o := replayBroker(t).Location("packets?start=newest"), briskDataset(t)
	send(t, location, 2)
	s := member(t, location)
	// It is founded, and then fails before any checkpoint.
	taken := o
	taken.Dir = t.TempDir()
	succeed(t, os.WriteFile(filepath.Join(taken.Dir, "other"), nil, 0o600))
	refused(t, serveExtract(s, taken)(t.Context()), "is not empty")
	send(t, location, 1)
	serveUntil(t, serveExtract(s, o), holdsPackets(o.Dir, 1000))

	refused(t, serveExtract(s, briskDataset(t))(t.Context()), "is not the dataset that this group")
	other := o
	other.Settings.IdleTimeout *= 2
	refused(t, serveExtract(s, other)(t.Context()), `--idle-timeout is "3s" there and "6s" here`)
	succeed(t, os.RemoveAll(filepath.Join(s.State, s.Name, "p01")))
	refused(t, serveExtract(s, o)(t.Context()), "p01 is gone")
}

func TestAnExpiredPartitionStallsNoVerdict(t *testing.T) {
	location := replayBroker(t).Location("packets")
	send(t, location, 2)
	at, _ := kafka.Parse(location)
	log, spans, err := kafka.OpenLog(t.Context(), at, false)
	succeed(t, err)
	defer log.Close()
	succeed(t, log.Trim(t.Context(), map[int]int64{2: spans[2].End}))
	var got alertLog
	serveUntil(t, serveDetect(member(t, location), pipeline.DetectOptions{Alert: got.add}), func() bool {
		return strings.Contains(fmt.Sprint(got.all()), `"event":"end"`)
	})
}

func TestOneGroupAtMostStoresATopicInAnArchive(t *testing.T) {
	location, o := replayBroker(t).Location("packets"), pipeline.ArchiveOptions{To: t.TempDir()}
	send(t, location, 1)
	alone := service.Options{Topic: location, UntilEnd: true}
	_, err := pipeline.ServeArchive(t.Context(), alone, o)
	succeed(t, err)
	send(t, location, 2)
	a, err := archive.Open(o.To)
	succeed(t, err)
	var done pipeline.Replayed
	serveUntil(t, func(ctx context.Context) (err error) {
		done, err = pipeline.ServeArchive(ctx, service.Options{Topic: location, Name: "first"}, o)
		return err
	}, func() bool {
		segments, _ := a.List(time.Time{}, time.Time{})
		got, _ := Drain(t.Context(), a.Read(segments, archive.ReadOptions{}))
		return len(got.Records) == 3000
	})
	if done.Packets != 2000 {
		t.Errorf("the group stored %d packets", done.Packets)
	}
	for _, other := range []service.Options{alone, {Topic: location, Name: "second"}} {
		_, err = pipeline.ServeArchive(t.Context(), other, o)
		refused(t, err, `group "first" does this work`)
	}
}
