package topic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/internal/kafka"
)

// Between gives visit the packets that a topic now holds from one packet time up to
// another, in Unix nanoseconds. They come a partition after the other, and
// are valid during the call. It finds them by bisection, and reads little else.
func Between(ctx context.Context, location string, from, to int64, visit func([]capture.Record)) error {
	at, err := kafka.Parse(location)
	if err != nil {
		return err
	}
	log, spans, err := kafka.OpenLog(ctx, at, false)
	if err != nil {
		return err
	}
	defer log.Close()
	h := &hunt{log: log, from: from, to: to, visit: visit}
	// A short replay can hide between two messages of a live probe. Only reading all finds that.
	for _, thorough := range []bool{false, true} {
		for i, span := range spans {
			if h.partition, h.next = i, span.Start; !thorough {
				err = h.search(ctx, span)
			}
			if err == nil {
				err = h.read(ctx, span.End)
			}
			if err != nil {
				return fmt.Errorf("reading %s again: %w", at, err)
			}
		}
		if h.found {
			break
		}
	}
	return nil
}

type hunt struct {
	log      *kafka.Log
	from, to int64
	visit    func([]capture.Record)
	found    bool
	parsed   int64 // packets

	partition int
	next      int64 // the offsets before it are read or ruled out
	records   []capture.Record
}

// A landmark is the clock of the first packet message in a page.
type landmark struct {
	offset, pageEnd int64
	run             string // empty if there is no such message
	position
	live bool
}

func (l landmark) time() int64 { return l.step * int64(capture.Step) }

// orders reports whether time only goes forward from l to later.
func (l landmark) orders(later landmark) bool {
	return l.live && later.live || l.run != "" && l.run == later.run && l.restarts == later.restarts
}

// search deals with all of a span but its last message.
func (h *hunt) search(ctx context.Context, span kafka.Span) error {
	if span.Start == span.End {
		return nil
	}
	first, err := h.probe(ctx, span.Start)
	if err != nil || first.pageEnd >= span.End {
		return err
	}
	last, err := h.probe(ctx, span.End-1)
	if err != nil {
		return err
	}
	return h.bisect(ctx, first, last)
}

// bisect deals with the messages from low up to high.
func (h *hunt) bisect(ctx context.Context, low, high landmark) error {
	const margin = int64(capture.MaxLag) // for stragglers, and for probes whose clocks differ
	from, to, ordered := h.from-margin, h.to+margin, low.orders(high)
	switch {
	case h.next >= high.offset:
		return nil
	case ordered && (high.time() < from || low.time() >= to):
		h.next = high.offset
		return nil
	case max(low.pageEnd, low.offset+1) >= high.offset || ordered && low.time() >= from && high.time() < to:
		return h.read(ctx, high.offset)
	}
	middle, err := h.probe(ctx, (low.offset+high.offset)/2)
	if err == nil {
		err = h.bisect(ctx, low, middle)
	}
	if err != nil {
		return err
	}
	return h.bisect(ctx, middle, high)
}

func (h *hunt) fetch(ctx context.Context, offset int64) (kafka.Page, error) {
	pages := []kafka.Page{{Partition: h.partition, From: offset, End: offset + 1}}
	err := h.log.Fetch(ctx, pages)
	return pages[0], err
}

func (h *hunt) probe(ctx context.Context, offset int64) (landmark, error) {
	page, err := h.fetch(ctx, offset)
	l := landmark{offset: offset, pageEnd: page.Next}
	for _, record := range page.Records {
		if m, err := parseMessage(record); err == nil {
			l.run, l.position = m.run, position{m.start.restarts, max(m.start.step, 0)} // a run's first has no step
			l.live = record.Timestamp.Sub(time.Unix(0, l.time())).Abs() < liveLag
			break
		}
	}
	return l, err
}

// read visits the messages up to an offset, and the rest of their last page.
func (h *hunt) read(ctx context.Context, end int64) error {
	for h.next < end {
		page, err := h.fetch(ctx, h.next)
		if err != nil {
			return err
		}
		for _, record := range page.Records {
			if err := h.message(record); err != nil {
				return err
			}
		}
		h.next = page.Next
	}
	return nil
}

func (h *hunt) message(record *kgo.Record) error {
	m, err := parseMessage(record)
	if errors.Is(err, errForeign) {
		return nil
	} else if err != nil {
		return err
	}
	if h.records, err = parsePcap(m.pcap, h.records[:0]); err != nil {
		return nil // a Source counts it, and judges none of it
	}
	h.parsed += int64(len(h.records))
	due := h.records[:0]
	for _, rec := range h.records {
		if h.from <= rec.Time && rec.Time < h.to {
			due = append(due, rec)
		}
	}
	if len(due) > 0 {
		h.found = true
		h.visit(due)
	}
	return nil
}
