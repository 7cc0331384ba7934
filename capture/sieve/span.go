package sieve

import (
	"context"
	"maps"
	"math"
	"time"

	"weir/capture"
)

// A span keeps the packets between two times, and the marks around them.
type span struct {
	capture.Source
	from, until int64
	open        capture.Mark // the last one, with any restart that was left out
	marked      bool         // it has been passed on
	skipped     int64
	chunk       capture.Chunk
}

func newSpan(source capture.Source, from, until time.Time) *span {
	s := &span{Source: source, until: math.MaxInt64}
	if !from.IsZero() {
		s.from = from.UnixNano()
	}
	if !until.IsZero() {
		s.until = until.UnixNano()
	}
	return s
}

func (s *span) Next(ctx context.Context) (capture.Chunk, error) {
	in, err := s.Source.Next(ctx)
	if err != nil {
		return in, err
	}
	s.chunk = capture.Chunk{Records: s.chunk.Records[:0], Marks: s.chunk.Marks[:0], Stored: in.Stored}
	err = capture.Runs(in.Records, in.Marks, func(records []capture.Record) error {
		for _, r := range records {
			if r.Time < s.from || r.Time >= s.until {
				s.skipped++
				continue
			}
			s.pass()
			s.chunk.Records = append(s.chunk.Records, r)
		}
		return nil
	}, func(m capture.Mark) error {
		m.Restart = m.Restart || s.open.Restart && !s.marked
		s.open, s.marked = m, false
		if start := m.Step * int64(capture.Step); start >= s.from && start < s.until {
			s.pass()
		}
		return nil
	})
	return s.chunk, err
}

func (s *span) pass() {
	if !s.marked {
		s.open.At, s.marked = len(s.chunk.Records), true
		s.chunk.Marks = append(s.chunk.Marks, s.open)
	}
}

func (s *span) Report() capture.Report {
	report := s.Source.Report()
	if s.skipped > 0 {
		skipped := map[string]int64{OutOfRange: s.skipped}
		maps.Copy(skipped, report.Skipped)
		report.Skipped = skipped
	}
	return report
}
