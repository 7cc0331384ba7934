package window

import (
	"iter"
	"math/rand/v2"

	"weir/features/index"
)

// targets is a table of them. One that is removed lends its memory to the next.
type targets struct {
	seed  uint64
	byKey index.Index
	list  []*target // by reference; nil where free
	free  []*target
}

func newTargets() targets { return targets{seed: rand.Uint64(), byKey: index.New()} }

func (ts *targets) hash(k key) uint32 { return uint32(k.Addr.Hash(ts.seed + uint64(k.Bits))) }

// touch reads the target that a key probably has.
func (ts *targets) touch(k key) uint64 {
	hash := ts.hash(k)
	if ref, _, ok := ts.byKey.Find(hash, index.Slot(hash)); ok {
		t := ts.list[ref]
		return t.Key.Addr.Lo + uint64(t.ref)
	}
	return 0
}

func (ts *targets) find(k key) *target {
	hash := ts.hash(k)
	for ref, at, ok := ts.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = ts.byKey.Find(hash, at+1) {
		if t := ts.list[ref]; t.Key == k {
			return t
		}
	}
	return nil
}

// get finds a target, or makes it.
func (ts *targets) get(k key) *target {
	if t := ts.find(k); t != nil {
		return t
	}
	if len(ts.free) == 0 {
		ts.free, ts.list = append(ts.free, newTarget(uint32(len(ts.list)))), append(ts.list, nil)
	}
	t := ts.free[len(ts.free)-1]
	ts.free = ts.free[:len(ts.free)-1]
	t.Key, t.fresh, ts.list[t.ref] = k, true, t
	ts.byKey.Insert(ts.hash(k), t.ref)
	return t
}

func (ts *targets) remove(t *target) {
	ts.byKey.Delete(ts.hash(t.Key), t.ref)
	*t = target{ref: t.ref, Steps: t.Steps[:0], Counts: t.Counts[:0]}
	ts.list[t.ref], ts.free = nil, append(ts.free, t)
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
			for _, t := range in.list {
				if t != nil && !yield(in, t) {
					return
				}
			}
		}
	}
}
