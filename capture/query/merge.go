package query

import (
	"container/heap"
	"context"
	"slices"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/pcap"
)

// merge writes the hits of started cursors, the earliest first.
func merge(ctx context.Context, q *match.Query, cursors []*cursor, out Output) (*Found, error) {
	active := byHead(slices.DeleteFunc(slices.Clone(cursors), func(c *cursor) bool { return !c.hasHits }))
	w := &writer{Output: out, style: commonStyle(active, cursors), times: newPeriod()}
	tier := newTier(w.write)
	for heap.Init(&active); len(active) > 0; {
		c := active[0]
		if len(c.hits) > 0 { // else it was rewound
			if h := &c.hits[0]; h.selected && len(h.begins) > 0 && !q.Fragments {
				w.Fragmented++
			}
			if err := tier.add(&c.hits[0]); err != nil {
				return nil, err
			}
			c.hits = c.hits[1:]
		}
		if len(c.hits) > 0 {
			c.head = c.hits[0].Time
		} else if err := c.advance(ctx); err != nil {
			return nil, err
		}
		if len(c.hits) == 0 {
			heap.Pop(&active)
		} else {
			heap.Fix(&active, 0)
		}
	}
	if err := tier.flush(); err != nil {
		return nil, err
	}
	return &w.Found, w.finish()
}

// commonStyle returns a style that loses nothing of the captures with hits.
func commonStyle(hit, all []*cursor) pcap.Style {
	if len(hit) == 0 {
		if i := slices.IndexFunc(all, func(c *cursor) bool { return !c.leftOut }); i >= 0 {
			return all[i].style
		}
		return pcap.StyleOf(nil)
	}
	style := hit[0].style
	for _, c := range hit {
		style.Snap, style.Micros = max(style.Snap, c.style.Snap), style.Micros && c.style.Micros
	}
	return style
}

// byHead is a heap of cursors.
type byHead []*cursor

func (h byHead) Len() int      { return len(h) }
func (h byHead) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (byHead) Push(any)        { panic("a merge starts with all of its cursors") }

func (h byHead) Less(i, j int) bool {
	return h[i].head < h[j].head || h[i].head == h[j].head && h[i].rank < h[j].rank
}

func (h *byHead) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// A writer starts its file at the first packet, whose link type that takes.
type writer struct {
	Output
	Found
	style pcap.Style
	file  *pcap.Writer
	times period
}

func (w *writer) start() {
	if w.NextGen {
		w.file = pcap.NewNextGenWriter(w.Writer, w.style.Link)
	} else {
		w.file = w.style.NewWriter(w.Writer)
	}
}

func (w *writer) write(rec *capture.Record) error {
	if w.file == nil {
		w.style.Link = rec.Link
		w.start()
	}
	w.Packets, w.Bytes = w.Packets+1, w.Bytes+int64(len(rec.Data))
	w.times.add(rec.Time)
	return w.file.Write(*rec)
}

func (w *writer) finish() error {
	if w.file == nil {
		w.start()
	} else {
		w.First, w.Last = utc(w.times.first), utc(w.times.last)
	}
	return w.file.Flush()
}
