package query

import (
	"bytes"

	"weir/capture"
	"weir/capture/packet"
)

const (
	reach = int64(packet.FragmentTimeout)
	// maxHeld bytes of packets may wait behind a fragment whose first has not come.
	maxHeld      = 64 << 20
	heldCost     = 128
	maxDatagrams = 1 << 18
)

type datagram struct {
	src, dst packet.Addr
	id       uint32
}

// A tier gives later fragments the verdict of their datagram's first one, which may
// come before or after them, and in another file. Packets keep their order.
type tier struct {
	write func(*capture.Record) error

	firsts  [2]map[datagram]first // the newer, then the older
	since   int64                 // when the newer was begun
	waiting map[datagram][]*held  // oldest first
	queue   []*held
	size    int
}

type first struct {
	time     int64
	selected bool
}

type held struct {
	hit
	undecided bool
}

func newTier(write func(*capture.Record) error) *tier {
	return &tier{write: write, firsts: [2]map[datagram]first{{}, {}}, waiting: map[datagram][]*held{}}
}

func near(a, b int64) bool { return max(a-b, b-a) <= reach }

func (t *tier) add(h *hit) error {
	selected, undecided := h.selected, !h.selected && len(h.continues) > 0
	for i := 0; undecided && i < len(t.firsts); i++ {
		if f, ok := t.firsts[i][h.continues[0]]; ok && near(f.time, h.Time) {
			selected, undecided = f.selected, false
		}
	}
	for _, d := range h.begins {
		t.begin(d, first{h.Time, selected})
	}
	if selected && len(t.queue) == 0 {
		return t.write(&h.Record)
	}
	if selected || undecided {
		w := &held{*h, undecided}
		w.Data, w.selected = bytes.Clone(h.Data), selected
		if t.queue, t.size = append(t.queue, w), t.size+heldCost+len(w.Data); undecided {
			t.waiting[h.continues[0]] = append(t.waiting[h.continues[0]], w)
		}
	}
	return t.release(func(w *held) bool { return near(w.Time, h.Time) && t.size <= maxHeld })
}

func (t *tier) begin(d datagram, f first) {
	if !near(t.since, f.time) || len(t.firsts[0]) == maxDatagrams {
		t.firsts, t.since = [2]map[datagram]first{{}, t.firsts[0]}, f.time
	}
	t.firsts[0][d] = f
	for _, w := range t.waiting[d] {
		w.selected, w.undecided = f.selected && near(w.Time, f.time), false
	}
	delete(t.waiting, d)
}

// release writes the queue up to an undecided fragment that may wait on.
func (t *tier) release(mayWait func(*held) bool) error {
	for len(t.queue) > 0 {
		w := t.queue[0]
		if w.undecided {
			if mayWait(w) {
				break
			}
			d := w.continues[0]
			if t.waiting[d] = t.waiting[d][1:]; len(t.waiting[d]) == 0 {
				delete(t.waiting, d)
			}
		}
		if t.queue[0], t.queue, t.size = nil, t.queue[1:], t.size-heldCost-len(w.Data); w.selected {
			if err := t.write(&w.Record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *tier) flush() error { return t.release(func(*held) bool { return false }) }
