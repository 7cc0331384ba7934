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
	taken  int           // of its records
	marks  []capture.Mark

	batches     []batch
	owner       [packet.Lanes]*batch
	decoded     []packet.Header
	step        int64
	counts      [packet.Skips]int64
	interrupted bool
	err         error // the source's
}

// deal fills the workers' batches from the next chunk. It reports whether the
// one after it is at hand, and whether this was the last. So is an empty one
// when the source fails, since what came before must still be judged.
func (d *dealer) deal(ctx context.Context, batches []batch) (stored, last bool) {
	if !d.pending() {
		var err error
		d.rest, err = d.source.Next(ctx)
		d.taken = 0
		d.interrupted, last = err != nil && errors.Is(err, ctx.Err()), err != nil
		if d.interrupted || errors.Is(err, io.EOF) {
			d.rest = d.ending()
		} else if err != nil {
			d.rest, d.err = capture.Chunk{}, err
		}
	}
	return d.fill(batches), last
}

// ending is the chunk that ends a stream.
func (d *dealer) ending() capture.Chunk {
	return capture.Chunk{Marks: []capture.Mark{{Step: d.step + 1, Restart: true}}}
}

// fill deals the start of the rest, and reports whether what follows is at hand.
func (d *dealer) fill(batches []batch) (stored bool) {
	chunk := d.cut()
	d.batches = batches
	for i := range batches {
		batches[i].headers, batches[i].marks = batches[i].headers[:0], batches[i].marks[:0]
	}
	for lane := range d.owner {
		d.owner[lane] = &batches[lane%len(batches)]
	}
	_ = capture.Runs(chunk.Records, chunk.Marks, d.decode, d.mark) // neither fails
	return chunk.Stored
}

// So many records and marks go into one set of batches. A source may give a hundred times as many at once.
const maxRecords, maxMarks = 4096, 128

// cut takes the start of the rest.
func (d *dealer) cut() capture.Chunk {
	records, marks := d.rest.Records, d.rest.Marks
	end := min(len(records), maxRecords)
	for d.marks = d.marks[:0]; len(marks) > 0 && marks[0].At-d.taken <= end; marks = marks[1:] {
		m := marks[0]
		if m.At -= d.taken; len(d.marks) == maxMarks {
			end = m.At
			break
		}
		d.marks = append(d.marks, m)
	}
	d.rest.Records, d.rest.Marks, d.taken = records[end:], marks, d.taken+end
	return capture.Chunk{Records: records[:end], Marks: d.marks, Stored: d.rest.Stored || d.pending()}
}

func (d *dealer) pending() bool { return len(d.rest.Records)+len(d.rest.Marks) > 0 }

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
