package live

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"weir/capture"
)

// The rings are read at some moments of each step, and not as packets come. A step cannot
// be judged before its end anyway, and each sleep leaves the caches cold. So headers are
// read late in the step, and what little is left at its end. Whole packets fill a ring sooner.
var (
	headerBeats = []time.Duration{85 * time.Millisecond, capture.Step}
	wholeBeats  = []time.Duration{25 * time.Millisecond, 50 * time.Millisecond, 75 * time.Millisecond, capture.Step}
)

// A clock knows how far the stream has come. Rings tell when they have delivered all
// up to some time, so a step closes as soon as it can, and no slack is waited out.
type clock struct {
	beats []time.Duration
	lag   int64 // from a beat until the rings are likely to have passed it
	until int64 // all before it is out
	step  int64
	end   int64 // when the context was found done
	pause time.Duration

	chunk    capture.Chunk
	ready    []*feed
	disorder capture.Disorder
}

func newClock(o Options) clock {
	lag := map[Backend]time.Duration{AFPacket: retire, Pcap: pcapLag}[o.Backend] + inFlight
	c := clock{beats: wholeBeats, lag: int64(lag), until: time.Now().UnixNano()}
	if o.headersOnly() {
		c.beats = headerBeats
	}
	return c
}

// wake returns when the rings should have passed the next beat.
func (c *clock) wake() int64 {
	into := time.Duration(c.until) % capture.Step
	next, _ := slices.BinarySearch(c.beats, into+1)
	return c.until + int64(c.beats[next]-into) + c.lag
}

// A feed is a ring with the records that were read from it and are not yet out.
type feed struct {
	ring
	link    *link
	waiting []capture.Record
	horizon int64
}

// Next implements capture.Source. It returns at least once a step.
func (s *Source) Next(ctx context.Context) (capture.Chunk, error) {
	for {
		if s.end != 0 && s.until >= s.end {
			s.publish()
			return capture.Chunk{}, ctx.Err()
		}
		s.sleep(ctx)
		now, from := time.Now().UnixNano(), s.until
		if s.end == 0 && ctx.Err() != nil {
			s.end = now
		}
		s.chunk = capture.Chunk{Records: s.chunk.Records[:0], Marks: s.chunk.Marks[:0]}
		restart := now < s.until-int64(capture.MaxLag) // someone has set the system's clock back
		if restart {
			s.disorder.Restarts++
			s.until, s.step, s.end = now-int64(capture.Step), 0, min(s.end, now)
		}
		horizon := s.fill(now)
		s.merge(horizon)
		s.mark(horizon, restart)
		if len(s.chunk.Marks) > 0 {
			s.publish()
		}
		s.pause = time.Duration(s.wake() - now)
		if s.chunk.Stored = s.pause <= 0 && (s.until > from || len(s.chunk.Records) > 0); !s.chunk.Stored {
			s.pause = min(max(s.pause, inFlight), capture.Step)
		}
		if len(s.chunk.Records)+len(s.chunk.Marks) > 0 {
			return s.chunk, nil
		}
	}
}

func (s *Source) sleep(ctx context.Context) {
	if s.end != 0 {
		time.Sleep(min(s.pause, inFlight))
	} else if s.pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(s.pause):
		}
	}
}

// fill reads the rings that have nothing waiting, and returns the time that all have reached.
func (s *Source) fill(now int64) int64 {
	horizon := now - int64(inFlight)
	for _, l := range s.links {
		s.tend(l, now)
		for _, f := range l.feeds {
			if len(f.waiting) == 0 {
				var err error
				f.waiting, f.horizon, err = f.read(now)
				l.err = cmp.Or(l.err, err)
				order(f.waiting)
			}
			// Records that are newer than the horizon must not wait for it: it moves only once they are out.
			if n := len(f.waiting); n > 0 {
				for i := n - 1; i >= 0 && f.waiting[i].Time > now+int64(capture.MaxLag); i-- {
					f.waiting[i].Time = now // stamped before the clock was set back
					s.disorder.Wild++
				}
				f.horizon = max(f.horizon, f.waiting[n-1].Time+1)
			}
			horizon = min(horizon, f.horizon)
		}
	}
	return horizon
}

// order sorts by insertion, since a record is seldom more than a few places off.
func order(records []capture.Record) {
	const reach = 64
	for i := 1; i < len(records); i++ {
		for j := i; j > max(i-reach, 0) && records[j].Time < records[j-1].Time; j-- {
			records[j], records[j-1] = records[j-1], records[j]
		}
	}
}

// merge moves the records from before the horizon into the chunk.
func (s *Source) merge(horizon int64) {
	s.ready = s.ready[:0]
	for _, l := range s.links {
		s.ready = append(s.ready, l.feeds...)
	}
	s.own.refresh(horizon)
	for {
		s.ready = slices.DeleteFunc(s.ready, func(f *feed) bool { return len(f.waiting) == 0 || f.waiting[0].Time >= horizon })
		if len(s.ready) == 0 {
			return
		}
		first, limit := s.ready[0], horizon-1
		for _, f := range s.ready[1:] {
			if f.waiting[0].Time < first.waiting[0].Time {
				first, f = f, first
			}
			limit = min(limit, f.waiting[0].Time)
		}
		n := 1
		for n < len(first.waiting) && first.waiting[n].Time <= limit {
			n++
		}
		s.take(first.link, first.waiting[:n])
		first.waiting = first.waiting[n:]
	}
}

func (s *Source) take(l *link, records []capture.Record) {
	if l.Packets += int64(len(records)); s.own == nil && s.copies == nil {
		s.chunk.Records = append(s.chunk.Records, records...)
		return
	}
	for i := range records {
		switch r := &records[i]; {
		case s.own != nil && s.own.has(r):
			l.own++
		case s.copies != nil && s.copies.seen(r, l):
			l.copies++
		default:
			s.chunk.Records = append(s.chunk.Records, *r)
		}
	}
}

// mark opens the steps of the chunk's records, and that of the horizon.
func (c *clock) mark(horizon int64, restart bool) {
	const step = int64(capture.Step)
	next := int64(math.MinInt64)
	open := func(at int, t int64) {
		if t = max(t, c.until); t/step > c.step {
			c.step = t / step
			c.chunk.Marks = append(c.chunk.Marks, capture.Mark{At: at, Step: c.step, Restart: restart && len(c.chunk.Marks) == 0})
		}
		next = (c.step + 1) * step
	}
	for i := range c.chunk.Records {
		if t := c.chunk.Records[i].Time; t >= next {
			open(i, t)
		} else if t < c.step*step {
			c.disorder.Late++
		}
	}
	open(len(c.chunk.Records), horizon)
	c.until = max(c.until, horizon)
}
