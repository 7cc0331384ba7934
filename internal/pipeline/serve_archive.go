package pipeline

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"weir/capture/archive"
	"weir/capture/topic"
	"weir/internal/kafka"
	"weir/internal/service"
)

// An archiver is a member that stores a topic.
type archiver struct {
	*service.Group

	mu   sync.Mutex
	done Replayed
}

// An archiveTask stores one partition. It keeps the runs apart, so no probe waits for another, and none is too late.
type archiveTask struct {
	*archiver
	archive   *archive.Archive // guarded
	claim     service.Claim
	partition int
	saved     savedArchive

	pages    chan kafka.Page // closed at the end, or with fetchErr set
	fetchErr error
	stop     func()

	changed      bool
	held, synced time.Time
	message      topic.Message
	foreign      int64
	account      Replayed
}

type savedArchive struct {
	Started bool
	Offset  int64
	Runs    []*archivedRun
}

type archivedRun struct {
	ID       string
	Sequence int64 // of its next message
	Stream   *archive.Stream

	heard, warned time.Time
}

const (
	// quiet is the silence after which a run's segments are sealed.
	quiet = 10 * time.Second
	// lease is how long an owner writes without looking for a newer one, which waits that out.
	lease = 100 * time.Millisecond
	// rememberedRuns is enough to know a repeated message.
	rememberedRuns = 1000
)

func (t *archiveTask) Restore(dec *gob.Decoder) error { return dec.Decode(&t.saved) }

func (t *archiveTask) Start(ctx context.Context) error {
	if t.archive = t.archive.Guarded(t.hold); t.claim.Owner() > 1 {
		time.Sleep(2 * lease)
	}
	for _, r := range t.saved.Runs {
		r.heard = time.Now()
		if err := t.archive.Resume(r.Stream); err != nil {
			return err
		}
	}
	log, span, err := kafka.OpenPartition(ctx, t.At, t.partition, !t.UntilEnd)
	if err != nil {
		return brokerFault(err)
	}
	if !t.saved.Started {
		t.saved.Started, t.saved.Offset, t.changed = true, t.Group.Start(t.partition), true
	}
	t.pages = make(chan kafka.Page, 2)
	ctx, t.stop = context.WithCancel(ctx)
	go t.fetch(ctx, log, kafka.Span{Start: t.saved.Offset, End: span.End})
	return nil
}

// fetch runs by itself, so that a broker that is away keeps no packet from the disk.
func (t *archiveTask) fetch(ctx context.Context, log *kafka.Log, span kafka.Span) {
	defer close(t.pages)
	defer log.Close()
	for end := span.End; !t.UntilEnd || span.Start < end; {
		pages := []kafka.Page{{Partition: t.partition, From: span.Start, End: span.End}}
		if t.fetchErr = log.Fetch(ctx, pages); t.fetchErr != nil {
			return
		}
		select {
		case t.pages <- pages[0]:
			span = kafka.Span{Start: pages[0].Next, End: pages[0].End}
		case <-ctx.Done():
		}
	}
}

func (t *archiveTask) Work(ctx context.Context) (err error) {
	for err == nil {
		select {
		case page, ok := <-t.pages:
			if ok {
				err = t.store(page)
			} else if t.fetchErr != nil && !errors.Is(t.fetchErr, context.Canceled) {
				return service.Fatal(t.fetchErr)
			} else {
				return cmp.Or(t.settle(0), io.EOF)
			}
		case <-time.After(syncEvery / 4):
		case <-ctx.Done():
			if errors.Is(ctx.Err(), context.DeadlineExceeded) {
				return nil
			}
			return t.settle(0)
		}
		if err == nil && time.Since(t.synced) >= syncEvery {
			err = t.settle(quiet)
		}
	}
	return err
}

// hold makes sure that a process that was paused writes nothing to files that have a new owner.
func (t *archiveTask) hold() error {
	for time.Since(t.held) >= lease {
		asked := time.Now()
		if err := t.claim.Held(); err != nil {
			return err
		}
		// An answer from before a pause is worth nothing, but a slow server must not stop all work.
		if t.held = asked; time.Since(asked) < time.Second {
			break
		}
	}
	return nil
}

// settle syncs the open segments, and seals those of runs that have been silent for so long.
func (t *archiveTask) settle(silence time.Duration) error {
	t.synced = time.Now()
	for _, r := range t.saved.Runs {
		if len(r.Stream.Drafts) == 0 {
			continue
		}
		finish := r.Stream.Sync
		if time.Since(r.heard) >= silence && !r.Stream.Repeating() {
			finish, t.changed = r.Stream.Seal, true
		}
		if err := finish(); err != nil {
			return err
		}
	}
	return nil
}

