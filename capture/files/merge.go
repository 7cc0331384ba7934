package files

import (
	"bytes"
	"container/heap"
	"context"
	"errors"
	"io"
	"slices"

	"weir/capture"
)

const (
	mergedSize = 256 << 10
	lookahead  = 3 // records that head looks at
)

// merge fills b from the files that overlap, earliest record first. It leaves
// off when one file remains and has nothing buffered.
func (s *set) merge(ctx context.Context, b *capture.Block) error {
	b.Records, b.Data = b.Records[:0], slices.Grow(b.Data[:0], mergedSize)
	for len(s.active) > 0 {
		f := s.active[0]
		if len(s.active) == 1 && len(f.records) == 0 {
			break
		}
		if len(f.records) < lookahead && !f.ended && (len(s.active) > 1 || len(s.waiting) > 0 && reaches(f.records, s.waiting[0].start)) {
			if err := f.refill(ctx); err != nil {
				return err
			}
			if len(f.records) == 0 && !f.ended {
				return nil // a quiet pipe: the others wait for it
			}
			heap.Fix(&s.active, 0)
			if s.active[0] != f {
				continue
			}
		}
		if len(f.records) == 0 {
			f.block = capture.Block{}
			heap.Pop(&s.active)
			continue
		}
		if len(s.waiting) > 0 && s.waiting[0].start < f.head() {
			heap.Push(&s.active, s.waiting[0])
			s.waiting = s.waiting[1:]
			continue
		}
		rec := f.records[0]
		if len(b.Data)+len(rec.Data) > mergedSize && len(b.Records) > 0 {
			return nil
		}
		b.Data = append(b.Data, rec.Data...)
		rec.Data = b.Data[len(b.Data)-len(rec.Data):]
		b.Records, f.records = append(b.Records, rec), f.records[1:]
		heap.Fix(&s.active, 0)
	}
	if len(b.Records) == 0 {
		return s.read(ctx, b)
	}
	return nil
}

// refill reads until head has its lookahead, the file ends or a pipe goes quiet.
func (f *file) refill(ctx context.Context) error {
	for len(f.records) < lookahead {
		left := slices.Clone(f.records)
		for i := range left {
			left[i].Data = bytes.Clone(left[i].Data)
		}
		f.records = left
		if err := f.read(ctx, &f.block); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || len(f.block.Records) == 0 {
			return err
		}
		f.block.Records = slices.Insert(f.block.Records, 0, left...)
		f.records = f.block.Records
	}
	return nil
}

// head returns the time at which the next record is due. A record that is later
// than both of the next two is due with them, or its wild timestamp would hold
// back the rest of its file. A file with nothing buffered is due at once.
func (f *file) head() int64 {
	switch r := f.records; {
	case len(r) == 0:
		return -1
	case len(r) >= lookahead && r[0].Time > max(r[1].Time, r[2].Time):
		return min(r[1].Time, r[2].Time)
	default:
		return r[0].Time
	}
}

// byHead is a heap of open files.
type byHead []*file

func (h byHead) Len() int      { return len(h) }
func (h byHead) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *byHead) Push(f any)   { *h = append(*h, f.(*file)) }

func (h byHead) Less(i, j int) bool {
	a, b := h[i].head(), h[j].head()
	return a < b || a == b && h[i].rank < h[j].rank
}

func (h *byHead) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
