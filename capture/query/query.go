// Package query finds packets in captures, through their indexes where those can
// be trusted and by a scan where not. The answer is the same either way.
package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/index"
	"weir/capture/match"
	"weir/capture/pcap"
	"weir/internal/store"
)

const (
	// maxKept captures stay open from their first hit until the merge reaches it. Others are read again.
	maxKept = 64
	// remoteWorkers is the least for HDFS, where a worker mostly waits.
	remoteWorkers = 16
)

var errNoCapture = errors.New("the input holds no pcap or pcapng capture")

// Options say where indexes are, and how captures are read.
type Options struct {
	files.Options
	IndexDir string // holds indexes that are not beside their captures
	Workers  int
}

// A Set is some captures, for one call of Find or Index.
type Set struct {
	Options
	entries  []files.Entry
	warnings []string

	done, total atomic.Int64
}

// Open lists the captures that paths stand for, and opens none.
func (o Options) Open(paths ...string) (s *Set, err error) {
	s = &Set{Options: o}
	if s.Workers = max(s.Workers, 1); slices.ContainsFunc(paths, store.IsRemote) {
		s.Workers = max(s.Workers, remoteWorkers)
	}
	s.warnings, err = files.Walk(paths, func(e files.Entry) error {
		s.entries = append(s.entries, e)
		return nil
	})
	return s, err
}

// Size returns the bytes in the captures that are regular files.
func (s *Set) Size() (size int64) {
	for _, e := range s.entries {
		if !e.Pipe() {
			size += e.Info.Size()
		}
	}
	return size
}

// Holds reports whether a location is one of the captures.
func (s *Set) Holds(location string) bool {
	if _, err := store.Anywhere.Stat(location); err != nil {
		return false
	}
	identity := files.Identity(location)
	return slices.ContainsFunc(s.entries, func(e files.Entry) bool { return e.Identity == identity })
}

// Progress returns the bytes read, and those known so far to need it. It is safe to call from any goroutine.
func (s *Set) Progress() (done, total int64) {
	done = s.done.Load()
	return done, max(done, s.total.Load())
}

// each calls do for each entry's number, on several goroutines, until one fails.
func (s *Set) each(ctx context.Context, do func(ctx context.Context, i int) error) error {
	group, stopping := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(s.Workers, len(s.entries)) {
		group.Go(func() error {
			for i := next.Add(1); i <= int64(len(s.entries)); i = next.Add(1) {
				if err := cmp.Or(do(stopping, int(i-1)), stopping.Err()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// leftOut also passes over a listed capture that Weir cannot decode, since an archive keeps those.
func leftOut(e files.Entry, err error) (warning string, ok bool) {
	if _, foreign := errors.AsType[*pcap.LinkError](err); foreign && e.Listed {
		return err.Error() + "; left out", true
	}
	return e.LeftOut(err)
}

func (s *Set) indexPath(e files.Entry) string {
	if s.IndexDir != "" {
		return index.PathIn(s.IndexDir, e.Identity)
	}
	return index.Path(e.Name)
}

// An Output is where packets go.
type Output struct {
	io.Writer
	NextGen bool // pcapng, which takes any mix of link types
}

// Found is the account of a query.
type Found struct {
	Packets int64     `json:"packets"`
	Bytes   int64     `json:"bytes"` // of the frames, as captured
	First   time.Time `json:"first,omitzero"`
	Last    time.Time `json:"last,omitzero"`
	// Fragmented counts the packets that are first fragments, if the query leaves later ones to their own headers.
	Fragmented int64 `json:"first_fragments"`

	Captures  int      `json:"captures"`
	Opened    int      `json:"opened"`
	Scanned   int      `json:"scanned"` // for want of an index
	BytesRead int64    `json:"bytes_read"`
	Empty     string   `json:"empty_because,omitempty"`
	Warnings  []string `json:"warnings"`
}

// Find writes the packets that q selects. Each capture's keep their order, and
// captures are merged by time.
func (s *Set) Find(ctx context.Context, q *match.Query, out Output) (*Found, error) {
	cursors := make([]*cursor, len(s.entries))
	defer func() {
		for _, c := range cursors {
			c.close()
		}
	}()
	var kept atomic.Int64
	filter := newFilter(q)
	err := s.each(ctx, func(ctx context.Context, i int) error {
		c := &cursor{set: s, Entry: s.entries[i], rank: i, filter: filter}
		cursors[i] = c
		c.plan()
		err := c.start(ctx)
		if c.hasHits && !c.Pipe() && kept.Add(1) > maxKept {
			c.rewind()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	found, err := merge(ctx, q, cursors, out)
	if err != nil {
		return nil, err
	}
	found.BytesRead, found.Warnings = s.done.Load(), append([]string{}, s.warnings...)
	if found.account(q, cursors); found.Captures == 0 {
		return nil, errNoCapture
	}
	return found, nil
}

// Stream is Find for a source, which it reads to the end.
func Stream(ctx context.Context, source capture.Source, q *match.Query, out Output) (*Found, error) {
	c := &cursor{set: &Set{}, source: source, filter: newFilter(q), style: pcap.StyleOf(nil), times: newPeriod(), opened: true, scanned: true}
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	found, err := merge(ctx, q, []*cursor{c}, out)
	if err != nil {
		return nil, err
	}
	found.Warnings = append([]string{}, source.Report().Warnings...)
	found.account(q, []*cursor{c})
	return found, nil
}

func (f *Found) account(q *match.Query, cursors []*cursor) {
	all, overlaps := newPeriod(), false
	for _, c := range cursors {
		if f.Warnings = append(f.Warnings, c.warnings...); c.leftOut {
			continue
		}
		if f.Captures++; c.opened {
			f.Opened++
		}
		if c.scanned {
			f.Scanned++
		}
		if c.times.first <= c.times.last {
			all.add(c.times.first)
			all.add(c.times.last)
			overlaps = overlaps || q.Overlaps(c.times.first, c.times.last)
		}
	}
	switch {
	case f.Packets > 0:
	case all.first > all.last:
		f.Empty = "the input holds no packets"
	case !overlaps:
		f.Empty = fmt.Sprintf("no capture overlaps the time asked for; the input is from %v", all)
	default:
		f.Empty = fmt.Sprintf("no packet meets the conditions; the input is from %v", all)
	}
}
