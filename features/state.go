package features

import (
	"encoding/gob"
	"fmt"
	"io"
	"slices"

	"weir/capture/packet"
	"weir/features/flow"
	"weir/features/window"
)

// StateVersion is that of saved state. Newer ones are refused.
const StateVersion = 1

type savedMeter struct {
	Step      int64
	Open      bool
	Datagrams []*packet.Datagram
	Flows     flow.Saved
	Lanes     []window.SavedLane
	Now       uint32
}

// Save writes the state of some meters, and of their judge unless that is nil.
// All must have just passed the same mark. It flushes their finished rows.
func Save(w io.Writer, meters []*Meter, judge *window.Judge) error {
	saved := make([]savedMeter, len(meters))
	for i, m := range meters {
		if err := m.Flush(); err != nil {
			return err
		}
		saved[i] = savedMeter{Step: m.step, Open: m.open, Datagrams: m.fragments.Save()}
		if m.flows != nil {
			saved[i].Flows = m.flows.Save()
		}
		if m.windows != nil {
			saved[i].Lanes, saved[i].Now = m.windows.Save()
		}
	}
	enc := gob.NewEncoder(w)
	if err := enc.Encode(StateVersion); err != nil {
		return err
	}
	if err := enc.Encode(saved); err != nil || judge == nil {
		return err
	}
	return judge.Save(enc)
}

// Restore reads what Save wrote into new meters of the same config. Their number
// may differ: owner gives the index of the meter that has a lane.
func Restore(r io.Reader, meters []*Meter, owner func(lane uint8) int, judge *window.Judge) error {
	dec, version := gob.NewDecoder(r), 0
	if err := dec.Decode(&version); err != nil {
		return fmt.Errorf("saved state: %w", err)
	}
	if version != StateVersion {
		return fmt.Errorf("saved state has version %d, and this build reads version %d", version, StateVersion)
	}
	var saved []savedMeter
	if err := dec.Decode(&saved); err != nil {
		return fmt.Errorf("saved state: %w", err)
	}
	for i, m := range meters {
		m.restore(saved, func(lane uint8) bool { return owner(lane%packet.Lanes) == i })
	}
	if judge == nil {
		return nil
	}
	if err := judge.Restore(dec); err != nil {
		return fmt.Errorf("saved state: %w", err)
	}
	return nil
}

func (m *Meter) restore(saved []savedMeter, owns func(lane uint8) bool) {
	var tables []flow.Saved
	for _, old := range saved {
		m.step, m.open, tables = old.Step, old.Open, append(tables, old.Flows)
		for _, d := range old.Datagrams {
			if owns(d.Lane) {
				m.fragments.Restore(d)
			}
		}
		if m.windows != nil {
			m.windows.Restore(slices.DeleteFunc(slices.Clone(old.Lanes), func(l window.SavedLane) bool { return !owns(l.Lane) }), old.Now)
		}
	}
	m.fragments.Advance(m.step, false)
	if m.flows != nil {
		m.flows.Restore(tables, owns)
	}
}
