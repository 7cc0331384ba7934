package boost

import (
	"sync"
	"sync/atomic"
)

// A team is a number of threads.
type team int

// each calls fn for every task, and returns when all are done.
func (t team) each(tasks int, fn func(task int)) {
	var next atomic.Int64
	var done sync.WaitGroup
	done.Add(tasks)
	work := func() {
		for task := int(next.Add(1)) - 1; task < tasks; task = int(next.Add(1)) - 1 {
			fn(task)
			done.Done()
		}
	}
	// A helper that wakes too late finds nothing left, and delays nobody.
	for range min(int(t), tasks) - 1 {
		go work()
	}
	work()
	done.Wait()
}

// parts returns into how many ranges n rows are cut.
func (t team) parts(n int) int {
	const worthWaking = 2048
	even := max(1, min(int(t), n/worthWaking))
	return even * max(1, (n+even*tallyRows-1)/(even*tallyRows))
}

// ranges calls fn for each part of n rows. None is longer than tallyRows.
func (t team) ranges(n int, fn func(part, start, end int)) {
	parts := t.parts(n)
	t.each(parts, func(part int) { fn(part, n*part/parts, n*(part+1)/parts) })
}
