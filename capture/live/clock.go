package live

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"weir/capture"
)

// beat is how often the rings are read. Waking on packets would cost several times
// the processor time, and a step cannot be judged before its end anyway.
const beat = int64(capture.Step / 4)

// A clock knows how far the stream has come. Rings tell when they have delivered all
// up to some time, so a step closes as soon as it can, and no slack is waited out.
type clock struct {
	lag   int64 // from a beat until the rings are likely to have passed it
	until int64 // all before it is out
	step  int64
	end   int64 // when the context was found done
	pause time.Duration

	chunk    capture.Chunk
	ready    []*feed
	disorder capture.Disorder
}

func newClock(b Backend) clock {
	lag := map[Backend]time.Duration{AFPacket: retire, Pcap: pcapLag}[b] + inFlight
	return clock{lag: int64(lag), until: time.Now().UnixNano()}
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
			s.until, s.step, s.end = now-beat, 0, min(s.end, now)
		}
		horizon := s.fill(now)
		s.merge(horizon)
		s.mark(horizon, restart)
		if len(s.chunk.Marks) > 0 {
			s.publish()
		}
		s.pause = time.Duration((s.until/beat+1)*beat + s.lag - now)
		if s.chunk.Stored = s.pause <= 0 && (s.until > from || len(s.chunk.Records) > 0); !s.chunk.Stored {
			s.pause = min(max(s.pause, inFlight), capture.Step)
		}
		if len(s.chunk.Records)+len(s.chunk.Marks) > 0 {
			return s.chunk, nil
		}
	}
}

func (s *Source) sleep(ctx context.Context) {
	if s.pause > 0 && ctx.Err() != nil {
		s.pause = inFlight
	}
	time.Sleep(s.pause)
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
	s.own.refresh()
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
