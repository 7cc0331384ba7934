package window

import (
	"iter"
	"math/rand/v2"
	"slices"

	"weir/features/index"
)

// targets is a table of them. One that is removed lends its memory to the next.
type targets struct {
	seed  uint64
	byKey index.Index
	pages [][]cell
	free  []uint32
	spare []*Baseline
}

// A cell is a target together with room for a short life.
type cell struct {
	target
	steps  [5]stepLog
	counts [72]Count
}

const cellsPerPage = 64

func newTargets() targets { return targets{seed: rand.Uint64(), byKey: index.New()} }

func (ts *targets) hash(k key) uint32 { return uint32(k.Addr.Hash(ts.seed + uint64(k.Bits))) }

func (ts *targets) at(ref uint32) *target {
	return &ts.pages[ref/cellsPerPage][ref%cellsPerPage].target
}

func (ts *targets) find(k key) *target {
	hash := ts.hash(k)
	for ref, at, ok := ts.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = ts.byKey.Find(hash, at+1) {
		if t := ts.at(ref); t.Key == k {
			return t
		}
	}
	return nil
}

// get finds a target, or makes a fresh one.
func (ts *targets) get(k key) (t *target, fresh bool) {
	if t := ts.find(k); t != nil {
		return t, false
	}
	if len(ts.free) == 0 {
		page := make([]cell, cellsPerPage)
		for i := range slices.Backward(page) {
			c := &page[i]
			c.ref, c.Steps, c.Counts = uint32(len(ts.pages)*cellsPerPage+i), c.steps[:0], c.counts[:0]
			ts.free = append(ts.free, c.ref)
		}
		ts.pages = append(ts.pages, page)
	}
	t, ts.free = ts.at(ts.free[len(ts.free)-1]), ts.free[:len(ts.free)-1]
	t.Key = k
	ts.byKey.Insert(ts.hash(k), t.ref)
	return t, true
}

func (ts *targets) remove(t *target) {
	ts.byKey.Delete(ts.hash(t.Key), t.ref)
	if t.Baseline != nil {
		ts.spare = append(ts.spare, t.Baseline)
	}
	*t = target{ref: t.ref, Steps: t.Steps[:0], Counts: t.Counts[:0]}
	ts.free = append(ts.free, t.ref)
}

// baseline returns a blank one.
func (ts *targets) baseline() *Baseline {
	if len(ts.spare) == 0 {
		return new(Baseline)
	}
	b := ts.spare[len(ts.spare)-1]
	*b, ts.spare = Baseline{}, ts.spare[:len(ts.spare)-1]
	return b
}

// warmPage reads a page's targets, and what learning from them or removing them will touch.
func (ts *targets) warmPage(page []cell) (touched uint64) {
	for i := range page {
		touched += uint64(page[i].Key.Bits) + page[i].Logged
	}
	for i := range page {
		if t := &page[i].target; t.Baseline != nil {
			touched += uint64(t.Steps[:1][0].End) + uint64(t.Counts[:1][0])
			touched += uint64(t.Baseline.Rates[0]+t.Baseline.Rates[counters/2]) + uint64(t.Baseline.Seconds)
		}
	}
	for i := range page {
		touched += ts.byKey.Touch(ts.hash(page[i].Key)) + uint64(page[i].steps[0].End)
	}
	return touched
}

// warm reads what some hosts' next logs will touch. Each loop is short, so that
// the cache misses overlap.
func (ts *targets) warm(hosts []Host) (touched uint64) {
	var hashes [hostRun]uint32
	for i := range hosts {
		hashes[i] = ts.hash(key{hosts[i].Addr, hostBits})
		touched += ts.byKey.Touch(hashes[i])
	}
	var list [hostRun]*target
	found, free := list[:0], ts.free
	for _, hash := range hashes[:len(hosts)] {
		if ref, _, ok := ts.byKey.Find(hash, index.Slot(hash)); ok {
			found = append(found, ts.at(ref))
		} else if n := len(free) - 1; n >= 0 {
			found, free = append(found, ts.at(free[n])), free[:n]
		}
	}
	for _, t := range found {
		touched += t.Key.Addr.Lo + t.Logged
	}
	for _, t := range found {
		steps, counts := t.Steps[:cap(t.Steps)], t.Counts[:cap(t.Counts)]
		touched += uint64(steps[min(len(t.Steps), len(steps)-1)].End + uint32(counts[min(len(t.Counts), len(counts)-1)]+counts[min(len(t.Counts)+16, len(counts)-1)]))
	}
	return touched
}

// home returns the table that a key belongs in.
func (j *Judge) home(k key) *targets {
	if k.Bits == hostBits {
		return &j.hosts
	}
	return &j.prefixes
}

func (j *Judge) find(k key) *target { return j.home(k).find(k) }

// all yields every target, with its table. The loop may remove it.
func (j *Judge) all() iter.Seq2[*targets, *target] {
	return func(yield func(*targets, *target) bool) {
		for _, in := range [...]*targets{&j.hosts, &j.prefixes} {
			for _, page := range in.pages {
				j.warmth += in.warmPage(page)
				for i := range page {
					if t := &page[i].target; t.Key.Bits != 0 && !yield(in, t) {
						return
					}
				}
			}
		}
	}
}
