package packet

import (
	"slices"
	"time"

	"weir/capture"
)

const (
	// FragmentTimeout is how long a datagram's fragments are tied together.
	FragmentTimeout = 5 * time.Second
	// maxPending caps the datagrams, and apart from them the waiting fragments, of a lane.
	maxPending = 1024
)

// Fragments gives later fragments the ports, and the tunnel, of their
// datagram's first one. It reassembles nothing: each fragment stays a packet.
//
// A fragment that comes before the first one is passed on at once for windows,
// as an Outer header, and again for flows, as an Inner one, when the first has
// come or the wait is over.
type Fragments struct {
	lanes [Lanes]struct {
		queue   []*Datagram // oldest first
		waiting int
	}
	byKey map[datagramKey]*Datagram
	step  int64
	out   []Header
	spare []*Datagram
}

// A Datagram is the saved form of what Fragments knows of one.
type Datagram struct {
	Src, Dst Addr
	ID       uint32
	Lane     uint8
	Step     int64    // in which it was first seen
	First    []Header // the first fragment, and its inner header if it is a tunnel's
	Waiting  []Header // whole packets: a tunnelled one is two headers
}

type datagramKey struct {
	src, dst Addr
	id       uint32
	lane     uint8
}

func (d *Datagram) key() datagramKey { return datagramKey{d.Src, d.Dst, d.ID, d.Lane} }

const anyFragment = FirstFragment | LaterFragment

// Tie returns the headers with their fragments tied. The result is valid until the next call.
func (f *Fragments) Tie(headers []Header) []Header {
	i := 0
	for i < len(headers) && headers[i].Traits&anyFragment == 0 {
		i++
	}
	if i == len(headers) {
		return headers
	}
	f.out = f.out[:0]
	for p := range packets(headers) {
		f.tie(p)
	}
	return f.out
}

// packets yields each packet's one or two headers.
func packets(headers []Header) func(yield func([]Header) bool) {
	return func(yield func([]Header) bool) {
		for len(headers) > 0 {
			n := 1
			if len(headers) > 1 && headers[1].Traits&Tunnelled != 0 {
				n = 2
			}
			if !yield(headers[:n]) {
				return
			}
			headers = headers[n:]
		}
	}
}

func (f *Fragments) tie(p []Header) {
	piece := p // from the header that is the fragment
	if p[0].Traits&anyFragment == 0 {
		piece = p[len(p)-1:]
	}
	if piece[0].Traits&anyFragment == 0 {
		f.out = append(f.out, p...)
		return
	}
	switch d := f.datagram(&piece[0]); {
	case piece[0].Traits&FirstFragment != 0:
		d.First = append(d.First[:0], piece...)
		f.release(d)
		f.out = append(f.out, p...)
	case len(d.First) > 0 || f.lanes[d.Lane].waiting >= maxPending:
		f.complete(p, d.First)
	default:
		d.Waiting = append(d.Waiting, p...)
		d.Waiting[len(d.Waiting)-len(p)].Traits |= Inner
		f.lanes[d.Lane].waiting += len(p)
		f.out = append(f.out, p[0])
		f.out[len(f.out)-1].Traits |= Outer
	}
}

// complete passes on a later fragment with what its first fragment, if any, says.
func (f *Fragments) complete(p, first []Header) {
	f.out = append(f.out, p...)
	if len(first) == 0 {
		return
	}
	h := &f.out[len(f.out)-1]
	h.Tuple = first[0].Tuple
	if h.IsICMP() {
		h.Window = first[0].Window
	}
	if len(first) == 2 && len(p) == 1 {
		h.Tunnel, h.Seq, h.Traits = first[0].Tunnel, first[0].Seq, h.Traits|Outer
		inner := first[1]
		inner.Time, inner.Frame, inner.Length, inner.Payload, inner.Transport, inner.Flags = h.Time, h.Frame, h.Payload, h.Payload, 0, 0
		inner.Traits = inner.Traits&V6 | h.Traits&Wild | Inner | Tunnelled | LaterFragment | NoTransport
		f.out = append(f.out, inner)
	}
}

func (f *Fragments) release(d *Datagram) {
	for p := range packets(d.Waiting) {
		f.complete(p, d.First)
	}
	f.lanes[d.Lane].waiting -= len(d.Waiting)
	d.Waiting = d.Waiting[:0]
}

func (f *Fragments) datagram(h *Header) *Datagram {
	if d := f.byKey[datagramKey{h.Src, h.Dst, h.FragmentID, h.Lane}]; d != nil {
		return d
	}
	if len(f.lanes[h.Lane].queue) == maxPending {
		f.dropOldest(h.Lane)
	}
	if len(f.spare) == 0 {
		f.spare = append(f.spare, &Datagram{})
	}
	d := f.spare[len(f.spare)-1]
	f.spare = f.spare[:len(f.spare)-1]
	*d = Datagram{Src: h.Src, Dst: h.Dst, ID: h.FragmentID, Lane: h.Lane, Step: f.step, First: d.First[:0], Waiting: d.Waiting}
	f.insert(d)
	return d
}

func (f *Fragments) insert(d *Datagram) {
	if f.byKey == nil {
		f.byKey = map[datagramKey]*Datagram{}
	}
	lane := &f.lanes[d.Lane]
	f.byKey[d.key()], lane.queue, lane.waiting = d, append(lane.queue, d), lane.waiting+len(d.Waiting)
}

func (f *Fragments) dropOldest(lane uint8) {
	d := f.lanes[lane].queue[0]
	f.release(d)
	delete(f.byKey, d.key())
	f.lanes[lane].queue, f.spare = f.lanes[lane].queue[1:], append(f.spare, d)
}

// Advance opens a step, and returns the fragments that waited in vain, or with
// flush all that wait. The result is valid until the next call.
func (f *Fragments) Advance(step int64, flush bool) []Header {
	f.step, f.out = step, f.out[:0]
	for i := uint8(0); i < Lanes && len(f.byKey) > 0; i++ {
		for lane := &f.lanes[i]; len(lane.queue) > 0 && (flush || step-lane.queue[0].Step > int64(FragmentTimeout/capture.Step)); {
			f.dropOldest(i)
		}
	}
	return f.out
}

// Save returns a copy of the state.
func (f *Fragments) Save() (saved []Datagram) {
	for i := range f.lanes {
		for _, d := range f.lanes[i].queue {
			copied := *d
			copied.First, copied.Waiting = slices.Clone(d.First), slices.Clone(d.Waiting)
			saved = append(saved, copied)
		}
	}
	return saved
}

// Restore takes in what Save returned in a step.
func (f *Fragments) Restore(saved []Datagram, step int64) {
	f.step = step
	for _, d := range saved {
		f.insert(&d)
	}
}
