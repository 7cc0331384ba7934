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
	State state
	Extra extra
}

// Save returns a copy of the open flows. Finished rows that wait for Flush are not in it.
func (t *Table) Save() Saved {
	saved := Saved{Step: t.step}
	for s := range t.singles.from(0) {
		saved.Singles = append(saved.Singles, *s)
	}
	for _, n := range slices.SortedFunc(t.slab.all(), func(a, b uint32) int { return cmp.Compare(t.slab.arrival(a), t.slab.arrival(b)) }) {
		f := savedFlow{State: *t.slab.at(n)}
		f.Extra.set(t.slab.extra(n))
		saved.Flows = append(saved.Flows, f)
	}
	return saved
}

// Restore takes saved flows into a new table.
func (t *Table) Restore(saved Saved) {
	t.step = saved.Step
	for i := range saved.Flows {
		old := &saved.Flows[i]
		hash := hashOf(&old.State.Tuple, t.seed)
		if old.State.Tunnel != packet.NoTunnel {
			hash += tunnelHash(old.State.Outer.Src, old.State.Outer.Dst, t.seed)
		}
		n, f := t.slab.take(hash)
		*f = old.State
		t.slab.extra(n).set(&old.Extra)
		t.slab.expect(n, t.deadline(f))
		t.byKey.Insert(hash, 2*n+1)
	}
	for _, s := range saved.Singles {
		hash := hashOf(&s.Header.Tuple, t.seed)
		n := t.singles.push(&s.Header, hash, s.Tag, s.Step)
		t.singles.at(n).Written = s.Written
		t.byKey.Insert(hash, 2*n)
	}
}
