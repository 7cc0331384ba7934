package flow

import (
	"iter"
	"math"
	"unsafe"
)

const flowsPerPage = 64

// A slab holds full flows in pages without pointers, which the collector skips.
type slab struct {
	pages []*page
	// Slices, since a pointer to an array is checked for nil by reading the array's first line.
	flows      [][]state
	extras     [][]extra // nil for each page unless hasExtras
	due        []int64   // for each page, no deadline in it is earlier
	hasExtras  bool
	listLength int
	free       []uint32
	live       int
	arrivals   uint64
}

type page struct {
	// No flow's deadline is earlier than its entry here. Packets only move a
	// deadline later, so they need not touch it.
	due     [flowsPerPage]int64
	arrival [flowsPerPage]uint64 // 0 where vacant
	hash    [flowsPerPage]uint32
}

func (s *slab) size() int64 {
	each := int64(unsafe.Sizeof(state{})) + indexCost
	if s.hasExtras {
		each += int64(unsafe.Sizeof(extra{})) + int64(s.listLength)*int64(unsafe.Sizeof(item{}))
	}
	return int64(len(s.pages)) * (int64(unsafe.Sizeof(page{})) + flowsPerPage*each)
}

func (s *slab) at(n uint32) *state      { return &s.flows[n/flowsPerPage][n%flowsPerPage] }
func (s *slab) arrival(n uint32) uint64 { return s.pages[n/flowsPerPage].arrival[n%flowsPerPage] }

func (s *slab) hash(n uint32) uint32 { return s.pages[n/flowsPerPage].hash[n%flowsPerPage] }

func (s *slab) extra(n uint32) *extra {
	if !s.hasExtras {
		return nil
	}
	return &s.extras[n/flowsPerPage][n%flowsPerPage]
}

func (s *slab) newExtras() []extra {
	if !s.hasExtras {
		return nil
	}
	extras, items := make([]extra, flowsPerPage), make([]item, flowsPerPage*s.listLength)
	for i := range extras {
		extras[i].List = items[i*s.listLength:][:0:s.listLength]
	}
	return extras
}

// take returns a blank flow.
func (s *slab) take(hash uint32) (uint32, *state) {
	if len(s.free) == 0 {
		p := new(page)
		for i := flowsPerPage - 1; i >= 0; i-- {
			p.due[i], s.free = math.MaxInt64, append(s.free, uint32(len(s.pages)*flowsPerPage+i))
		}
		s.pages, s.due = append(s.pages, p), append(s.due, math.MaxInt64)
		s.flows, s.extras = append(s.flows, make([]state, flowsPerPage)), append(s.extras, s.newExtras())
	}
	n := s.free[len(s.free)-1]
	s.free, s.live, s.arrivals = s.free[:len(s.free)-1], s.live+1, s.arrivals+1
	p, i, f := s.pages[n/flowsPerPage], n%flowsPerPage, s.at(n)
	*f = state{}
	p.arrival[i], p.hash[i] = s.arrivals, hash
	return n, f
}

func (s *slab) release(n uint32) {
	p, i := s.pages[n/flowsPerPage], n%flowsPerPage
	p.arrival[i], p.due[i] = 0, math.MaxInt64
	s.free, s.live = append(s.free, n), s.live-1
}

// expect notes that a flow's deadline may be as early as this.
func (s *slab) expect(n uint32, deadline int64) {
	due := &s.pages[n/flowsPerPage].due[n%flowsPerPage]
	*due, s.due[n/flowsPerPage] = min(*due, deadline), min(s.due[n/flowsPerPage], deadline)
}

// overdue appends the flows whose deadline may be before now, and forgets their
// deadlines. The caller must release each, or expect it again.
func (s *slab) overdue(flows []uint32, now int64) []uint32 {
	for at, due := range s.due {
		if due >= now {
			continue
		}
		p, earliest := s.pages[at], int64(math.MaxInt64)
		for i := range p.due {
			if p.due[i] < now {
				flows, p.due[i] = append(flows, uint32(at*flowsPerPage+i)), math.MaxInt64
			}
			earliest = min(earliest, p.due[i])
		}
		s.due[at] = earliest
	}
	return flows
}

// all yields the numbers of the flows. The loop may release them.
func (s *slab) all() iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for at, p := range s.pages {
			for i := range p.arrival {
				if p.arrival[i] != 0 && !yield(uint32(at*flowsPerPage+i)) {
					return
				}
			}
		}
	}
}

// compact moves flows into the first pages and gives up the others.
func (s *slab) compact(moved func(hash, from, to uint32)) {
	keep := (s.live + flowsPerPage - 1) / flowsPerPage
	free := s.free[:0]
	for _, n := range s.free {
		if int(n/flowsPerPage) < keep {
			free = append(free, n)
		}
	}
	for from := uint32(keep * flowsPerPage); int(from) < len(s.pages)*flowsPerPage; from++ {
		if old, i := s.pages[from/flowsPerPage], from%flowsPerPage; old.arrival[i] != 0 {
			to := free[len(free)-1]
			free = free[:len(free)-1]
			p, j := s.pages[to/flowsPerPage], to%flowsPerPage
			*s.at(to), p.arrival[j], p.hash[j] = *s.at(from), old.arrival[i], old.hash[i]
			s.extra(to).set(s.extra(from))
			s.expect(to, old.due[i])
			moved(old.hash[i], from, to)
		}
	}
	clear(s.pages[keep:])
	clear(s.flows[keep:])
	clear(s.extras[keep:])
	s.pages, s.flows, s.extras, s.due, s.free = s.pages[:keep], s.flows[:keep], s.extras[:keep], s.due[:keep], free
}
