package relay

import (
	"math"
	"slices"

	"weir/capture/topic"
)

// A Match lines up the partitions' steps. Gob can store its Copy.
//
// All partitions have a run's marks, so as a rule they send the same steps. But
// each decides by itself when a probe has fallen silent, and which runs overlap,
// and its oldest messages expire by themselves. So a step waits just for the
// partitions that still owe something of its runs.
type Match struct {
	Feeds []Feed
	Open  bool  // the stream has begun and not ended
	Step  int64 // the last one that was matched
	// Late counts the partitions' steps that came after their turn.
	Late int64
}

// A Feed is one partition's steps.
type Feed struct {
	Offset  int64 // from which they are fetched after a restart
	Joined  bool  // it is part of the open stream
	Reached []reach
	queue   []*Step
	excused []uint64 // stretches of which its partition has nothing left
}

// A reach is the last step of a stretch that a feed has had. The newest come last.
type reach struct {
	Stretch uint64
	Step    int64
}

const (
	done = math.MaxInt64
	// A new owner repeats steps only back to the last checkpoint, so old stretches can be forgotten.
	maxReached = 4096
)

// Copy returns what there is to save.
func (m *Match) Copy() Match {
	c := *m
	c.Feeds = slices.Clone(m.Feeds)
	for i, f := range c.Feeds {
		c.Feeds[i].Reached, c.Feeds[i].queue = slices.Clone(f.Reached), nil
	}
	return c
}

func (m *Match) widen(feeds int) {
	m.Feeds = append(m.Feeds, make([]Feed, max(feeds-len(m.Feeds), 0))...)
}

// next returns the parts of the next step, or nil if some have to be fetched first.
func (m *Match) next() (parts []*Step, last bool) {
	for {
		lead := m.lead()
		if lead == nil {
			return nil, false
		}
		m.widen(lead.Partitions)
		ready, changed := m.muster(lead)
		if changed {
			continue
		}
		if !ready {
			return nil, false
		}
		last = true
		for i := range m.Feeds {
			f := &m.Feeds[i]
			if head := f.head(); f.Joined && head != nil && head.Number == lead.Number {
				parts, f.Joined = append(parts, f.take()), !head.Last
			}
			last = last && (!f.Joined || i >= lead.Partitions && f.head() == nil)
		}
		m.Step, m.Open = lead.Number, !last
		for i := range m.Feeds {
			m.Feeds[i].Joined = m.Feeds[i].Joined && !last
		}
		return parts, last
	}
}

// lead returns the earliest step of the open stream. If none is open, it is the
// first of the oldest run that waits.
func (m *Match) lead() (lead *Step) {
	for i := range m.Feeds {
		f := &m.Feeds[i]
		for m.Open && f.Joined && f.head() != nil && f.head().Number <= m.Step {
			f.Joined, m.Late = !f.take().Last, m.Late+1
		}
		switch head := f.head(); {
		case head == nil, m.Open && !f.Joined:
		case lead == nil, (m.Open || shares(head, lead)) && head.Number < lead.Number, !m.Open && !shares(head, lead) && head.Began.Before(lead.Began):
			lead = head
		}
	}
	if lead == nil && m.Open && !slices.ContainsFunc(m.Feeds, func(f Feed) bool { return f.Joined }) {
		m.Open = false // its last part came late
		return m.lead()
	}
	return lead
}

// muster joins the feeds that belong with the lead. It reports whether all of
// them have a step, and whether the lead has to be chosen again.
func (m *Match) muster(lead *Step) (ready, changed bool) {
	ready = true
	for i := range m.Feeds {
		ready = ready && !m.awaits(lead, i)
	}
	for i := range m.Feeds {
		f := &m.Feeds[i]
		switch head := f.head(); {
		case !ready, f.Joined, head == nil, !f.owes(lead.Origin):
		case lead.Live && head.Live, shares(head, lead) && (!m.Open || head.Number > m.Step):
			f.Joined, changed = true, true
		case lead.Live && m.Open && i < lead.Partitions:
			// A live stream has no end after which a replay in its way could be judged.
			f.take()
			m.Late, changed = m.Late+1, true
		}
	}
	if changed && !m.Open {
		m.Open, m.Step = true, math.MinInt64
	}
	return ready, changed
}

// awaits reports whether a step cannot be judged before a feed's next one has come.
func (m *Match) awaits(lead *Step, feed int) bool {
	f := &m.Feeds[feed]
	return f.head() == nil && feed < lead.Partitions && (f.Joined || f.owes(lead.Origin) && !shares(lead, &Step{Origin: topic.Origin{Stretches: f.excused}}))
}

func shares(a, b *Step) bool {
	return slices.ContainsFunc(a.Stretches, func(s uint64) bool { return slices.Contains(b.Stretches, s) })
}

// head returns the next step that is no repeat, or nil.
func (f *Feed) head() *Step {
	for ; len(f.queue) > 0; f.pop() {
		if s := f.queue[0]; slices.ContainsFunc(s.Stretches, func(stretch uint64) bool { return f.reached(stretch) < s.Number }) {
			return s
		}
	}
	return nil
}

func (f *Feed) pop() {
	f.Offset = f.queue[0].offset + 1
	f.queue[0], f.queue = nil, f.queue[1:]
}

func (f *Feed) take() *Step {
	s := f.queue[0]
	f.pop()
	for _, stretch := range s.Stretches {
		f.reach(stretch, s.Number)
	}
	for _, stretch := range s.Done {
		f.reach(stretch, done)
	}
	return s
}

func (f *Feed) owes(o topic.Origin) bool {
	return slices.ContainsFunc(o.Stretches, func(stretch uint64) bool { return f.reached(stretch) != done })
}

func (f *Feed) find(stretch uint64) int {
	for i, r := range slices.Backward(f.Reached) {
		if r.Stretch == stretch {
			return i
		}
	}
	return -1
}

func (f *Feed) reached(stretch uint64) int64 {
	if i := f.find(stretch); i >= 0 {
		return f.Reached[i].Step
	}
	return math.MinInt64
}

func (f *Feed) reach(stretch uint64, step int64) {
	if i := f.find(stretch); i >= 0 {
		step = max(step, f.Reached[i].Step)
		f.Reached = slices.Delete(f.Reached, i, i+1)
	}
	f.Reached = append(f.Reached[max(len(f.Reached)-maxReached, 0):], reach{stretch, step})
}
