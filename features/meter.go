package features

import (
	"weir/capture"
	"weir/capture/packet"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/tag"
	"weir/features/window"
)

// Config says what a Meter makes.
type Config struct {
	Settings Settings
	// Flows is the layout of the flows view, or nil if that is not wanted.
	Flows    *flow.Layout
	Budget   *flow.Budget
	Disguise flow.Disguise
	// Windows asks for summaries, and Samples for headers in them.
	Windows, Samples bool
}

// A Meter turns the packets of any set of lanes into flow rows and window
// summaries. One goroutine uses it at a time.
type Meter struct {
	fragments packet.Fragments
	tagger    tag.Tagger
	tags      []tag.Pair
	flows     *flow.Table
	windows   *window.Counting
	step      int64
	open      bool // step is open
}

// NewMeter returns a meter that passes flow rows to emit. The tagger may be nil.
func NewMeter(c Config, tagger tag.Tagger, emit func(*column.Batch) error) *Meter {
	m := &Meter{tagger: tagger}
	if s := c.Settings; c.Flows != nil {
		m.flows = flow.NewTable(flow.Options{
			IdleTimeout: s.IdleTimeout, ActiveTimeout: s.ActiveTimeout, ActivityGap: s.ActivityGap, Window: s.FlowWindow, FirstPackets: s.FirstPackets,
			Layout: c.Flows, Tagged: tagger != nil, Budget: c.Budget, Disguise: c.Disguise, Emit: emit,
		})
	}
	if c.Windows {
		m.windows = window.NewCounting(c.Samples)
	}
	return m
}

// Add takes headers of the open step.
func (m *Meter) Add(headers []packet.Header) error { return m.add(m.fragments.Tie(headers)) }

func (m *Meter) add(headers []packet.Header) error {
	if len(headers) == 0 {
		return nil
	}
	if m.tagger != nil {
		if cap(m.tags) < len(headers) {
			m.tags = make([]tag.Pair, 2*len(headers))
		}
		m.tags = m.tags[:len(headers)]
		m.tagger.Tag(headers, m.tags)
	}
	if m.windows != nil {
		m.windows.Add(headers, m.tags)
	}
	if m.flows == nil {
		return nil
	}
	return m.flows.Add(headers, m.tags)
}

// Mark closes the open step and opens the mark's. If a step was open and windows
// are wanted, it puts that step's summary in s, whose memory it keeps, and
// reports true. The end of a stream is a restart at any step.
func (m *Meter) Mark(mark capture.Mark, s *window.Summary) (summed bool, err error) {
	if err := m.add(m.fragments.Advance(mark.Step, mark.Restart)); err != nil {
		return false, err
	}
	if summed = m.open && m.windows != nil; summed {
		gap := mark.Step - m.step
		if mark.Restart {
			gap = -1
		}
		m.windows.Close(s, gap)
		s.Step, s.Last = m.step, mark.Restart
	}
	m.step, m.open = mark.Step, true
	if m.flows != nil && mark.Restart {
		err = m.flows.End()
	}
	if m.flows != nil && err == nil {
		err = m.flows.Advance(mark.Step)
	}
	return summed, err
}

// Flush emits the finished flow rows that wait for a full batch.
func (m *Meter) Flush() error {
	if m.flows == nil {
		return nil
	}
	return m.flows.Flush()
}
