package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"weir/infer/queue"
)

// A Sink is one destination and the queue in front of it. It is safe for concurrent use.
type Sink struct {
	Name string // its location, without options and without what may be secret
	Key  string // the same in every run with this location, and fit for a file's or a group's name

	route
	options *Options
	queue   *queue.Queue
	kept    *keeper // of rejected alerts
	rest    *keeper // of those that would end with the process
	wake    chan struct{}
	ctx     context.Context // the courier's
	stop    context.CancelFunc
	running sync.WaitGroup

	fullLog, diskLog, rejectLog rate.Sometimes

	mu        sync.Mutex
	counts    Stats
	reached   bool      // it has connected at least once
	failure   error     // of the last attempt
	since     time.Time // from when the failures count against the patience
	rejection error     // the first
	diskFault error     // that cost alerts
	changed   chan struct{}
}

// Stats count a sink's alerts, heartbeats included.
type Stats struct {
	Sink        string `json:"sink"`
	Delivered   int64  `json:"delivered"`
	Queued      int64  `json:"queued"`
	QueuedBytes int64  `json:"queued_bytes"`
	Rejected    int64  `json:"rejected"` // for good, and kept in a file
	Dropped     int64  `json:"dropped"`  // lost at the limit
	Repeats     int64  `json:"repeats"`  // it had them already
	Failures    int64  `json:"failures"` // attempts
	// Error says why the last attempt failed, and is empty if it did not.
	Error string `json:"error,omitempty"`
}

func newSink(location string, o *Options, others []*Sink) (*Sink, error) {
	r, err := openRoute(location, o)
	if err != nil {
		return nil, err
	}
	s := &Sink{Name: r.name, route: r, options: o, wake: make(chan struct{}, 1), changed: make(chan struct{})}
	s.fullLog.Interval, s.diskLog.Interval, s.rejectLog.Interval = logEvery, logEvery, logEvery
	namesakes, twins := 0, 0
	for _, other := range others {
		if other.name == r.name {
			namesakes++
		}
		if other.place == r.place {
			twins++
		}
	}
	if namesakes > 0 {
		s.Name += fmt.Sprintf(" (%d)", namesakes+1)
	}
	s.Key = fmt.Sprintf("%s-%.6x", r.kind, sha256.Sum256(fmt.Appendln(nil, r.place, twins)))
	s.rest = &keeper{dir: o.Undelivered, prefix: s.Key, limit: o.Limit}
	if o.Queues == "" {
		s.queue, s.kept = queue.Temporary(o.Limit), s.rest
		return s, nil
	}
	dir := filepath.Join(o.Queues, s.Key)
	s.kept = &keeper{path: filepath.Join(dir, "rejected.jsonl"), limit: o.Limit}
	if s.queue, err = queue.Open(dir, o.Limit); err != nil {
		_ = r.close() // nothing was sent
		return nil, fmt.Errorf("the queue of %s: %w", s.Name, err)
	}
	return s, nil
}

func (s *Sink) start() {
	s.ctx, s.stop = context.WithCancel(context.Background())
	s.running.Go(func() { (&courier{Sink: s}).run(s.ctx) })
}

// Push queues an alert in Weir's JSON for this sink alone. Other text is rejected in its turn.
func (s *Sink) Push(text []byte) error {
	if bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.Join(bytes.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' }), []byte{' '})
	}
	if err := s.queue.Push(text); errors.Is(err, queue.ErrFull) {
		s.update(func() { s.counts.Dropped, s.diskFault = s.counts.Dropped+1, cmp.Or(s.diskFault, s.queue.Unsaved()) })
		s.fullLog.Do(func() { slog.Error("new alerts for a sink are lost", "sink", s.Name, "error", err) })
	} else if err != nil {
		return fmt.Errorf("the queue of %s: %w", s.Name, err)
	} else if err := s.queue.Unsaved(); err != nil {
		s.diskLog.Do(func() {
			slog.Warn("a sink's queue cannot be written, so its alerts wait in memory", "sink", s.Name, "error", err)
		})
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
	return nil
}

// update changes the state, and wakes those who wait in Flush.
func (s *Sink) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Stats returns the counts so far.
func (s *Sink) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.counts
	stats.Sink = s.Name
	if stats.Queued, stats.QueuedBytes = s.queue.Depth(); s.failure != nil {
		stats.Error = s.failure.Error()
	}
	return stats
}

// Err says why the sink is failing or else why it first rejected an alert, or is nil.
func (s *Sink) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.failure, s.rejection)
}

// Forever is the patience that no failure ends.
const Forever time.Duration = -1

// Flush waits until every alert is delivered, or rejected and kept. It gives up
// when the sink has failed for a while, or at once if its settings are at fault.
func (s *Sink) Flush(ctx context.Context, patience time.Duration) error {
	began := time.Now()
	for {
		s.mu.Lock()
		queued, _ := s.queue.Depth()
		reached, failure, since, changed := s.reached, s.failure, s.since, s.changed
		s.mu.Unlock()
		if queued == 0 && (reached || failure != nil) {
			return nil
		}
		var expired <-chan time.Time
		if failure != nil && patience != Forever {
			left := patience + max(time.Until(since), time.Until(began))
			if left <= 0 || patience == 0 || isMisconfigured(failure) {
				return failure
			}
			expired = time.After(left)
		}
		select {
		case <-changed:
		case <-expired:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *Sink) sync() error {
	unsaved := s.queue.Unsaved()
	if s.options.Queues != "" && unsaved == nil {
		return s.queue.Sync()
	}
	err := s.Flush(context.Background(), 0)
	if err != nil && unsaved != nil {
		return fmt.Errorf("%w, and its queue cannot be written: %w", err, unsaved)
	}
	return err
}
