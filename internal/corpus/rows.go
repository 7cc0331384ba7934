package corpus

import (
	"context"
	"errors"
	"io"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/tag"
	"weir/features/window"
)

// Windows calls each with the rows of every step, all on the caller's
// goroutine: many small networks are quicker side by side than each on all cores.
func Windows(ctx context.Context, src capture.Source, options window.Options, tagger tag.Tagger, each func([]*window.Row, *column.Batch) error) error {
	meter := features.NewMeter(features.Config{Settings: features.DefaultSettings(), Windows: true}, tagger, nil)
	judge := window.NewJudge(options)
	var (
		summary window.Summary
		headers []packet.Header
	)
	add := func(records []capture.Record) error {
		headers = headers[:0]
		for i := range records {
			headers, _ = packet.Decode(headers, &records[i])
		}
		return meter.Add(headers)
	}
	mark := func(m capture.Mark) error {
		if summed, err := meter.Mark(m, &summary); !summed || err != nil {
			return err
		}
		if rows, batch := judge.Close([]*window.Summary{&summary}); len(rows) > 0 {
			return each(rows, batch)
		}
		return nil
	}
	for {
		chunk, err := src.Next(ctx)
		if errors.Is(err, io.EOF) {
			return mark(capture.Mark{Restart: true})
		}
		if err == nil {
			err = capture.Runs(chunk.Records, chunk.Marks, add, mark)
		}
		if err != nil {
			return err
		}
	}
}