func (t *archiveTask) store(page kafka.Page) error {
	if page.Next == t.saved.Offset {
		return nil
	}
	if page.Expired {
		t.warn("%d messages of partition %d expired before they were archived", page.Next-page.From, t.partition)
	}
	for _, record := range page.Records {
		if sound, err := t.message.Parse(record); err != nil {
			return service.Fatal(fmt.Errorf("%s: %w", t.At, err))
		} else if !sound {
			t.foreign++
		} else if err := t.add(&t.message); err != nil {
			return err
		}
	}
	if t.saved.Offset, t.changed = page.Next, true; page.Next >= page.End && t.foreign > 0 && len(t.saved.Runs) == 0 {
		return service.Fatal(topic.Foreign(t.At.String(), t.foreign))
	}
	return nil
}

func (t *archiveTask) add(m *topic.Message) error {
	r := t.run(m)
	s := r.Stream
	if r.heard = time.Now(); m.Sequence < r.Sequence {
		return nil // a repeat, as tools that mirror topics make them
	}
	if lost := m.Sequence - r.Sequence; lost > 0 {
		t.warn("probe %q lost %d of its messages in partition %d: they are missing from the topic, or damaged", m.Probe, lost, t.partition)
		if err := s.Seal(); err != nil {
			return err
		}
		s.Lost += lost
	}
	if m.Drops > s.Drops && time.Since(r.warned) > time.Minute && t.partition == 0 {
		r.warned = time.Now()
		t.warn("probe %q has dropped %d packets before sending them", m.Probe, m.Drops)
	}
	r.Sequence, s.Drops = m.Sequence+1, max(s.Drops, m.Drops)
	if m.Stepped {
		if err := s.Place(m.Restarts, m.Step); err != nil {
			return err
		}
	}
	t.account.add(m.Records)
	if err := s.Write(m.Sequence, m.Chunk); err != nil || !m.End {
		return err
	}
	return s.Seal()
}

func (t *archiveTask) run(m *topic.Message) *archivedRun {
	runs := t.saved.Runs
	for _, r := range slices.Backward(runs) {
		if r.ID == m.Run {
			return r
		}
	}
	if i := slices.IndexFunc(runs, func(r *archivedRun) bool { return time.Since(r.heard) > quiet && len(r.Stream.Drafts) == 0 }); i >= 0 && len(runs) > rememberedRuns {
		runs = slices.Delete(runs, i, i+1)
	}
	r := &archivedRun{ID: m.Run, Stream: t.archive.NewStream(archive.Track{Probe: m.Probe, Run: m.Run, Partition: t.partition, Partitions: m.Partitions})}
	if t.Midway {
		r.Sequence = m.Sequence
	}
	t.saved.Runs = append(runs, r)
	return r
}

func (t *archiveTask) warn(format string, args ...any) {
	const most = 100
	sentence := fmt.Sprintf(format, args...)
	if !t.UntilEnd {
		slog.Warn(sentence, "topic", t.At)
	}
	if len(t.account.Warnings) < most {
		t.account.Warnings = append(t.account.Warnings, t.At.String()+": "+sentence)
	}
}

func (t *archiveTask) Checkpoint() (*service.Checkpoint, error) {
	if err := t.settle(quiet); err != nil || !t.changed {
		return nil, err
	}
	saved := savedArchive{Started: true, Offset: t.saved.Offset}
	for _, r := range t.saved.Runs {
		saved.Runs = append(saved.Runs, &archivedRun{ID: r.ID, Sequence: r.Sequence, Stream: r.Stream.Copy()})
	}
	packets, bytes := t.account.Packets, t.account.Bytes
	t.changed, t.account.Packets, t.account.Bytes = false, 0, 0
	return &service.Checkpoint{Save: func(enc *gob.Encoder) error { return enc.Encode(saved) }, Offset: saved.Offset, Publish: func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.done.Packets, t.done.Bytes = t.done.Packets+packets, t.done.Bytes+bytes
		return nil
	}}, nil
}

func (t *archiveTask) Close() {
	if t.stop != nil {
		t.stop()
	}
	for _, r := range t.saved.Runs {
		r.Stream.Abandon()
	}
	if t.foreign > 0 {
		t.warn("%d messages of partition %d were passed over, as they hold no packets from Weir", t.foreign, t.partition)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done.Warnings = append(t.done.Warnings, t.account.Warnings...)
}
