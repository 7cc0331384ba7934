package pipeline

import (
	"context"
	"errors"
	"io"
	"slices"

	"weir/capture"
	"weir/capture/packet"
)

// A dealer decodes the stream and deals the headers out by lane.
type dealer struct {
	source capture.Source
	rest   capture.Chunk // of the source's last chunk

	batches     []batch
	owner       [packet.Lanes]*batch
	decoded     []packet.Header
	step        int64
	counts      [packet.Skips]int64
	interrupted bool
}

// deal fills the workers' batches from the next chunk. It reports whether the
// one after it is at hand, and whether this was the last.
func (d *dealer) deal(ctx context.Context, batches []batch) (stored, last bool, err error) {
	if len(d.rest.Records) == 0 {
		d.rest, err = d.source.Next(ctx)
		d.interrupted = err != nil && errors.Is(err, ctx.Err())
		if last = d.interrupted || errors.Is(err, io.EOF); last {
			d.rest = capture.Chunk{Marks: []capture.Mark{{Step: d.step + 1, Restart: true}}}
		} else if err != nil {
			return false, false, err
		}
	}
	chunk := d.cut()
	d.batches = batches
	for i := range batches {
		batches[i].headers, batches[i].marks = batches[i].headers[:0], batches[i].marks[:0]
	}
	for lane := range d.owner {
		d.owner[lane] = &batches[lane%len(batches)]
	}
	return chunk.Stored, last, capture.Runs(chunk.Records, chunk.Marks, d.decode, d.mark)
}

// maxDealt records go into one set of batches. A source may give a hundred times as many at once.
const maxDealt = 4096

// cut takes up to maxDealt records, with their marks, from the rest.
func (d *dealer) cut() (chunk capture.Chunk) {
	if len(d.rest.Records) <= maxDealt {
		chunk, d.rest = d.rest, capture.Chunk{}
		return chunk
	}
	n, _ := slices.BinarySearchFunc(d.rest.Marks, maxDealt, func(m capture.Mark, at int) int { return m.At - at })
	chunk = capture.Chunk{Records: d.rest.Records[:maxDealt], Marks: d.rest.Marks[:n], Stored: true}
	d.rest.Records, d.rest.Marks = d.rest.Records[maxDealt:], slices.Clone(d.rest.Marks[n:])
	for i := range d.rest.Marks {
		d.rest.Marks[i].At -= maxDealt
	}
	return chunk
}

func (d *dealer) mark(m capture.Mark) error {
	d.step = m.Step
	for i := range d.batches {
		b := &d.batches[i]
		m.At = len(b.headers)
		b.marks = append(b.marks, m)
	}
	return nil
}

// decodeRun headers are decoded before they are copied, since a copy right
// after the stores that filled a header waits for them.
const decodeRun = 64

func (d *dealer) decode(records []capture.Record) error {
	for run := range slices.Chunk(records, decodeRun) {
		d.decoded = packet.DecodeAll(d.decoded[:0], run, &d.counts)
		for i := range d.batches {
			d.batches[i].headers = slices.Grow(d.batches[i].headers, len(d.decoded))
		}
		d.spread(d.decoded, d.step)
	}
	return nil
}

// spread copies headers into their batches, which have room. Without the call
// that append may make, its variables stay in registers.
func (d *dealer) spread(headers []packet.Header, step int64) {
	for i := range headers {
		h := &headers[i]
		if !capture.Believed(h.Time, step) {
			h.Time, h.Traits = step*int64(capture.Step), h.Traits|packet.Wild
		}
		b := d.owner[h.Lane%packet.Lanes]
		n := len(b.headers)
		b.headers = b.headers[:n+1]
		b.headers[n] = *h
	}
}
