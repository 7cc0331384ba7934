// Package pipeline joins Weir's parts: it takes a stream of packets to rows,
// datasets and verdicts, or to another place.
package pipeline

import (
	"cmp"
	"context"
	"slices"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/tag"
	"weir/features/window"
)

// A Job is what to do with a stream. Each worker meters its share of the lanes.
type Job struct {
	Config  features.Config // Run sets its Windows if there is a Judge
	Workers int
	// Tagger, if set, makes each worker's tagger.
	Tagger func() tag.Tagger
	// Flows makes the function that gets a worker's flow rows. Those of two workers may run at once.
	Flows func(worker int) func(*column.Batch) error
	// Marked, if set, is called for each worker after each mark and the rows that ended before it.
	Marked func(worker int, m capture.Mark) error
	// Judge, if set, makes the windows view, and Windows gets its rows after each
	// step, even if there are none. Windows may ask the judge for more.
	Judge   *window.Judge
	Windows func(rows []*window.Row, batch *column.Batch) error
}

// A batch is one worker's share of a chunk, with all of the chunk's marks.
type batch struct {
	headers   []packet.Header
	marks     []capture.Mark
	summaries []window.Summary // of the steps that the marks closed
}

// Run does a job. When ctx is done it finishes what has been read, as at the
// end of the input, and the account says so.
func Run(ctx context.Context, source capture.Source, job Job) (Account, error) {
	job.Config.Windows = job.Judge != nil
	reading, stop := context.WithCancel(ctx)
	defer stop()
	d, s := &dealer{source: source}, &schedule{abort: stop, judge: stage{do: job.judge}}
	s.deal.do = func(batches []batch) error {
		s.stored, s.last = d.deal(reading, batches)
		return nil
	}
	for i := range min(max(job.Workers, 1), packet.Lanes) {
		var emit func(*column.Batch) error
		if job.Flows != nil {
			emit = job.Flows(i)
		}
		m := features.NewMeter(job.Config, job.tagger(), emit)
		s.meters = append(s.meters, stage{do: func(batches []batch) error { return job.meter(i, m, &batches[i]) }})
	}
	err := s.run()
	return NewAccount(source.Report(), d.counts, d.interrupted), cmp.Or(err, d.err)
}

func (job Job) tagger() tag.Tagger {
	if job.Tagger == nil {
		return nil
	}
	return job.Tagger()
}

func (job Job) meter(worker int, m *features.Meter, b *batch) error {
	b.summaries = b.summaries[:0]
	return capture.Runs(b.headers, b.marks, m.Add, func(mark capture.Mark) error {
		n := len(b.summaries)
		b.summaries = slices.Grow(b.summaries, 1)
		summed, err := m.Mark(mark, &b.summaries[:n+1][n])
		if summed {
			b.summaries = b.summaries[:n+1]
		}
		if err != nil || job.Marked == nil {
			return err
		}
		return cmp.Or(m.Flush(), job.Marked(worker, mark))
	})
}

// judge closes the steps of a chunk that every worker has metered.
func (job Job) judge(batches []batch) error {
	summaries := make([]*window.Summary, 0, packet.Lanes)
	for step := range batches[0].summaries {
		summaries = summaries[:0]
		for i := range batches {
			summaries = append(summaries, &batches[i].summaries[step])
		}
		if err := job.Windows(job.Judge.Close(summaries)); err != nil {
			return err
		}
	}
	return nil
}
