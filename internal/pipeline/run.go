// Package pipeline joins Weir's parts: it takes a stream of packets to rows,
// datasets and verdicts, or to another place.
package pipeline

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/tag"
	"weir/features/window"
)

// A Job is what to do with a stream. One goroutine reads and decodes, each
// worker meters its share of the lanes, and one more merges their summaries.
type Job struct {
	Config  features.Config // Run sets its Windows if there is a Judge
	Workers int
	// Tagger, if set, makes each worker's tagger.
	Tagger func() tag.Tagger
	// Flows makes the function that gets a worker's flow rows, on that worker's goroutine.
	Flows func(worker int) func(*column.Batch) error
	// Marked, if set, is called there too, after each mark and the rows that ended before it.
	Marked func(worker int, m capture.Mark) error
	// Judge, if set, makes the windows view, and Windows gets its rows after each
	// step, even if there are none. Windows may ask the judge for more.
	Judge   *window.Judge
	Windows func(rows []*window.Row, batch *column.Batch) error
}

// queueDepth batches, or summaries, wait between two stages. More would only
// let them fall out of the cache.
const queueDepth = 8

// A batch is one worker's share of a chunk, with all of the chunk's marks.
type batch struct {
	headers []packet.Header
	marks   []capture.Mark
}

// A queue passes buffers to a goroutine, and back once they are used.
type queue[T any] struct{ full, free chan *T }

func newQueue[T any](depth int) queue[T] {
	q := queue[T]{make(chan *T, depth), make(chan *T, depth)}
	for range depth {
		q.free <- new(T)
	}
	return q
}

// take returns a free buffer, or nil once failed is closed.
func (q queue[T]) take(failed <-chan struct{}) *T {
	select {
	case buffer := <-q.free:
		return buffer
	case <-failed:
		return nil
	}
}

type worker struct {
	meter     *features.Meter
	batches   queue[batch]
	summaries queue[window.Summary]
	marked    func(capture.Mark) error // may be nil
}

// Run does a job. When ctx is done it finishes what has been read, as at the
// end of the input, and the account says so.
func Run(ctx context.Context, source capture.Source, job Job) (Account, error) {
	job.Config.Windows = job.Judge != nil
	group, failed := errgroup.WithContext(context.WithoutCancel(ctx))
	workers := make([]*worker, min(max(job.Workers, 1), packet.Lanes))
	for i := range workers {
		var tagger tag.Tagger
		var emit func(*column.Batch) error
		if job.Tagger != nil {
			tagger = job.Tagger()
		}
		if job.Flows != nil {
			emit = job.Flows(i)
		}
		workers[i] = &worker{features.NewMeter(job.Config, tagger, emit), newQueue[batch](queueDepth), newQueue[window.Summary](queueDepth), nil}
		if job.Marked != nil {
			workers[i].marked = func(m capture.Mark) error { return job.Marked(i, m) }
		}
	}
	for _, w := range workers {
		group.Go(func() error { return w.run(failed.Done()) })
	}
	if job.Judge != nil {
		group.Go(func() error { return judge(workers, job) })
	}

	d := dealer{workers: workers, failed: failed.Done()}
	reading, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(failed, stop)
	group.Go(func() error { return d.run(reading, source) })
	err := group.Wait()
	return NewAccount(source.Report(), d.counts, d.interrupted), err
}

func (w *worker) run(failed <-chan struct{}) error {
	defer close(w.summaries.full)
	summary := w.summaries.take(failed)
	mark := func(m capture.Mark) error {
		if summary == nil {
			return nil
		}
		summed, err := w.meter.Mark(m, summary)
		if summed {
			w.summaries.full <- summary
			summary = w.summaries.take(failed)
		}
		if err != nil || w.marked == nil {
			return err
		}
		return cmp.Or(w.meter.Flush(), w.marked(m))
	}
	for b := range w.batches.full {
		if err := capture.Runs(b.headers, b.marks, w.meter.Add, mark); err != nil {
			return err
		}
		w.batches.free <- b
	}
	return nil
}

// judge closes each step once every worker has passed it.
func judge(workers []*worker, job Job) error {
	summaries := make([]*window.Summary, len(workers))
	for {
		for i, w := range workers {
			if summaries[i] = <-w.summaries.full; summaries[i] == nil {
				return nil
			}
		}
		if err := job.Windows(job.Judge.Close(summaries)); err != nil {
			return err
		}
		for i, w := range workers {
			w.summaries.free <- summaries[i]
		}
	}
}
