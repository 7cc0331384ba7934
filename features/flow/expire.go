package flow

import (
	"math"
	"slices"

	"weir/features/index"
)

// Advance opens a step, and ends the flows that have timed out. Their memory is
// then still in the cache when the step's new flows take it.
func (t *Table) Advance(step int64) error {
	before := t.step
	t.step = step
	// Singles leave in the order in which they came.
	t.dropSingles(math.MaxInt, step-t.idle/stepLength-1, byIdle)
	t.sweep(step * stepLength)
	if t.window > 0 && step/t.window != before/t.window {
		for s := range t.singles.unwritten() {
			t.rows.addSingle(s, byWindow)
			s.Written = true
		}
		for n := range t.slab.all() {
			t.cut(n, byWindow)
		}
	}
	t.keepToBudget()
	return t.rows.err
}

// sweep ends the full flows whose deadline is before now.
func (t *Table) sweep(now int64) {
	t.overdue = t.slab.overdue(t.overdue[:0], now)
	for flows := range slices.Chunk(t.overdue, 32) {
		touched := t.touched
		for _, n := range flows {
			touched += t.byKey.Touch(t.slab.hash(n))
		}
		for _, n := range flows {
			f := t.slab.at(n)
			touched += uint64(f.touch() + f.touchRest())
		}
		t.touched = touched
		for _, n := range flows {
			if deadline := t.deadline(t.slab.at(n)); deadline < now {
				t.end(n, byIdle)
			} else {
				t.slab.expect(n, deadline)
			}
		}
	}
}

// dropSingles ends up to limit of the oldest singles, if they came before a step.
func (t *Table) dropSingles(limit int, before int64, why reason) {
	for limit > 0 {
		n, oldest := t.singles.oldest(min(limit, run), before)
		if len(oldest) == 0 {
			return
		}
		touched := t.touched
		for i := range oldest {
			touched += t.byKey.Touch(oldest[i].hash)
		}
		t.touched = touched
		for i := range oldest {
			if s := &oldest[i]; !s.vacant {
				t.byKey.Delete(s.hash, 2*((n+uint32(i))&singleMask))
				t.rows.addSingle(s, why)
			}
		}
		t.singles.pop(len(oldest))
		limit -= len(oldest)
	}
}

// End ends every flow, as at the end of the input, and emits all rows.
func (t *Table) End() error {
	for s := range t.singles.unwritten() {
		t.rows.addSingle(s, byEnd)
	}
	for n := range t.slab.all() {
		if f := t.slab.at(n); f.Packets > 0 {
			t.rows.add(f, t.slab.extra(n), byEnd)
		}
	}
	t.byKey, t.singles, t.slab = index.New(), singles{}, slab{hasExtras: t.slab.hasExtras, listLength: t.slab.listLength}
	t.keepToBudget()
	return t.Flush()
}

// Flush emits the rows that wait for their batch to fill.
func (t *Table) Flush() error {
	t.rows.flush()
	return t.rows.err
}
