package evidence

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/infer/alert"
)

// The most that a file takes besides its frames, in either format.
const (
	fileCost   = 1 << 10
	recordCost = 36
)

// A clip collects an incident's evidence. When that outgrows its size, the busiest
// steps lose their last packets first. So a file spans all of its time, and a flood
// crowds out neither the quiet before it nor its own later seconds.
type clip struct {
	id        string
	target    alert.Target
	from, to  int64
	inherited bool
	deadline  time.Time

	steps   map[int64]*step
	size    int64
	level   int64 // a step takes packets until it has so many bytes; 0 for no limit yet
	offered int64
	short   bool // some of its time had left the buffer

	next, end int64         // slabs of a ring
	settled   chan struct{} // a rereader closes it once the clip is saved, or cannot be
}

type step struct {
	records []capture.Record
	size    int64
	latest  int64
	mixed   bool // its records are out of order, as when they come from several partitions
}

func cost(rec *capture.Record) int64 { return recordCost + int64(len(rec.Data)) }

func (c *clip) add(rec *capture.Record, limit int64) {
	c.offered++
	number := rec.Time / int64(capture.Step)
	s := c.steps[number]
	if s == nil {
		s = &step{}
		c.steps[number] = s
	}
	if c.level > 0 && s.size >= c.level && rec.Time >= s.latest {
		return
	}
	s.records = append(s.records, capture.Record{Data: bytes.Clone(rec.Data), Time: rec.Time, Wire: rec.Wire, Link: rec.Link})
	s.mixed, s.latest = s.mixed || rec.Time < s.latest, max(s.latest, rec.Time)
	s.size += cost(rec)
	if c.size += cost(rec); fileCost+c.size > limit {
		c.thin(limit - fileCost)
	}
}

// thin cuts steps down to the level, and lowers that until some room is left.
func (c *clip) thin(room int64) {
	if c.level == 0 {
		c.level = room
	}
	for {
		for _, s := range c.steps {
			c.size -= s.cut(c.level)
		}
		if c.size <= room-room/16 {
			return
		}
		if c.level == 1 { // even one packet a step is too much
			last := slices.Max(slices.Collect(maps.Keys(c.steps)))
			c.size, c.to = c.size-c.steps[last].size, last*int64(capture.Step)
			delete(c.steps, last)
		}
		c.level = max(c.level*15/16, 1)
	}
}

// cut drops the records that begin at or above a level, and returns their size.
func (s *step) cut(level int64) int64 {
	s.sort()
	before, n := s.size, len(s.records)
	for ; n > 0 && s.size-cost(&s.records[n-1]) >= level; n-- {
		s.size, s.latest = s.size-cost(&s.records[n-1]), s.records[n-2].Time
	}
	if s.records = slices.Delete(s.records, n, len(s.records)); n < cap(s.records)/4 {
		s.records = slices.Clone(s.records)
	}
	return before - s.size
}

func (s *step) sort() {
	if s.mixed {
		slices.SortStableFunc(s.records, func(a, b capture.Record) int { return cmp.Compare(a.Time, b.Time) })
		s.mixed = false
	}
}

// records returns what was kept, in time order.
func (c *clip) records() (all []capture.Record) {
	for _, number := range slices.Sorted(maps.Keys(c.steps)) {
		c.steps[number].sort()
		all = append(all, c.steps[number].records...)
	}
	return all
}

// A roster hands packets to the clips of their destinations.
type roster struct {
	clips   map[network][]*clip
	lengths []int
	headers []packet.Header
}

type network struct {
	packet.Addr
	bits int // of 128
}

func newRoster(clips []*clip) *roster {
	r := &roster{clips: map[network][]*clip{}}
	for _, c := range clips {
		bits := 128 - c.target.Addr().BitLen() + c.target.Bits()
		n := network{packet.AddrOf(c.target.Addr()).Mask(bits), bits}
		if r.clips[n] = append(r.clips[n], c); !slices.Contains(r.lengths, bits) {
			r.lengths = append(r.lengths, bits)
		}
	}
	return r
}

// offer also looks into a tunnel, since a topic holds mirrored packets as they were sent.
func (r *roster) offer(rec *capture.Record, limit int64) {
	r.headers, _ = packet.Decode(r.headers[:0], rec)
	for _, bits := range r.lengths {
		for i := range r.headers {
			dst := r.headers[i].Dst.Mask(bits)
			if i > 0 && dst == r.headers[0].Dst.Mask(bits) {
				break
			}
			for _, c := range r.clips[network{dst, bits}] {
				if c.from <= rec.Time && rec.Time < c.to {
					c.add(rec, limit)
				}
			}
		}
	}
}
