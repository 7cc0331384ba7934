package features

import (
	"weir/capture/packet"
	"weir/features/flow"
	"weir/features/window"
)

// Saved is a copy of a meter's state, which gob can store.
type Saved struct {
	Step      int64
	Open      bool
	Datagrams []packet.Datagram
	Flows     flow.Saved
	Windows   window.Saved
}

// Save flushes the finished rows, and copies the rest. It may come at any point of a step.
func (m *Meter) Save() (*Saved, error) {
	saved := &Saved{Step: m.step, Open: m.open, Datagrams: m.fragments.Save()}
	if m.flows != nil {
		saved.Flows = m.flows.Save()
	}
	if m.windows != nil {
		saved.Windows = m.windows.Save()
	}
	return saved, m.Flush()
}

// Restore makes a new meter go on where one of the same config and lanes was saved.
func (m *Meter) Restore(saved *Saved) {
	m.step, m.open = saved.Step, saved.Open
	m.fragments.Restore(saved.Datagrams, m.step)
	if m.flows != nil {
		m.flows.Restore(saved.Flows)
	}
	if m.windows != nil {
		m.windows.Restore(saved.Windows)
	}
}

// Release gives the meter's memory back to the budget. Its open flows get no rows.
func (m *Meter) Release() {
	if m.flows != nil {
		m.flows.Release()
	}
}
