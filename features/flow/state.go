package flow

import (
	"cmp"
	"slices"

	"weir/capture/packet"
)

// Saved is a table's open flows, in order of arrival.
type Saved struct {
	Step    int64
	Singles []single
	Flows   []savedFlow
}

type savedFlow struct {
	Lane  uint8
	State state
	Extra extra
}

// Save returns the open flows. Call Flush first, or finished rows are in neither.
func (t *Table) Save() Saved {
	saved := Saved{Step: t.step}
	for s := range t.singles.from(0) {
		saved.Singles = append(saved.Singles, *s)
	}
	for _, n := range slices.SortedFunc(t.slab.all(), func(a, b uint32) int { return cmp.Compare(t.slab.arrival(a), t.slab.arrival(b)) }) {
		lane := t.slab.pages[n/flowsPerPage].lane[n%flowsPerPage]
		f := savedFlow{Lane: lane, State: *t.slab.at(n)}
		f.Extra.set(t.slab.extra(n))
		saved.Flows = append(saved.Flows, f)
	}
	return saved
}

// Restore takes into a new table those lanes of some saved ones that it owns.
func (t *Table) Restore(tables []Saved, owns func(lane uint8) bool) {
	var singles []single
	for _, saved := range tables {
		t.step = saved.Step
		for _, s := range saved.Singles {
			if owns(s.Header.Lane) {
				singles = append(singles, s)
			}
		}
		for i := range saved.Flows {
			if old := &saved.Flows[i]; owns(old.Lane) {
				hash := hashOf(&old.State.Tuple, t.seed)
				if old.State.Tunnel != packet.NoTunnel {
					hash += tunnelHash(old.State.Outer.Src, old.State.Outer.Dst, t.seed)
				}
				n, f := t.slab.take(hash, old.Lane)
				*f = old.State
				t.slab.extra(n).set(&old.Extra)
				t.slab.expect(n, t.deadline(f))
				t.byKey.Insert(hash, 2*n+1)
			}
		}
	}
	slices.SortStableFunc(singles, func(a, b single) int { return cmp.Compare(a.Step, b.Step) })
	for _, s := range singles {
		hash := hashOf(&s.Header.Tuple, t.seed)
		n := t.singles.push(&s.Header, hash, s.Tag, s.Step)
		t.singles.at(n).Written = s.Written
		t.byKey.Insert(hash, 2*n)
	}
}
