package pipeline

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"weir/capture"
	"weir/capture/archive"
	"weir/internal/service"
	"weir/internal/store"
)

// syncEvery leaves room for a slow sync within the second that is promised.
const syncEvery = 500 * time.Millisecond

// ArchiveOptions say where packets are kept, and for how long.
type ArchiveOptions struct {
	To        string
	Probe     string // names a stream that is not from a topic; by default the host does
	Retention archive.Retention
}

// Archive adds a stream to an archive, as one run. When ctx is done it ends the run in good order.
func Archive(ctx context.Context, source capture.Source, o ArchiveOptions) (done Replayed, err error) {
	a, err := archive.Create(o.To)
	if err != nil {
		return done, err
	}
	for _, in := range source.Report().Inputs {
		if from, err := archive.Open(in.Name); err == nil && from.Same(a) {
			return done, errors.New(o.To + " is both the input and the output")
		}
	}
	host, _ := os.Hostname()
	stream, start := a.NewStream(archive.Track{Probe: cmp.Or(o.Probe, host), Run: rand.Text(), Partitions: 1}), time.Now()
	defer keepWithin(a, o.Retention)()

	// A pipe may go quiet, so syncing has a goroutine of its own.
	ctx, fail := context.WithCancelCause(ctx)
	var mu sync.Mutex
	var syncErr error
	stop := every(syncEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		if syncErr = cmp.Or(syncErr, stream.Sync()); syncErr != nil {
			fail(syncErr)
		}
	})
	for sequence := int64(0); err == nil; sequence++ {
		var chunk capture.Chunk
		if chunk, err = source.Next(ctx); err == nil {
			mu.Lock()
			err = stream.Write(sequence, chunk)
			mu.Unlock()
			done.add(chunk.Records)
		}
	}
	stop()
	if done.Interrupted = errors.Is(err, ctx.Err()); done.Interrupted || errors.Is(err, io.EOF) {
		err = syncErr
	}
	fail(nil)
	done.To, done.Report, done.Seconds = a.String(), source.Report(), time.Since(start).Seconds()
	return done, cmp.Or(err, stream.Seal())
}

func (r *Replayed) add(records []capture.Record) {
	for i := range records {
		r.Bytes += int64(len(records[i].Data))
	}
	r.Packets += int64(len(records))
}

// ServeArchive stores a topic, alone or with a group's other members. Its state
// is always in the archive, so that no two can store a topic there twice.
func ServeArchive(ctx context.Context, s service.Options, o ArchiveOptions) (Replayed, error) {
	a, err := archive.Create(o.To)
	if err != nil {
		return Replayed{}, err
	}
	s.Fixed = map[string]string{"the command": "archive"}
	s.State, s.ByTopic = store.Join(o.To, ".state"), true
	s.Shared = map[string]string{"--keep": o.Retention.Age.String(), "--keep-size": humanize.Comma(o.Retention.Size)}
	s.Every = cmp.Or(s.Every, 10*time.Second) // it is small, and a new owner reads all that was written since
	g, err := service.Open(ctx, s)
	if errors.Is(err, service.ErrStopped) {
		return Replayed{To: a.String()}, nil
	} else if err != nil {
		return Replayed{}, err
	}
	m, start := &archiver{Group: g, done: Replayed{To: a.String()}}, time.Now()
	// Only a member that was let in may delete, and it does so first, in case the disk is full.
	var admitted sync.Once
	stop := func() {}
	defer func() { stop() }()
	err = g.Run(ctx, func(partition int) []service.Duty {
		admitted.Do(func() { stop = keepWithin(a, o.Retention) })
		return []service.Duty{{Name: dutyName(partition), New: func(_ context.Context, claim service.Claim) service.Task {
			return &archiveTask{archiver: m, archive: a, claim: claim, partition: partition}
		}}}
	})
	m.done.Seconds = time.Since(start).Seconds()
	return m.done, err
}

// keepWithin applies a retention at once, then now and again, and once more when it is stopped.
func keepWithin(a *archive.Archive, r archive.Retention) (stop func()) {
	var next time.Time
	expire := func() {
		start := time.Now()
		if _, err := a.Expire(r, start); err != nil {
			slog.Warn("cannot delete old segments", "archive", a, "cause", err)
		}
		next = time.Now().Add(20 * time.Since(start)) // a large archive takes a while to list
	}
	expire()
	halt := every(time.Second, func() {
		if time.Now().After(next) {
			expire()
		}
	})
	return func() {
		halt()
		expire()
	}
}

// every calls do from a goroutine, until stop has returned.
func every(interval time.Duration, do func()) (stop func()) {
	ticker, stopped := time.NewTicker(interval), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				do()
			case <-stopped:
				return
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}
