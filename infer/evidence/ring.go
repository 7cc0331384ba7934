package evidence

import (
	"context"
	"encoding/binary"
	"math"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/infer/alert"
)

const (
	slabSize = 1 << 20
	// A record in a slab starts with its time, its two lengths and its link type.
	slabHeader = 8 + 4 + 4 + 2
	unbounded  = math.MaxInt64
)

// A slab is a stretch of a stream's records. It does not change once it is sealed.
type slab struct {
	data        []byte
	first, last int64 // times
}

func (s *slab) add(rec *capture.Record) {
	le, at := binary.LittleEndian, len(s.data)
	s.data = slices.Grow(s.data, slabHeader+len(rec.Data))[:at+slabHeader+len(rec.Data)]
	head := (*[slabHeader]byte)(s.data[at:])
	le.PutUint64(head[:], uint64(rec.Time))
	le.PutUint64(head[8:], uint64(len(rec.Data))|uint64(rec.Wire)<<32)
	le.PutUint16(head[16:], uint16(rec.Link))
	copy(s.data[at+slabHeader:], rec.Data)
	s.first, s.last = min(s.first, rec.Time), max(s.last, rec.Time)
}

func (s *slab) offer(r *roster, limit int64) {
	le := binary.LittleEndian
	for b := s.data; len(b) > 0; {
		end := slabHeader + le.Uint32(b[8:])
		r.offer(&capture.Record{Data: b[slabHeader:end], Time: int64(le.Uint64(b)), Wire: le.Uint32(b[12:]), Link: capture.Link(le.Uint16(b[16:]))}, limit)
		b = b[end:]
	}
}

// A ring holds a stream's latest packets. The stream only copies them in, and
// a goroutine of the ring's own sorts them into clips.
type ring struct {
	*folder
	done chan struct{}

	mu      sync.Mutex
	changed *sync.Cond
	sealed  []slab // numbered from oldest on
	oldest  int64
	filling slab
	evicted int64 // the latest time in the slab that left last
	now     int64 // the start of the open step
	stored  bool
	clips   []*clip
	closed  bool
}

// FromStream returns a keeper of evidence, and the source that must be read in
// the given one's place. It makes files wait for it, but never a live input.
func FromStream(source capture.Source, o Options) (Keeper, capture.Source, error) {
	f, err := newFolder(o)
	if err != nil {
		return nil, nil, err
	}
	r := &ring{folder: f, done: make(chan struct{}), filling: slab{first: unbounded}, evicted: math.MinInt64}
	r.changed = sync.NewCond(&r.mu)
	go r.work()
	return r, tap{source, r}, nil
}

type tap struct {
	capture.Source
	ring *ring
}

func (t tap) Next(ctx context.Context) (capture.Chunk, error) {
	chunk, err := t.Source.Next(ctx)
	if err == nil {
		t.ring.add(chunk)
	}
	return chunk, err
}

func (r *ring) add(chunk capture.Chunk) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored = chunk.Stored
	for i := range chunk.Records {
		rec := &chunk.Records[i]
		if len(r.filling.data)+slabHeader+len(rec.Data) > cap(r.filling.data) {
			r.seal()
			r.filling.data = r.room()
		}
		r.filling.add(rec)
	}
	if n := len(chunk.Marks); n > 0 {
		r.now = chunk.Marks[n-1].Step * int64(capture.Step)
	}
	if len(r.clips) > 0 {
		r.changed.Broadcast()
	}
}

// seal returns the number of the next slab to be sealed.
func (r *ring) seal() int64 {
	if len(r.filling.data) > 0 {
		r.sealed, r.filling = append(r.sealed, r.filling), slab{first: unbounded}
	}
	return r.oldest + int64(len(r.sealed))
}

// room returns the memory for a slab: the oldest one's, once the buffer is full.
func (r *ring) room() []byte {
	needed := func(c *clip) bool { return c.next <= r.oldest }
	if int64(len(r.sealed)+1)*slabSize > r.Buffer {
		for r.stored && slices.ContainsFunc(r.clips, needed) {
			r.changed.Broadcast()
			r.changed.Wait()
		}
		old, unread := r.sealed[0], slices.ContainsFunc(r.clips, needed)
		r.sealed, r.oldest, r.evicted = slices.Delete(r.sealed, 0, 1), r.oldest+1, old.last
		if !unread { // else it may be being read
			return old.data[:0]
		}
	}
	return make([]byte, 0, slabSize)
}

// Alert implements Keeper.
func (r *ring) Alert(a *alert.Alert) {
	c := r.begin(a)
	if c == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.next, c.end, c.short = r.oldest, unbounded, r.evicted >= c.from
	r.clips = append(r.clips, c)
	r.changed.Broadcast()
	time.AfterFunc(time.Until(c.deadline), func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.changed.Broadcast()
	})
}

func (r *ring) work() {
	defer close(r.done)
	r.mu.Lock()
	defer r.mu.Unlock()
	for !r.closed || len(r.clips) > 0 {
		if !r.finish() && !r.scan() {
			r.changed.Wait()
		}
	}
}

// finish saves the clips that have seen all of their slabs, and reports whether there were any.
func (r *ring) finish() bool {
	var finished []*clip
	now := time.Now()
	r.clips = slices.DeleteFunc(r.clips, func(c *clip) bool {
		if c.end == unbounded && (r.now >= c.to || r.closed || !r.stored && !now.Before(c.deadline)) {
			c.end = r.seal()
		}
		if c.next < r.oldest {
			c.next, c.short = r.oldest, true
		}
		if c.next >= c.end {
			finished = append(finished, c)
		}
		return c.next >= c.end
	})
	if len(finished) == 0 {
		return false
	}
	r.changed.Broadcast()
	r.mu.Unlock()
	defer r.mu.Lock()
	for _, c := range finished {
		r.save(c)
	}
	return true
}

// scan offers the oldest slab that a clip has not seen, and reports whether there was one.
func (r *ring) scan() bool {
	number := int64(unbounded)
	for _, c := range r.clips {
		number = min(number, c.next)
	}
	if number-r.oldest >= int64(len(r.sealed)) {
		return false
	}
	s, limit := r.sealed[number-r.oldest], r.limit(len(r.clips))
	var due, takers []*clip
	for _, c := range r.clips {
		if c.next != number {
			continue
		}
		if due = append(due, c); s.last >= c.from && s.first < c.to {
			takers = append(takers, c)
		}
	}
	if len(takers) > 0 {
		r.mu.Unlock()
		s.offer(newRoster(takers), limit)
		r.mu.Lock()
	}
	for _, c := range due {
		c.next++
	}
	r.changed.Broadcast()
	return true
}

// Close implements Keeper.
func (r *ring) Close() error {
	r.mu.Lock()
	r.closed = true
	r.changed.Broadcast()
	r.mu.Unlock()
	<-r.done
	return r.close()
}
