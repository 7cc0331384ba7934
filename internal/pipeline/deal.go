package pipeline

import (
	"context"
	"errors"
	"io"

	"weir/capture"
	"weir/capture/packet"
)

// A dealer decodes the stream and deals the headers out by lane.
type dealer struct {
	workers []*worker
	failed  <-chan struct{}

	owner       [packet.Lanes]*batch
	batches     []*batch
	decoded     []packet.Header
	step        int64
	counts      [packet.Skips]int64
	interrupted bool
}

func (d *dealer) run(ctx context.Context, source capture.Source) error {
	defer func() {
		for _, w := range d.workers {
			close(w.batches.full)
		}
	}()
	for {
		chunk, err := source.Next(ctx)
		d.interrupted = err != nil && errors.Is(err, ctx.Err())
		if d.interrupted || errors.Is(err, io.EOF) {
			d.deal(capture.Chunk{Marks: []capture.Mark{{Step: d.step + 1, Restart: true}}})
			return nil
		}
		if err != nil || !d.deal(chunk) {
			return err
		}
	}
}

// deal reports false if a later stage has failed.
func (d *dealer) deal(chunk capture.Chunk) bool {
	d.batches = d.batches[:0]
	for _, w := range d.workers {
		b := w.batches.take(d.failed)
		if b == nil {
			return false
		}
		b.headers, b.marks = b.headers[:0], b.marks[:0]
		d.batches = append(d.batches, b)
	}
	for lane := range d.owner {
		d.owner[lane] = d.batches[lane%len(d.batches)]
	}
	_ = capture.Runs(chunk.Records, chunk.Marks, d.decode, d.mark) // neither fails
	for i, w := range d.workers {
		w.batches.full <- d.batches[i]
	}
	return true
}

func (d *dealer) mark(m capture.Mark) error {
	d.step = m.Step
	for _, b := range d.batches {
		m.At = len(b.headers)
		b.marks = append(b.marks, m)
	}
	return nil
}

// decodeRun headers are decoded before they are copied, since a copy right
// after the stores that filled a header waits for them.
const decodeRun = 64

func (d *dealer) decode(records []capture.Record) error {
	for len(records) > 0 {
		run, decoded := records[:min(len(records), decodeRun)], d.decoded[:0]
		for i := range run {
			var skip packet.Skip
			decoded, skip = packet.Decode(decoded, &run[i])
			d.counts[skip]++
		}
		for i := range decoded {
			h := &decoded[i]
			if !capture.Believed(h.Time, d.step) {
				h.Time, h.Traits = d.step*int64(capture.Step), h.Traits|packet.Wild
			}
			b := d.owner[h.Lane%packet.Lanes]
			b.headers = append(b.headers, *h)
		}
		records, d.decoded = records[len(run):], decoded
	}
	return nil
}
