package topic

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"weir/capture"
	"weir/internal/kafka"
)

// Options say how much of a topic to read.
type Options struct {
	// UntilEnd reads from the oldest message to the newest at the time of Open.
	// Otherwise the source waits for the topic to exist, starts where the
	// location says (the oldest message by default) and follows it for ever.
	UntilEnd bool
}

// limits are fields so that tests can reach them with little data and time.
type limits struct {
	budget   int           // bytes that are read ahead, beyond a page for each member's track
	patience time.Duration // for a run whose clock stands still, before the others go on
	silence  time.Duration // for a run that sends nothing at all, before it counts as dead
}

var defaultLimits = limits{budget: 64 << 20, patience: capture.MaxLag, silence: 10 * heartbeat}

// A Source reads a topic as one stream. Runs that were written side by side are
// merged by step. Others follow each other, with a Restart mark between them.
type Source struct {
	limits
	name   string
	log    *kafka.Log
	follow bool
	part   bool // it reads one partition
	midway bool // the topic's earlier messages were left out on purpose

	partitions []*partition
	fetch      *fetch // under way, or nil
	known      map[string]*run
	runs       []*run // all, as they were met
	pending    []*run // those that are not retired
	queued     int    // bytes

	crew     []*run // the runs that are being merged
	step     int64  // the open one
	restart  bool   // the next mark follows an earlier crew's
	unclosed int64  // that crew's last step, while no mark has followed it
	chunk    capture.Chunk
	origins  []Origin // of its marks, if part is set
	done     []uint64 // for the next of those

	foreign, expired int64
	stale            int64 // packets of the runs that are forgotten
	packets, scanned atomic.Int64
	total            int64
}

// Open connects to the topic at a kafka:// location.
func Open(ctx context.Context, location string, o Options) (*Source, error) {
	at, err := kafka.Parse(location)
	if err != nil {
		return nil, err
	}
	log, spans, err := kafka.OpenLog(ctx, at, !o.UntilEnd)
	if err != nil {
		return nil, err
	}
	s := newSource(log, at, !o.UntilEnd)
	s.addPartitions(spans)
	for _, span := range spans {
		s.total += span.End - span.Start
	}
	return s, nil
}

func newSource(log *kafka.Log, at kafka.Location, follow bool) *Source {
	return &Source{
		limits: defaultLimits, name: at.String(), log: log, follow: follow, midway: at.Newest && follow,
		known: map[string]*run{}, step: noStep, unclosed: noStep,
	}
}

// Next implements [capture.Source].
func (s *Source) Next(ctx context.Context) (capture.Chunk, error) {
	s.chunk = capture.Chunk{Records: s.chunk.Records[:0], Marks: s.chunk.Marks[:0]}
	s.origins = s.origins[:0]
	for ctx.Err() == nil {
		// Staying ahead finds a run before the merge has passed its first step.
		if s.scannedAll() && !s.gathering() || s.queued > s.budget/2 {
			s.merge()
			s.closeLast()
			if len(s.chunk.Records)+len(s.chunk.Marks) > 0 {
				s.startFetch(ctx)
				return s.chunk, nil
			}
		}
		if s.scannedAll() && len(s.runs) == 0 && s.foreign > 0 {
			return capture.Chunk{}, Foreign(s.name, s.foreign)
		}
		if s.scannedAll() && len(s.pending) == 0 && !s.follow {
			return capture.Chunk{}, io.EOF
		}
		s.startFetch(ctx)
		if err := s.finishFetch(ctx); err != nil {
			return capture.Chunk{}, err
		}
	}
	return capture.Chunk{}, ctx.Err()
}

// Foreign is the error for a topic that holds only other programs' messages.
func Foreign(topic string, messages int64) error {
	return fmt.Errorf("%s: none of the topic's %d messages holds packets from Weir; weir replay writes those", topic, messages)
}

// Progress counts messages up to the end, or packets when there is no end. It
// may be called from any goroutine.
func (s *Source) Progress() (done, total int64) {
	if s.follow {
		return s.packets.Load(), 0
	}
	return s.scanned.Load(), s.total
}

// Report implements [capture.Source].
func (s *Source) Report() capture.Report {
	report := capture.Report{Inputs: []capture.Input{{Name: s.name, Format: "kafka", Packets: s.packets.Load()}}}
	warn := func(sentence string) { report.Warnings = append(report.Warnings, s.name+": "+sentence) }
	stale := s.stale
	for _, r := range s.runs {
		stale += r.stale
		for _, sentence := range r.warnings() {
			warn(sentence)
		}
	}
	if stale > 0 {
		report.Skipped = map[string]int64{"late_probe": stale}
	}
	if s.expired > 0 {
		warn(fmt.Sprintf("%d messages expired before they were read", s.expired))
	}
	if s.foreign > 0 {
		warn(fmt.Sprintf("%d messages were passed over, as they hold no packets from Weir", s.foreign))
	}
	return report
}

// announce logs a run's warnings when it has a new one: a source that follows
// its topic may not be asked for a report for weeks.
func (s *Source) announce(r *run) {
	if !s.follow {
		return
	}
	if sentences := r.warnings(); len(sentences) > r.logged {
		r.logged = len(sentences)
		for _, sentence := range sentences {
			slog.Warn(sentence, "topic", s.name)
		}
	}
}

// Close disconnects.
func (s *Source) Close() error {
	if s.fetch != nil {
		s.fetch.cancel()
		<-s.fetch.done
	}
	s.log.Close()
	return nil
}
