package topic

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"weir/internal/kafka"
)

// OpenPartition follows one partition, which has its lanes' packets and all the
// marks. It goes on from a saved place.
func OpenPartition(ctx context.Context, at kafka.Location, id int, saved *Saved) (*Source, error) {
	log, span, err := kafka.OpenPartition(ctx, at, id, true)
	if err != nil {
		return nil, err
	}
	s := newSource(log, at, true)
	s.part, s.budget = true, defaultLimits.budget/4 // a process has several
	s.partitions = []*partition{{id: id, end: span.End}}
	s.restore(saved)
	return s, nil
}

// An Origin says whose packets a step has. With it, the steps of partitions
// that were read apart can be matched up. A stretch of a run, between two jumps
// of its clock, has the same number in all partitions.
type Origin struct {
	// Stretches have the step. There are none in one that only closes the stream.
	Stretches  []uint64
	Partitions int       // how many they write to
	Began      time.Time // when the first of them did
	Live       bool
	// Done are the stretches that ended for good in the step before.
	Done []uint64
}

// Origins has one for each mark of the last chunk of a partition's source.
func (s *Source) Origins() []Origin { return s.origins }

func (s *Source) origin(step int64, crew []*run) Origin {
	o := Origin{Done: s.done}
	for _, r := range crew {
		if r.next != step {
			continue
		}
		if o.Stretches == nil || r.began.Before(o.Began) {
			o.Began = r.began
		}
		o.Stretches, o.Partitions, o.Live = append(o.Stretches, r.stretch()), max(o.Partitions, int(r.partitions)), o.Live || r.live
	}
	return o
}

func (r *run) stretch() uint64 { return xxhash.Sum64String(r.id) + uint64(r.restarts) }

// gathering holds back a replay that has just begun. Those that were started
// with it then join it in every partition, and not only where they came in time.
func (s *Source) gathering() bool {
	const moment = 300 * time.Millisecond
	return s.part && s.step == noStep && len(s.crew) > 0 && !s.crew[0].live && time.Since(s.crew[0].met) < moment
}
