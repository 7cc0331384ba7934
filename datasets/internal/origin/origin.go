// Package origin works out where rows come from: their class, episode,
// conversation and target. Rows of one origin must not be on two sides of a split.
package origin

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"weir/datasets"
	"weir/datasets/internal/vector"
	"weir/features/column"
)

// Rows holds the origin of each row of one view, in the order of Scan.
type Rows struct {
	// Lacks names a missing column that rows are placed by. Then only Span is filled.
	Lacks string
	Time  []int64 // a flow's start, or a window's end
	Span  []int32 // in Index.Spans
	// Flows: hashes of the 5-tuple and of the two addresses, whichever is the source.
	Conversation, Pair []uint64
	// Windows: positions in Index.Targets.
	Target []int32
}

// timeColumn names the column that places a view's rows in time.
func timeColumn(view column.View) string {
	if view == column.Flows {
		return "start_time"
	}
	return "time"
}

func lacks(d *datasets.Dataset, view column.View) string {
	b := column.NewBatch(d.Columns(view))
	switch {
	case find(b, timeColumn(view), column.Time) == nil:
		return timeColumn(view)
	case view == column.Windows && find(b, "target", column.Text) == nil:
		return "target"
	case view == column.Flows && find(b, "community_id", column.Text) == nil:
		for _, name := range []string{"src_ip", "dst_ip"} {
			if find(b, name, column.Text) == nil {
				return name
			}
		}
	}
	return ""
}

func find(b *column.Batch, name string, t column.Type) *column.Vector {
	if at := b.Index(name); at >= 0 && b.Columns[at].Type == t {
		return &b.Vectors[at]
	}
	return nil
}

// Read scans a view of some datasets, one after the other.
func (x *Index) Read(ctx context.Context, view column.View, progress func(rows int), sets ...*datasets.Dataset) (*Rows, error) {
	r := &Rows{}
	var n int64
	for _, d := range sets {
		r.Lacks, n = cmp.Or(r.Lacks, lacks(d, view)), n+d.Rows(view)
	}
	if n > math.MaxInt32 {
		return nil, fmt.Errorf("%s has %d %s, and the limit is %d", sets[0].Path, n, view, math.MaxInt32)
	}
	r.Span = make([]int32, 0, n)
	if r.Lacks == "" && view == column.Flows {
		r.Time, r.Conversation, r.Pair = make([]int64, 0, n), make([]uint64, 0, n), make([]uint64, 0, n)
	}
	for _, d := range sets {
		if err := x.read(ctx, r, d, view, progress); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (x *Index) read(ctx context.Context, r *Rows, d *datasets.Dataset, view column.View, progress func(rows int)) error {
	x.learnRules(d.Manifest)
	all, placed := column.NewBatch(d.Columns(view)), r.Lacks == ""
	if at := all.Index("label"); at >= 0 && all.Columns[at].Type != column.Text {
		return fmt.Errorf("%s: column \"label\" must hold the classes' names, and is %s", d.Path, all.Columns[at].Type)
	}
	absent := func(name string) bool { return all.Index(name) < 0 }
	tuple := []string{"src_ip", "dst_ip", "src_port", "dst_port", "protocol"}
	if slices.ContainsFunc(tuple, absent) {
		tuple = append(tuple, "community_id")
	}
	wanted := slices.DeleteFunc(append(tuple, "target", timeColumn(view), "label", "label_rule"), absent)
	return d.Scan(ctx, view, wanted, func(b *column.Batch) error {
		progress(b.Len)
		targets := find(b, "dst_ip", column.Text)
		switch {
		case placed && view == column.Flows:
			r.addConversations(b)
		case placed:
			targets = find(b, "target", column.Text)
			for i := range b.Len {
				r.Target = append(r.Target, x.target(targets.Text(i)))
			}
		}
		times := make([]int64, b.Len)
		if placed {
			times = find(b, timeColumn(view), column.Time).Ints
			r.Time = append(r.Time, times...)
		}
		var err error
		if r.Span, err = x.addSpans(r.Span, b, times, targets); err != nil {
			return fmt.Errorf("%s: %w", d.Path, err)
		}
		return nil
	})
}

func (r *Rows) addConversations(b *column.Batch) {
	hash := func(hashes []uint64, name string) []uint64 {
		if at := b.Index(name); at >= 0 {
			vector.HashInto(hashes, &b.Vectors[at], b.Columns[at].Type)
		}
		return hashes
	}
	if b.Index("community_id") >= 0 {
		ids := hash(make([]uint64, b.Len), "community_id")
		r.Conversation, r.Pair = append(r.Conversation, ids...), append(r.Pair, ids...)
		return
	}
	src, dst := hash(make([]uint64, b.Len), "src_ip"), hash(make([]uint64, b.Len), "dst_ip")
	for i := range src {
		r.Pair = append(r.Pair, src[i]+dst[i])
	}
	src, dst = hash(src, "src_port"), hash(dst, "dst_port")
	for i := range src {
		src[i] += dst[i]
	}
	r.Conversation = append(r.Conversation, hash(src, "protocol")...)
}
