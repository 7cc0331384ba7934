package pipeline

import (
	"slices"
	"sync"
)

// Up to usual chunks are under way, since more would fall out of the cache. A
// worker with nothing else to do, as while another writes a row group, deals up to depth.
const usual, depth = 8, 40

// A schedule takes each chunk through its stages: it is dealt, metered by every
// meter, and judged. Each stage takes the chunks in order, one at a time.
//
// There is a goroutine for each meter and none for a stage. Each keeps to its
// own meter, and the first to the judge too, since moving their tables to
// another core is slow; it takes another's stage only to avoid waiting. An
// input that may keep a goroutine waiting is left to a reader of its own.
type schedule struct {
	chunks [depth][]batch
	spare  [][]batch // the newest is the likeliest to be in a cache
	abort  func()    // ends a wait for input

	mu                sync.Mutex
	changed, unstored sync.Cond // wake the workers, and the reader
	deal, judge       stage
	meters            []stage
	stored, last      bool // of the newest chunk; deal sets them, so they are read only while it is not busy
	err               error
}

type stage struct {
	do   func(batches []batch) error
	done int // chunks
	busy bool
}

// run does the stages until the stream ends or one of them fails.
func (s *schedule) run() error {
	s.changed.L, s.unstored.L = &s.mu, &s.mu
	for range depth {
		s.spare = append(s.spare, make([]batch, len(s.meters)))
	}
	if len(s.meters) == 1 { // it finishes a chunk before it waits for the next, and wakes no other thread
		s.serve(&s.changed, s.nextAlone)
		return s.err
	}
	var group sync.WaitGroup
	for worker := range s.meters {
		group.Go(func() { s.serve(&s.changed, func() *stage { return s.next(worker) }) })
	}
	s.serve(&s.unstored, func() *stage {
		if s.canDeal() && !s.stored {
			return &s.deal
		}
		return nil
	})
	group.Wait()
	return s.err
}

func (s *schedule) over() bool {
	return s.err != nil || !s.deal.busy && s.last && s.judge.done == s.deal.done
}

func (s *schedule) canDeal() bool {
	return !s.deal.busy && !s.last && len(s.spare) > 0
}

func (s *schedule) nextAlone() *stage {
	for _, st := range [...]*stage{&s.meters[0], &s.judge} {
		if st.done < s.deal.done {
			return st
		}
	}
	return &s.deal
}

// next returns the stage that a worker should do, or nil.
func (s *schedule) next(worker int) *stage {
	canDeal, own := s.canDeal() && s.stored, &s.meters[worker]
	canJudge := !s.judge.busy && !slices.ContainsFunc(s.meters, func(m stage) bool { return m.done == s.judge.done })
	canMeter := func(m stage) bool { return !m.busy && m.done < s.deal.done }
	short, other := s.deal.done-s.judge.done < usual, slices.IndexFunc(s.meters, canMeter)
	switch {
	case canJudge && worker == 0:
		return &s.judge
	case canDeal && short && s.deal.done-own.done < usual/2:
		return &s.deal
	case canMeter(*own):
		return own
	case other >= 0:
		return &s.meters[other]
	case canJudge:
		return &s.judge
	case canDeal:
		return &s.deal
	}
	return nil
}

func (s *schedule) serve(wake *sync.Cond, next func() *stage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.over() {
		st := next()
		if st == nil {
			wake.Wait()
			continue
		}
		chunk := &s.chunks[st.done%depth]
		if st.busy = true; st == &s.deal {
			*chunk, s.spare = s.spare[len(s.spare)-1], s.spare[:len(s.spare)-1]
		}
		s.mu.Unlock()
		err := st.do(*chunk)
		s.mu.Lock()
		if st == &s.judge {
			s.spare = append(s.spare, *chunk)
		}
		st.busy, st.done = false, st.done+1
		if err != nil && s.err == nil {
			s.err = err
			s.abort()
		}
		s.changed.Broadcast()
		if s.over() || s.canDeal() && !s.stored {
			s.unstored.Signal()
		}
	}
}
