package simulate

import (
	"math"
	"slices"
)

const (
	slotNanos = 10_000_000
	slotTime  = slotNanos / 1e9
	// warmUp is how long before the capture its traffic begins, in seconds.
	warmUp = 2.0
)

// never is what a task returns when it is done.
var never = math.Inf(1)

// A task acts at time t, in seconds since the capture began, and returns when it acts next.
type task func(t float64) float64

type appointment struct {
	at  float64
	run task
}

type slot struct {
	tasks   []appointment
	packets []uint64 // nanoseconds into the slot, above an index into the slab
}

// An agenda is a calendar queue. Conversations write their packets into the
// future in any order, and it hands them out sorted, a slot at a time.
type agenda struct {
	end   float64
	first int // the number of slots[0], counted from the start of the warm-up
	slots []slot
	slab  []datagram
	free  []uint32
}

// locate returns the slot of t, and how many nanoseconds into it t lies.
func (a *agenda) locate(t float64) (*slot, uint64) {
	nanos := max(int64((t+warmUp)*1e9)-int64(a.first)*slotNanos, 0)
	i := int(nanos / slotNanos)
	if i >= len(a.slots) {
		a.slots = append(a.slots, make([]slot, i+1-len(a.slots))...)
	}
	return &a.slots[i], uint64(nanos % slotNanos)
}

// at runs a task at t, and again whenever it asks.
func (a *agenda) at(t float64, run task) {
	if t < a.end {
		s, _ := a.locate(t)
		s.tasks = append(s.tasks, appointment{t, run})
	}
}

func (a *agenda) add(t float64, d *datagram) {
	if t < 0 || t >= a.end {
		return
	}
	i := uint32(len(a.slab))
	if n := len(a.free); n > 0 {
		i, a.free = a.free[n-1], a.free[:n-1]
		a.slab[i] = *d
	} else {
		a.slab = append(a.slab, *d)
	}
	s, nanos := a.locate(t)
	s.packets = append(s.packets, nanos<<32|uint64(i))
}

// advance runs the next slot and calls emit for its packets, in order, with
// their nanoseconds since the capture began. It reports whether there was one.
func (a *agenda) advance(emit func(nanos int64, d *datagram)) bool {
	begin := float64(a.first)*slotTime - warmUp
	if len(a.slots) == 0 || begin >= a.end {
		return false
	}
	for len(a.slots[0].tasks) > 0 { // tasks add tasks
		due := a.slots[0].tasks[0]
		a.slots[0].tasks = a.slots[0].tasks[1:]
		for due.at = due.run(due.at); due.at < begin+slotTime; {
			due.at = due.run(due.at)
		}
		a.at(due.at, due.run)
	}
	packets := a.slots[0].packets
	slices.Sort(packets)
	base := int64(a.first)*slotNanos - warmUp*1e9
	for _, key := range packets {
		emit(base+int64(key>>32), &a.slab[uint32(key)])
		a.free = append(a.free, uint32(key))
	}
	a.slots[0] = slot{}
	a.slots, a.first = a.slots[1:], a.first+1
	return true
}

// A span is a stretch of time, in seconds since the capture began.
type span struct{ from, to float64 }

// during calls act from the start of s to its end. Act returns the time of its next call.
func (a *agenda) during(s span, act task) {
	a.at(s.from, func(t float64) float64 {
		if t >= s.to {
			return never
		}
		return act(t)
	})
}
