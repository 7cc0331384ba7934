package testpacket

import (
	"context"
	"errors"
	"io"
	"slices"

	"weir/capture"
)

// Source returns records as a stream that is read in blocks of a size.
func Source(blockSize int, records ...capture.Record) capture.Source {
	return capture.NewClock(&reader{records, blockSize})
}

type reader struct {
	records []capture.Record
	size    int
}

// Read copies the bytes into the block, so that one that is reused too soon shows.
func (r *reader) Read(_ context.Context, b *capture.Block) error {
	if len(r.records) == 0 {
		return io.EOF
	}
	n := min(r.size, len(r.records))
	b.Records, r.records = append(b.Records[:0], r.records[:n]...), r.records[n:]
	clear(b.Data)
	b.Data = b.Data[:0]
	for i := range b.Records {
		b.Data = append(b.Data, b.Records[i].Data...)
		b.Records[i].Data = b.Data[len(b.Data)-len(b.Records[i].Data):]
	}
	return nil
}

// Drain returns a copy of all that a source holds as one chunk, and the error
// that ended it unless that is io.EOF.
func Drain(ctx context.Context, source capture.Source) (all capture.Chunk, err error) {
	for {
		chunk, err := source.Next(ctx)
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return all, err
		}
		for _, m := range chunk.Marks {
			m.At += len(all.Records)
			all.Marks = append(all.Marks, m)
		}
		for _, rec := range chunk.Records {
			rec.Data = slices.Clone(rec.Data)
			all.Records = append(all.Records, rec)
		}
	}
}
