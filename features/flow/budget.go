package flow

import (
	"math"
	"slices"
	"sync/atomic"
)

// A Budget is the memory that some tables share. A table takes what it needs;
// once the budget is spent, those that hold more than an even share evict.
type Budget struct {
	limit   int64
	used    atomic.Int64
	tables  atomic.Int64
	evicted atomic.Int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{limit: bytes} }

// Evicted returns how many flows have ended early for want of memory.
func (b *Budget) Evicted() int64 { return b.evicted.Load() }

// Release takes a table that is used no more out of its budget.
func (t *Table) Release() {
	t.budget.used.Add(-t.held)
	t.budget.tables.Add(-1)
}

// indexCost is the bytes of index that an entry takes, on average.
const indexCost = 24

func (t *Table) size() int64 { return t.singles.size() + t.slab.size() }

// keepToBudget evicts by arrival: singles first, since a flood is made of them,
// unless they hold little, which would leave new flows no time to get an answer.
func (t *Table) keepToBudget() {
	for {
		size := t.size()
		if size == t.held && size <= t.share {
			return
		}
		used := t.budget.used.Add(size - t.held)
		t.held, t.share = size, t.budget.limit/t.budget.tables.Load()
		if used <= t.budget.limit || size <= t.share {
			return
		}
		before := t.byKey.Len()
		switch {
		case len(t.slab.free) >= max(t.slab.live/16, flowsPerPage):
			t.slab.compact(func(hash, from, to uint32) {
				t.byKey.Delete(hash, 2*from+1)
				t.byKey.Insert(hash, 2*to+1)
			})
		case t.singles.size() > size/4:
			t.dropSingles(singlesPerPage, math.MaxInt64, byEviction)
		default:
			t.evictFlows()
		}
		t.budget.evicted.Add(int64(before - t.byKey.Len()))
	}
}

// evictFlows ends an eighth of the full flows: closed ones, then unanswered
// ones, then the rest, and of each the oldest.
func (t *Table) evictFlows() {
	order := func(n uint32) uint64 {
		f, class := t.slab.at(n), uint64(2)
		if f.Closed != open {
			class = 0
		} else if f.Sides[fwd].Packets == 0 || f.Sides[bwd].Packets == 0 {
			class = 1
		}
		return class<<62 | t.slab.arrival(n)
	}
	// A sample is enough to find the line, since all before it go.
	var sample []uint64
	every, i := t.slab.live/1024+1, 0
	for n := range t.slab.all() {
		if i++; i%every == 0 {
			sample = append(sample, order(n))
		}
	}
	slices.Sort(sample)
	for n := range t.slab.all() {
		if order(n) <= sample[len(sample)/8] {
			t.end(n, byEviction)
		}
	}
}
