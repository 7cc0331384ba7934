package topic

import (
	"math"
	"slices"
	"time"

	"weir/capture"
)

const (
	// chunkItems is how many records and marks make a chunk full.
	chunkItems = 4096
	// maxLag is how many steps behind a run may be and still join the open one.
	maxLag = int64(capture.MaxLag / capture.Step)
	never  = math.MaxInt64
)

// An outcome is how far a track or run got with the open step.
type outcome uint8

const (
	finished  outcome = iota // it has nothing more
	restarted                // its clock jumped back
	passed                   // it is at a later step
	idle                     // its clock stands still, and nobody waits for it
	blocked                  // it needs more messages, or the chunk is full
	lagging                  // it is too far behind
)

// merge fills the chunk from the queued messages, as far as they go.
func (s *Source) merge() {
	for !s.full() {
		if len(s.crew) == 0 {
			if s.recruit(); len(s.crew) == 0 {
				return
			}
		}
		next, wait, left := int64(never), false, false
		for _, r := range s.crew {
			var result outcome
			switch result, r.next = s.advance(r); result {
			case passed:
				next = min(next, r.next)
			case blocked:
				wait = true
			case idle:
			case finished, restarted, lagging:
				s.dismiss(r, result)
				left = true
			}
		}
		switch {
		case left:
			s.regroup()
		case wait || next == never:
			return
		default:
			s.mark(next, s.restart, s.crew)
			s.step, s.unclosed, s.restart = next, noStep, false
		}
	}
}

// closeLast ends the last crew's state now. That is otherwise left to the next
// crew's first mark or the stream's end, and a follower may never see either.
func (s *Source) closeLast() {
	if s.follow && s.unclosed != noStep {
		s.mark(s.unclosed+1, true, nil)
		s.unclosed = noStep
	}
}

func (s *Source) full() bool { return len(s.chunk.Records)+len(s.chunk.Marks) >= chunkItems }

func (s *Source) mark(step int64, restart bool, crew []*run) {
	s.chunk.Marks = append(s.chunk.Marks, capture.Mark{At: len(s.chunk.Records), Step: step, Restart: restart})
	if s.part {
		s.origins, s.done = append(s.origins, s.origin(step, crew)), nil
	}
}

// advance takes a run's packets of the open step. If it has passed that step,
// next is the one that it is at.
func (s *Source) advance(r *run) (result outcome, next int64) {
	next = never
	for i := range r.tracks {
		t := &r.tracks[i]
		got := s.drain(r, t)
		if result = max(result, got); got == passed {
			next = min(next, t.at.step)
		}
	}
	return result, next
}

func (s *Source) drain(r *run, t *track) outcome {
	for {
		late := t.at.step != noStep && t.at.step < s.step && s.step-t.at.step > maxLag
		switch {
		case t.at.restarts > r.restarts:
			return restarted
		case t.at.step > s.step && t.at.restarts == r.restarts:
			return passed
		case s.full():
			return blocked
		case !t.spent() && late && !r.live && t.stretch() > t.record:
			return lagging
		case !t.spent():
			records := t.read()
			s.packets.Add(int64(len(records)))
			if late || s.step == noStep {
				// Joined to the open step, a backlog would look like a flood.
				r.stale += int64(len(records))
			} else {
				s.chunk.Records = append(s.chunk.Records, records...)
			}
		case len(t.queue) > 0:
			if !t.load(s.dequeue(t)) {
				r.lost++
			}
		default:
			return s.starved(r, t)
		}
	}
}

// starved judges a track with nothing queued. The wall clock counts only once
// the partition is known to hold no more, so a backlog is always merged exactly.
func (s *Source) starved(r *run, t *track) outcome {
	p := t.partition
	quiet := func(since time.Time, limit time.Duration) bool { return s.follow && p.current.Sub(since) > limit }
	switch {
	case t.behind():
		return blocked
	case t.ended, !s.follow && p.scanned >= p.end, quiet(r.heard, s.silence):
		return finished
	case quiet(r.advanced, s.patience):
		return idle
	}
	return blocked
}

// dismiss takes a run out of the crew.
func (s *Source) dismiss(r *run, why outcome) {
	if s.part && (why == restarted || why == finished && r.tracks[0].ended) {
		s.done = append(s.done, r.stretch())
	}
	switch why {
	case lagging:
		r.state, r.apart = deferred, true
	case restarted:
		previous := r.restarts
		r.state, r.restarts = waiting, never
		for i := range r.tracks {
			if t := &r.tracks[i]; t.at.restarts > previous {
				r.restarts = min(r.restarts, t.at.restarts)
			}
		}
	default:
		r.state = retired
		for i := range r.tracks {
			t := &r.tracks[i]
			t.queue, t.records, t.marks, t.record, t.mark, t.resume = nil, nil, nil, 0, 0, false
			r.unfinished = r.unfinished || !t.ended
		}
		s.pending = slices.DeleteFunc(s.pending, func(other *run) bool { return other == r })
		s.forget()
	}
	s.announce(r)
}

// forget drops the oldest run that has ended, once there are many.
func (s *Source) forget() {
	const remembered = 1000
	if i := slices.IndexFunc(s.runs, func(r *run) bool { return r.state == retired }); i >= 0 && len(s.runs) > remembered {
		s.stale += s.runs[i].stale
		delete(s.known, s.runs[i].id)
		s.runs = slices.Delete(s.runs, i, i+1)
	}
}

// regroup follows a dismissal. When the last run with a clock has left, the
// stream restarts, so that what comes next gives the result that it gives alone.
func (s *Source) regroup() {
	s.crew = slices.DeleteFunc(s.crew, func(r *run) bool { return r.state != member })
	if !slices.ContainsFunc(s.crew, func(r *run) bool { return r.stepped }) {
		if s.step != noStep {
			s.step, s.unclosed, s.restart = noStep, s.step, true
		}
		s.crew = s.crew[:0]
		for _, r := range s.pending {
			r.state = waiting
		}
	}
	s.recruit()
}

// recruit makes a crew of the oldest waiting run, and adds those that ran beside a member.
func (s *Source) recruit() {
	if len(s.crew) == 0 && len(s.pending) > 0 {
		s.pending[0].state, s.crew = member, append(s.crew, s.pending[0])
	}
	for i := 0; i < len(s.crew); i++ {
		for _, r := range s.pending {
			if r.state == waiting && r.beside(s.crew[i]) {
				r.state, s.crew = member, append(s.crew, r)
			}
		}
	}
}
