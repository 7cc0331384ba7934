package archive

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"sync/atomic"

	"weir/capture"
)

// ReadOptions say what to make of some segments.
type ReadOptions struct {
	// With Shares set, the source has the packets of the partitions that leave the
	// remainder Share, and the marks of all.
	Share, Shares int
	Salvage       bool // go on after a damaged segment
}

// Shares returns into how many some segments can be dealt, so that each has whole lanes.
func Shares(segments []Segment) (n int) {
	for _, s := range segments {
		for m := s.Partitions; m != 0; {
			n, m = m, n%m
		}
	}
	return max(n, 1)
}

// A Source merges segments by step, and by time within a step. Runs that do not
// overlap follow each other with a restart between them, as on a topic.
type Source struct {
	archive *Archive
	options ReadOptions
	runs    []*run
	waiting []*run // by their first minute
	active  []*chain
	due     []*chain // those in the open step
	begun   int      // stretches that have had a step, and have more

	step    int64
	started bool
	chunk   capture.Chunk
	report  capture.Report
	packets int64
	done    atomic.Int64
	total   int64
}

// A run is read a stretch at a time, from one jump of its clock to the next.
type run struct {
	probe, id   string
	stretches   []*stretch
	lost, drops int64
}

type stretch struct {
	run    *run
	chains []*chain
	left   int // of those
	minute int64
	begun  bool
}

// Read returns the stream in some segments, which are in the order of List.
func (a *Archive) Read(segments []Segment, o ReadOptions) *Source {
	s := &Source{archive: a, options: o}
	runs, stretches, chains := map[string]*run{}, map[*run]map[int64]*stretch{}, map[Name]*chain{}
	for _, seg := range segments {
		r := runs[seg.Run]
		if r == nil {
			r = &run{probe: seg.Probe, id: seg.Run}
			runs[seg.Run], stretches[r], s.runs = r, map[int64]*stretch{}, append(s.runs, r)
		}
		st := stretches[r][seg.Restarts]
		if st == nil {
			st = &stretch{run: r, minute: seg.Minute}
			stretches[r][seg.Restarts] = st
		}
		key := Name{Track: seg.Track, Restarts: seg.Restarts, Link: seg.Link}
		if chains[key] == nil {
			chains[key] = &chain{source: s, stretch: st, step: seg.Minute * stepsPerMinute, owned: seg.Partition%max(o.Shares, 1) == o.Share}
			st.chains, st.left = append(st.chains, chains[key]), st.left+1
		}
		chains[key].segments, s.total = append(chains[key].segments, seg), s.total+seg.Size
	}
	for r, byRestarts := range stretches {
		for _, restarts := range slices.Sorted(maps.Keys(byRestarts)) {
			r.stretches = append(r.stretches, byRestarts[restarts])
		}
	}
	s.waiting = slices.SortedStableFunc(slices.Values(s.runs), func(a, b *run) int { return cmp.Compare(a.stretches[0].minute, b.stretches[0].minute) })
	return s
}

const chunkItems = 4096

// Next implements [capture.Source].
func (s *Source) Next(ctx context.Context) (capture.Chunk, error) {
	c := &s.chunk
	*c = capture.Chunk{Records: c.Records[:0], Marks: c.Marks[:0], Stored: true}
	for ctx.Err() == nil && len(c.Records)+len(c.Marks) < chunkItems {
		step, unready := s.survey()
		if unready != nil && len(c.Records) > 0 { // they lie in its memory
			break
		} else if unready != nil {
			if err := unready.fill(); err != nil {
				return capture.Chunk{}, err
			}
			s.retire(unready)
			continue
		}
		if len(s.due) == 0 {
			break
		}
		s.open(step)
		s.merge()
	}
	if s.packets += int64(len(c.Records)); len(c.Records)+len(c.Marks) == 0 {
		return *c, cmp.Or(ctx.Err(), io.EOF)
	}
	return *c, nil
}

// survey finds the earliest step and the chains that have it, or one that must be filled first.
func (s *Source) survey() (step int64, unready *chain) {
	for {
		step = math.MaxInt64
		for _, c := range s.active {
			step = min(step, c.step)
		}
		if len(s.waiting) == 0 || s.waiting[0].stretches[0].minute*stepsPerMinute > step {
			break
		}
		s.active, s.waiting = append(s.active, s.waiting[0].stretches[0].chains...), s.waiting[1:]
	}
	s.due = s.due[:0]
	for _, c := range s.active {
		if c.step == step && !c.ready() || c.opened && !c.ready() {
			return step, c
		} else if c.step == step {
			s.due = append(s.due, c)
		}
	}
	return step, nil
}

// retire takes out a chain that has ended. After its stretch comes the run's next.
func (s *Source) retire(c *chain) {
	if len(c.segments) > 0 {
		return
	}
	s.active, c.block = slices.DeleteFunc(s.active, func(other *chain) bool { return other == c }), capture.Block{}
	st, r := c.stretch, c.stretch.run
	if st.left--; st.left > 0 {
		return
	}
	if st.begun {
		s.begun--
	}
	if r.stretches = r.stretches[1:]; len(r.stretches) > 0 {
		s.active = append(s.active, r.stretches[0].chains...)
	}
}

func (s *Source) open(step int64) {
	if restart := s.started && (s.begun == 0 || step < s.step); restart || step != s.step || !s.started {
		s.chunk.Marks = append(s.chunk.Marks, capture.Mark{At: len(s.chunk.Records), Step: step, Restart: restart})
	}
	s.step, s.started = step, true
	for _, c := range s.due {
		if !c.stretch.begun {
			c.stretch.begun, s.begun = true, s.begun+1
		}
	}
}

// merge takes packets of the open step by time, until a chain has no more at hand.
func (s *Source) merge() {
	for len(s.chunk.Records) < chunkItems {
		first, next := s.due[0], int64(math.MaxInt64)
		for _, c := range s.due[1:] {
			if t := c.head(); t < first.head() {
				first, next = c, first.head()
			} else {
				next = min(next, t)
			}
		}
		if !first.owned {
			next = math.MaxInt64
		}
		if s.chunk.Records = append(s.chunk.Records, first.take(next)...); first.step != s.step || !first.ready() {
			return
		}
	}
}

func (c *chain) head() int64 {
	if !c.owned {
		return math.MinInt64
	}
	return c.records[0].Time
}

func (s *Source) warn(format string, args ...any) {
	s.report.Warnings = append(s.report.Warnings, fmt.Sprintf(format, args...))
}

// Progress counts the bytes of whole segments. It may be called from any goroutine.
func (s *Source) Progress() (done, total int64) { return s.done.Load(), s.total }

// Report implements [capture.Source].
func (s *Source) Report() capture.Report {
	report := capture.Report{Inputs: []capture.Input{{Name: s.archive.String(), Format: "archive", Packets: s.packets}}, Warnings: slices.Clone(s.report.Warnings)}
	for _, r := range s.runs {
		if r.lost+r.drops > 0 {
			report.Warnings = append(report.Warnings, fmt.Sprintf(
				"%s: probe %q (run %s) dropped %d packets, and %d of its messages were lost before they were archived", s.archive, r.probe, r.id, r.drops, r.lost))
		}
	}
	return report
}

// Close closes the open segments.
func (s *Source) Close() error {
	for _, c := range s.active {
		c.close()
	}
	return nil
}
