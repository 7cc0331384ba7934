package relay

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/internal/kafka"
)

// A Receiver gives the judge whole steps. It fetches a partition only when that
// has run dry, so one that is far ahead waits on the broker.
type Receiver struct {
	Match
	at, packets     kafka.Location
	stalled, warned time.Time // since when a step has waited, and when that was last said
	log             *kafka.Log
	cursors         []cursor
}

type cursor struct {
	next, end int64
	begun     map[string]*draft // by sender, since one that was replaced may go on for a moment
}

type draft struct {
	offset int64
	parts  [][]byte
}

// NewReceiver goes on from a saved match, or from the start if that is empty.
func NewReceiver(ctx context.Context, at, packets kafka.Location, saved Match) (*Receiver, error) {
	if err := kafka.Provide(ctx, at); err != nil {
		return nil, err
	}
	at.Newest = false
	log, spans, err := kafka.OpenLog(ctx, at, true)
	if err != nil {
		return nil, err
	}
	r := &Receiver{Match: saved, at: at, packets: packets, log: log}
	r.widen(len(spans))
	return r, nil
}

// Next returns the parts of the next step, and whether the stream ends or restarts after it.
func (r *Receiver) Next(ctx context.Context) (parts []*Step, last bool, err error) {
	for ctx.Err() == nil {
		if parts, last = r.next(); parts != nil {
			r.stalled = time.Time{}
			return parts, last, nil
		}
		if r.inquire(ctx) {
			continue
		}
		if err := r.fetch(ctx); errors.Is(err, kerr.OffsetOutOfRange) || errors.Is(err, kafka.ErrNoTopic) {
			return nil, false, fmt.Errorf("%w; the group's topic of summaries was deleted or has lost messages, so start afresh under another --group", err)
		} else if err != nil {
			return nil, false, err
		}
	}
	return nil, false, ctx.Err()
}

// inquire looks into a step that has waited for a while. It waits no more for a
// partition whose packets have all expired, and reports whether it has looked.
func (r *Receiver) inquire(ctx context.Context) bool {
	lead := r.lead()
	if lead == nil || r.stalled.IsZero() {
		r.stalled = time.Now()
	}
	if time.Since(r.stalled) < 2*time.Second {
		return false
	}
	r.stalled, r.packets.Newest = time.Now(), false
	log, spans, err := kafka.OpenLog(ctx, r.packets, false)
	if err != nil { // the partitions' owners report it
		return false
	}
	log.Close()
	for i, span := range spans[:min(len(spans), len(r.Feeds))] {
		switch f := &r.Feeds[i]; {
		case !r.awaits(lead, i):
		case span.Start == span.End && !f.Joined:
			f.excused = lead.Stretches
			slog.Warn("judging a run without a partition whose messages have all expired", "topic", r.packets, "partition", i)
		case time.Since(r.warned) > time.Minute:
			r.warned = time.Now()
			slog.Warn("verdicts wait for a partition that is behind, or between two owners", "topic", r.packets, "partition", i)
		}
	}
	return true
}

// Drained reports whether no later step is known of.
func (r *Receiver) Drained() bool {
	for i, c := range r.cursors {
		if c.next < c.end || len(r.Feeds[i].queue) > 0 {
			return false
		}
	}
	return true
}

func (r *Receiver) fetch(ctx context.Context) error {
	if len(r.cursors) < len(r.Feeds) { // its owner adds a partition
		if _, err := r.log.Spans(ctx, len(r.Feeds)); err != nil {
			return err
		}
		for _, f := range r.Feeds[len(r.cursors):] {
			r.cursors = append(r.cursors, cursor{next: f.Offset, begun: map[string]*draft{}})
		}
	}
	var pages []kafka.Page
	for i, c := range r.cursors {
		if len(r.Feeds[i].queue) == 0 {
			pages = append(pages, kafka.Page{Partition: i, From: c.next, End: c.end})
		}
	}
	if err := r.log.Fetch(ctx, pages); err != nil {
		return err
	}
	for _, page := range pages {
		if page.Expired {
			slog.Warn("summaries were deleted before they were judged", "topic", r.at, "count", page.Next-page.From)
		}
		c, f := &r.cursors[page.Partition], &r.Feeds[page.Partition]
		c.next, c.end = page.Next, page.End
		for _, record := range page.Records {
			step, err := c.assemble(record.Key, record.Value, record.Offset)
			if err != nil {
				return fmt.Errorf("%s: %w", r.at, err)
			}
			if step != nil {
				f.queue = append(f.queue, step)
			}
		}
	}
	return nil
}

// assemble returns a step once its last part is there.
func (c *cursor) assemble(key, value []byte, offset int64) (*Step, error) {
	sender, part, parts := "", 1, 1
	_, _ = fmt.Sscanf(string(key), keyForm, &sender, &part, &parts) // decode refuses what is foreign
	if part == 1 {
		c.begun[sender] = &draft{offset: offset}
	}
	d := c.begun[sender]
	if d == nil {
		return nil, nil // it began before the checkpoint
	}
	if d.parts = append(d.parts, value); part < parts {
		return nil, nil
	}
	delete(c.begun, sender)
	if parts > 1 {
		value = bytes.Join(d.parts, nil)
	}
	step, err := decode(value)
	if err == nil {
		step.offset = d.offset
	}
	return step, err
}

// Trim deletes the messages that a saved match will not ask for.
func (r *Receiver) Trim(ctx context.Context, saved Match) error {
	offsets := map[int]int64{}
	for i, f := range saved.Feeds {
		if f.Offset > 0 { // else the partition may not exist yet
			offsets[i] = f.Offset
		}
	}
	return r.log.Trim(ctx, offsets)
}

// Close disconnects.
func (r *Receiver) Close() { r.log.Close() }
