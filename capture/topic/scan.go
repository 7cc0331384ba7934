package topic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/internal/kafka"
)

const (
	// liveLag is how old a live probe's step may be when it is sent.
	liveLag = time.Minute
	// messageCost is about what a queued message takes besides its bytes.
	messageCost = 512
)

// tracks yields the pending runs' tracks in a partition.
func (s *Source) tracks(partition int) func(func(*run, *track) bool) {
	return func(yield func(*run, *track) bool) {
		for _, r := range s.pending {
			if partition < len(r.tracks) && !yield(r, &r.tracks[partition]) {
				return
			}
		}
	}
}

// scan hands a page's messages to their tracks.
func (s *Source) scan(ctx context.Context, page kafka.Page) error {
	index := s.index(page.Partition)
	p := s.partitions[index]
	if s.follow {
		p.end = max(page.End, page.Next)
	}
	for _, t := range s.tracks(index) {
		t.taking = page.From <= t.wanted() && (t.hungry || s.fetch.roomy)
	}
	for _, record := range page.Records {
		if record.Offset >= p.end {
			break
		}
		if err := s.route(ctx, record, record.Offset >= p.scanned); err != nil {
			return err
		}
	}
	next := min(page.Next, p.end)
	for _, t := range s.tracks(index) {
		if t.taking {
			t.next = max(t.next, next)
		}
	}
	if gone := next - max(page.From, p.gone); page.Expired && gone > 0 {
		if s.expired, p.gone = s.expired+gone, next; s.follow {
			slog.Warn("messages expired before they were read, and their packets are lost", "topic", s.name, "partition", p.id, "count", gone)
		}
	}
	if fresh := next - p.scanned; fresh > 0 {
		s.scanned.Add(fresh)
		p.scanned = next
	}
	if p.scanned >= p.end {
		p.current = s.fetch.asked
	}
	return nil
}

func (s *Source) route(ctx context.Context, record *kgo.Record, fresh bool) error {
	m, err := parseMessage(record)
	if err != nil && !errors.Is(err, errForeign) {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	var r *run
	if err == nil {
		if r, err = s.runOf(ctx, m); err != nil {
			return err
		}
	}
	if r == nil || m.partitions != r.partitions {
		if fresh {
			s.foreign++
		}
		return nil
	}
	t := &r.tracks[s.index(int(record.Partition))]
	if fresh {
		s.note(r, t, m, record)
	}
	if t.taking && record.Offset >= t.next {
		t.next = record.Offset + 1
		s.enqueue(r, t, m)
	}
	return nil
}

func (s *Source) runOf(ctx context.Context, m *message) (*run, error) {
	if r := s.known[m.run]; r != nil {
		return r, nil
	}
	tracks := int(m.partitions)
	if s.part {
		tracks = 1
	} else if tracks > len(s.partitions) { // the topic has grown
		spans, err := s.log.Spans(ctx, int(m.partitions))
		if err != nil {
			return nil, err
		}
		s.addPartitions(spans)
	}
	r := &run{probe: m.probe, id: m.run, partitions: m.partitions, began: m.sent, tracks: make([]track, tracks), met: time.Now(), advanced: time.Now()}
	for i := range r.tracks {
		r.tracks[i] = track{partition: s.partitions[i], first: math.MaxInt64, last: -1, at: position{step: noStep}}
	}
	s.known[m.run], s.runs = r, append(s.runs, r)
	return r, nil
}

// note learns from a message that is seen for the first time.
func (s *Source) note(r *run, t *track, m *message, record *kgo.Record) {
	if r.state == retired {
		r.state, s.pending = waiting, append(s.pending, r)
	}
	if !t.behind() {
		t.next, t.taking = record.Offset, t.hungry || s.fetch.roomy
	}
	if t.last < 0 && s.midway {
		t.sequence = m.sequence
	}
	t.first, t.last, t.ended = min(t.first, record.Offset), record.Offset, t.ended || m.end

	r.heard, r.drops = time.Now(), max(r.drops, m.drops)
	if m.size() > len(emptyPcap) {
		r.advanced, r.stepped = r.heard, true
	}
	if step := m.firstStep(); step != noStep && record.Timestamp.Sub(time.Unix(0, step*int64(capture.Step))).Abs() < liveLag {
		if r.live = true; r.state == deferred { // it has caught up with the wall clock, and the others may never end
			r.state, r.apart = waiting, false
		}
	}
}

func (s *Source) enqueue(r *run, t *track, m *message) {
	if m.sequence < t.sequence {
		return // a repeat, as tools that mirror topics make them
	}
	r.lost += m.sequence - t.sequence
	t.sequence = m.sequence + 1
	t.queue = append(t.queue, m)
	t.queued += m.size() + messageCost
	s.queued += m.size() + messageCost
}

func (s *Source) dequeue(t *track) *message {
	m := t.queue[0]
	t.queue[0], t.queue = nil, t.queue[1:]
	t.queued -= m.size() + messageCost
	s.queued -= m.size() + messageCost
	return m
}
