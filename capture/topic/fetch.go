package topic

import (
	"context"
	"math"
	"slices"
	"time"

	"weir/internal/kafka"
)

// The broker is the reader's buffer. Once the budget is spent, a partition that
// is ahead is not fetched. A run that is ahead of another in the same partition
// is passed over, and fetched again when the merge reaches it.

type partition struct {
	id           int
	gone         int64     // the offsets before it are known to have expired
	scanned, end int64     // offsets
	current      time.Time // when it last had nothing after scanned
}

func (s *Source) addPartitions(spans []kafka.Span) {
	for id := len(s.partitions); id < len(spans); id++ {
		s.partitions = append(s.partitions, &partition{id: id, scanned: spans[id].Start, end: spans[id].End})
	}
}

// index returns a partition's place in s.partitions, and in a run's tracks.
func (s *Source) index(id int) int { return id - s.partitions[0].id }

func (s *Source) scannedAll() bool {
	return !slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.scanned < p.end })
}

// A fetch runs while the caller works on the chunks before it.
type fetch struct {
	pages  []kafka.Page
	asked  time.Time
	roomy  bool // the budget has room for all that it brings
	cancel context.CancelFunc
	done   chan struct{}
	took   time.Duration
	err    error
}

// startFetch asks for a page of each partition that the crew needs or the
// budget allows, unless a fetch is under way.
func (s *Source) startFetch(ctx context.Context) {
	if s.fetch != nil {
		return
	}
	var pages []kafka.Page
	roomy := s.queued < s.budget
	for i, p := range s.partitions {
		from := int64(math.MaxInt64)
		if roomy {
			from = p.scanned
		}
		for r, t := range s.tracks(i) {
			t.hungry = r.state == member && t.queued < kafka.PageBytes && (!t.ended || t.behind())
			if t.hungry {
				from = min(from, t.wanted())
			}
		}
		if from < p.end || s.follow && from == p.end {
			pages = append(pages, kafka.Page{Partition: p.id, From: from, End: p.end})
		}
	}
	if len(pages) == 0 {
		return
	}
	f := &fetch{pages: pages, asked: time.Now(), roomy: roomy, done: make(chan struct{})}
	ctx, f.cancel = context.WithCancel(context.WithoutCancel(ctx)) // it outlives the call that starts it
	s.fetch = f
	go func() {
		defer close(f.done)
		defer f.cancel()
		f.err = s.log.Fetch(ctx, pages)
		f.took = time.Since(f.asked)
	}()
}

// finishFetch waits for the fetch, and scans what it brought.
func (s *Source) finishFetch(ctx context.Context) error {
	f := s.fetch
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-f.done:
	}
	if f.err != nil {
		return f.err
	}
	if f.took > heartbeat { // the broker was away, which is no fault of the runs
		for _, r := range s.pending {
			r.heard, r.advanced = r.heard.Add(f.took), r.advanced.Add(f.took)
		}
	}
	for _, page := range f.pages {
		if err := s.scan(ctx, page); err != nil {
			return err
		}
	}
	s.fetch = nil
	for _, r := range s.pending {
		s.announce(r)
	}
	s.recruit()
	return nil
}
