package split

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/errgroup"

	"weir/datasets"
	"weir/datasets/internal/vector"
	"weir/features/column"
)

func (p *plan) write(ctx context.Context, d *datasets.Dataset, writers [sides]*datasets.Writer, summary *Summary) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, t := range p.tables {
		group.Go(func() error { return p.copyRows(ctx, d, t, writers) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	// All sides are complete before one appears: a new side beside an old one would leak.
	for side, w := range writers {
		m := *d.Manifest
		var err error
		m.Split, err = json.Marshal(struct {
			Side   string          `json:"side"`
			Parent json.RawMessage `json:"of_split,omitempty"`
			*Summary
		}{datasets.Sides[side], m.Split, summary})
		if err != nil {
			return err
		}
		if err := w.Prepare(&m); err != nil {
			return err
		}
	}
	for _, w := range writers {
		if err := w.Publish(); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) copyRows(ctx context.Context, d *datasets.Dataset, t *table, writers [sides]*datasets.Writer) error {
	out := column.NewBatch(d.Columns(t.view))
	var parts [sides]*datasets.Part
	for side, w := range writers {
		parts[side] = w.Part(t.view, 0)
		if err := parts[side].Write(out); err != nil { // so that an empty side has its columns
			return err
		}
	}
	left := t.side
	var rows [rebalanced + 1][]int32
	return d.Scan(ctx, t.view, nil, func(b *column.Batch) error {
		if b.Len > len(left) {
			return fmt.Errorf("%s changed while it was read", d.Path)
		}
		for side := range rows {
			rows[side] = rows[side][:0]
		}
		for row, side := range left[:b.Len] {
			rows[side] = append(rows[side], int32(row))
		}
		left = left[b.Len:]
		p.Done.Add(int64(b.Len))
		for side, part := range parts {
			picked := b
			if len(rows[side]) < b.Len {
				picked = out
				out.Reset()
				out.Len = len(rows[side])
				for i, c := range b.Columns {
					vector.AppendRows(&out.Vectors[i], &b.Vectors[i], c.Type, rows[side])
				}
			}
			if err := part.Write(picked); err != nil {
				return err
			}
		}
		return nil
	})
}
