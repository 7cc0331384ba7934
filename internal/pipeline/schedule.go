package pipeline

import (
	"slices"
	"sync"
)

// depth chunks are under way at once. More would only fall out of the cache.
const depth = 8

// A schedule takes each chunk through its stages: it is dealt, metered by every
// meter, and judged. Each stage takes the chunks in order, one at a time.
//
// There is a goroutine for each meter and none for a stage. Each keeps to its
// own meter, and the first to the judge too, since moving their tables to
// another core is slow; it takes another's stage only to avoid waiting. An
// input that may keep a goroutine waiting is left to a reader of its own.
type schedule struct {
	chunks [depth][]batch
	abort  func() // ends a wait for input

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
	for i := range s.chunks {
		s.chunks[i] = make([]batch, len(s.meters))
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
	return !s.deal.busy && !s.last && s.deal.done-s.judge.done < depth
}

// next returns the stage that a worker should do, or nil.
func (s *schedule) next(worker int) *stage {
	canDeal, own := s.canDeal() && s.stored, &s.meters[worker]
	canJudge := !s.judge.busy && !slices.ContainsFunc(s.meters, func(m stage) bool { return m.done == s.judge.done })
	canMeter := func(m stage) bool { return !m.busy && m.done < s.deal.done }
	switch {
	case canJudge && worker == 0:
		return &s.judge
	case canDeal && s.deal.done-own.done < depth/2:
		return &s.deal
	case canMeter(*own):
		return own
	case canDeal:
		return &s.deal
	}
	if other := slices.IndexFunc(s.meters, canMeter); other >= 0 {
		return &s.meters[other]
	}
	if canJudge {
		return &s.judge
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
		st.busy = true
		s.mu.Unlock()
		err := st.do(s.chunks[st.done%depth])
		s.mu.Lock()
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
