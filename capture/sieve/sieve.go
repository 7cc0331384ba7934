// Package sieve changes a stream before anything else sees it: it cuts out a
// time, strips mirror tunnels, applies a tcpdump filter and drops duplicates, in that order.
package sieve

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// The reasons for which a sieve withholds a packet.
const (
	OutOfRange     = "out_of_range"
	Filtered       = "filtered"
	Duplicate      = "duplicate"
	MirrorFragment = "mirror_fragment"
)

// Options say what a sieve does. The zero value does nothing.
type Options struct {
	// From and Until bound the packets' times, unless they are zero.
	From, Until time.Time
	Mirrors     []netip.Addr // tunnels that end at one of these are stripped
	Filter      string       // a tcpdump expression
	Dedup       bool
}

type sieve struct {
	capture.Source
	mirrors []packet.Addr
	filter  *filter
	copies  *Copies
	skipped map[string]int64
	chunk   capture.Chunk
}

// Apply returns source as the options change it. Closing the result closes source.
func (o Options) Apply(source capture.Source) (capture.Source, error) {
	if !o.From.IsZero() || !o.Until.IsZero() {
		source = newSpan(source, o.From, o.Until)
	}
	if len(o.Mirrors) == 0 && o.Filter == "" && !o.Dedup {
		return source, nil
	}
	s := &sieve{Source: source, skipped: map[string]int64{}}
	for _, addr := range o.Mirrors {
		s.mirrors = append(s.mirrors, packet.AddrOf(addr))
	}
	if o.Dedup {
		s.copies = &Copies{}
	}
	var err error
	if o.Filter != "" {
		s.filter, err = newFilter(o.Filter)
	}
	return s, err
}

func (s *sieve) Next(ctx context.Context) (capture.Chunk, error) {
	in, err := s.Source.Next(ctx)
	if err != nil {
		return in, err
	}
	s.chunk = capture.Chunk{Records: s.chunk.Records[:0], Marks: s.chunk.Marks[:0], Stored: in.Stored}
	err = capture.Runs(in.Records, in.Marks, s.sift, func(m capture.Mark) error {
		m.At = len(s.chunk.Records)
		s.chunk.Marks = append(s.chunk.Marks, m)
		return nil
	})
	return s.chunk, err
}

func (s *sieve) sift(records []capture.Record) error {
	var filtered, duplicates, fragments int64
	for _, rec := range records {
		if len(s.mirrors) > 0 && !s.unmirror(&rec) {
			fragments++
			continue
		}
		if s.filter != nil {
			if keep, err := s.filter.matches(&rec); err != nil {
				return err
			} else if !keep {
				filtered++
				continue
			}
		}
		if s.copies != nil && s.copies.Seen(&rec) {
			duplicates++
			continue
		}
		s.chunk.Records = append(s.chunk.Records, rec)
	}
	s.skipped[Filtered] += filtered
	s.skipped[Duplicate] += duplicates
	s.skipped[MirrorFragment] += fragments
	return nil
}

// unmirror replaces a mirrored record by the frame within. It returns false for
// a tunnel's later fragment: the first one has the mirrored packet's headers,
// and they tell its whole size.
func (s *sieve) unmirror(rec *capture.Record) bool {
	var outer packet.Header
	inner, tunnelled := packet.Unwrap(rec, &outer)
	if !slices.Contains(s.mirrors, outer.Dst) {
		return true
	}
	if tunnelled {
		*rec = inner
	}
	return outer.Traits&packet.LaterFragment == 0 || outer.Protocol != packet.GRE && outer.Protocol != packet.UDP
}

func (s *sieve) Report() capture.Report {
	report := s.Source.Report()
	skipped := maps.Clone(s.skipped)
	for reason, n := range report.Skipped {
		skipped[reason] += n
	}
	maps.DeleteFunc(skipped, func(_ string, n int64) bool { return n == 0 })
	report.Skipped = skipped
	return report
}
