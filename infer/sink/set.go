// Package sink carries alerts to where they are wanted. A format spells an alert
// and a transport carries the text. Each sink has a queue and a goroutine of its
// own, so one that is slow or dead holds up nothing else.
package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"weir/infer/alert"
	"weir/infer/queue"
)

// Options say what the sink "-" is, and what becomes of alerts that a sink does not take.
type Options struct {
	Stdout io.Writer
	// StdoutFormat replaces JSON, unless the location names a format.
	StdoutFormat alert.Format

	// Queues is the local folder of queues that outlive the process. Without one,
	// Close moves what is left in them to files in Undelivered.
	Queues      string
	Undelivered string // by default the temporary folder
	// Replayable says that the source still has whatever was not delivered, so Close keeps no copy.
	Replayable bool
	// Disposable says that not even rejected alerts are worth a file or a log line.
	Disposable bool
	// Limit bounds each queue, and each file of rejected alerts, in bytes. 0 is no limit.
	Limit int64
	// Patience is how long Close waits for a sink that keeps failing.
	Patience time.Duration
	// DropRepeats passes over an alert with the sensor and event_id of a recent one.
	DropRepeats bool

	// Heartbeat, unless it is 0, is the time between heartbeats, which name Sensor.
	Heartbeat time.Duration
	Sensor    string
}

// A Set sends each alert to several sinks. It is safe for concurrent use until Close.
type Set struct {
	sinks   []*Sink
	ctx     context.Context
	fail    context.CancelCauseFunc
	closing chan struct{}
	beating sync.WaitGroup
}

// Open starts sinks, whose locations docs/alerts.md lists. It fails for a mistake
// that shows on this machine, and never because a server is away. The sinks outlive
// ctx, whose end only makes Close less patient.
func Open(ctx context.Context, locations []string, o Options) (*Set, error) {
	s := &Set{closing: make(chan struct{})}
	for i, location := range locations {
		if slices.Contains(locations[:i], location) {
			continue
		}
		sink, err := newSink(location, &o, s.sinks)
		if err != nil {
			for _, opened := range s.sinks {
				_, _ = opened.close(), opened.queue.Close() // nothing was sent
			}
			return nil, err
		}
		s.sinks = append(s.sinks, sink)
	}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	for _, sink := range s.sinks {
		if out, ok := sink.transport.(*stream); ok && len(s.sinks) == 1 {
			out.broken = s.fail
		}
		sink.start()
	}
	if o.Queues != "" {
		s.warnOfStrays(o.Queues)
	}
	if o.Heartbeat > 0 {
		s.beating.Go(func() { s.beat(o.Sensor, o.Heartbeat) })
	}
	return s, nil
}

// warnOfStrays names the queues of sinks that an earlier run had and this one has not.
func (s *Set) warnOfStrays(dir string) {
	entries, _ := os.ReadDir(dir) // the sinks' own were just opened in it
	for _, entry := range entries {
		if !slices.ContainsFunc(s.sinks, func(sink *Sink) bool { return sink.Key == entry.Name() }) {
			for _, folder := range queue.Holding(filepath.Join(dir, entry.Name())) {
				slog.Warn("alerts wait for a sink that this run does not have; name it again, or pass the files to weir alerts forward", "files", filepath.Join(folder, "*.jsonl"))
			}
		}
	}
}

func (s *Set) beat(sensor string, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for {
		text, _ := alert.JSON(alert.NewHeartbeat(sensor, every)) // it holds nothing that could fail
		for _, sink := range s.sinks {
			if stats := sink.Stats(); stats.Error == "" || stats.Queued == 0 { // stale ones would tell nothing
				_ = sink.Push(text) // the next alert meets the same error
			}
		}
		select {
		case <-ticker.C:
		case <-s.closing:
			return
		}
	}
}

// Context is done when that of Open is, or when stdout is the only sink and has
// failed. Close then returns the failure.
func (s *Set) Context() context.Context { return s.ctx }

// Sinks returns the sinks, in the order of their locations.
func (s *Set) Sinks() []*Sink { return s.sinks }

// Send queues an alert for every sink, and waits for none. It fails only if
// a queue without a limit has no room.
func (s *Set) Send(a *alert.Alert) error {
	text, err := alert.JSON(a)
	if err != nil {
		return err
	}
	for _, sink := range s.sinks {
		err = cmp.Or(err, sink.Push(text))
	}
	return err
}

// Sync returns once a crash could lose none of the alerts that were sent. With
// Options.Queues it waits for the disk only. Without, or if that is full, it waits
// for delivery, and fails if a sink does.
func (s *Set) Sync() error {
	for _, sink := range s.sinks {
		if err := sink.sync(); err != nil {
			return fmt.Errorf("%s: %w", sink.Name, err)
		}
	}
	return nil
}

// Stats returns each sink's counts so far. It may also be called after Close.
func (s *Set) Stats() []Stats {
	stats := make([]Stats, len(s.sinks))
	for i, sink := range s.sinks {
		stats[i] = sink.Stats()
	}
	return stats
}

// Close waits for the sinks as long as they take alerts. Its error has a line
// for each sink that lacks any, which says where they are.
func (s *Set) Close() error {
	defer s.fail(errors.New("the sinks are closed"))
	close(s.closing)
	s.beating.Wait()
	errs := make([]error, len(s.sinks))
	var all sync.WaitGroup
	for i, sink := range s.sinks {
		all.Go(func() { errs[i] = sink.finish(s.ctx) })
	}
	all.Wait()
	return errors.Join(errs...)
}
