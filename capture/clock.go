package capture

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"
)

// Slack is how far out of order a record may be and still be put in its place.
const Slack = 10 * time.Millisecond

const (
	// witnesses is how many later records decide whether a jump in time is real.
	witnesses = 7
	// maxBlocks bounds the memory held for reordering when time stands still.
	maxBlocks = 128
	unset     = math.MinInt64
)

// A Clock makes a Reader a Source: it mends small disorder, keeps wild
// timestamps from moving time, and marks steps and restarts.
type Clock struct {
	in  Reader
	err error // from in, returned once everything before it is out

	// records[:sent] are out. records[sent:len(at)] are in order and wait for
	// the slack to pass. The rest wait for their witnesses.
	records []Record
	at      []int64 // each record's place in time: its own, unless it is late or wild
	sent    int
	behind  []Record // within the slack, and about to be merged in

	newest   int64 // the clock's time
	floor    int64 // the place of the last record that went out
	step     int64
	restart  bool // the next mark is a restart
	jumped   bool // the first waiting record starts a new run of time
	marks    []Mark
	disorder Disorder

	stored bool
	held   []heldBlock
	free   []*Block
}

type heldBlock struct {
	*Block
	newest int64 // no record of it has a later place; MaxInt64 while some have none
}

// NewClock returns a clock over in. If in has Report or Close methods, the
// clock's own call them.
func NewClock(in Reader) *Clock {
	return &Clock{in: in, newest: unset, floor: unset, step: unset}
}

// Next implements Source.
func (c *Clock) Next(ctx context.Context) (Chunk, error) {
	for {
		if c.err != nil && c.sent == len(c.records) {
			return Chunk{}, c.err
		}
		c.compact()
		drain := c.err != nil || !c.jumped && !c.read(ctx)
		c.place(drain)
		until := c.newest - int64(Slack)
		if drain || c.jumped || len(c.held) >= maxBlocks || c.newest == unset {
			until = c.newest
		}
		if chunk := c.release(until); len(chunk.Records) > 0 {
			return chunk, nil
		}
	}
}

// Report implements Source.
func (c *Clock) Report() Report {
	var report Report
	if in, ok := c.in.(interface{ Report() Report }); ok {
		report = in.Report()
	}
	report.Clock = c.disorder
	return report
}

// Close implements Source.
func (c *Clock) Close() error {
	if in, ok := c.in.(interface{ Close() error }); ok {
		return in.Close()
	}
	return nil
}

// read takes in one more block, and reports whether it had records.
func (c *Clock) read(ctx context.Context) bool {
	if len(c.free) == 0 {
		c.free = append(c.free, &Block{})
	}
	b := c.free[len(c.free)-1]
	if c.err = ctx.Err(); c.err == nil {
		c.err = c.in.Read(ctx, b)
	}
	if c.err != nil || len(b.Records) == 0 {
		return false
	}
	c.free, c.stored = c.free[:len(c.free)-1], b.Stored
	c.held = append(c.held, heldBlock{b, math.MaxInt64})
	c.records = append(c.records, b.Records...)
	return true
}

// compact drops the records that are out, once that is cheap.
func (c *Clock) compact() {
	if c.sent >= len(c.records)/2 {
		c.records = c.records[:copy(c.records, c.records[c.sent:])]
		c.at = c.at[:copy(c.at, c.at[c.sent:])]
		c.sent = 0
	}
}

// place gives the waiting records their places. It stops at a jump back, and,
// unless drain is set, at a jump whose witnesses are still to come.
func (c *Clock) place(drain bool) {
	if c.jumped {
		c.newest, c.floor, c.step, c.restart, c.jumped = unset, unset, unset, true, false
	}
	records, next := c.records, len(c.at) // next runs ahead of len(c.at) by len(c.behind)
	for ; next < len(records); next++ {
		if len(c.behind) == 0 {
			if next = c.placeOrdered(); next == len(records) {
				break
			}
		}
		r, later := records[next], records[next+1:min(next+1+witnesses, len(records))]
		if !c.near(r.Time) && len(later) < witnesses && !drain {
			break
		}
		verdict := c.judge(r.Time, later)
		if c.jumped = verdict == jumpsBack; c.jumped {
			break
		}
		if verdict == reordered {
			c.behind = append(c.behind, r)
			continue
		}
		records[len(c.at)] = r
		c.at = append(c.at, c.newest)
	}
	c.mergeBehind()

	waiting := len(c.records) - len(c.at)
	for i := len(c.held) - 1; i >= 0 && c.held[i].newest == math.MaxInt64; i-- {
		if waiting <= 0 {
			c.held[i].newest = c.newest
		}
		waiting -= len(c.held[i].Records)
	}
}

// placeOrdered is the usual case: records that follow each other closely. It
// returns the index of the first one that does not.
func (c *Clock) placeOrdered() int {
	at, newest := c.at, c.newest
	for i := len(at); i < len(c.records); i++ {
		t := c.records[i].Time
		if uint64(t-newest) > uint64(Slack) {
			break
		}
		at, newest = append(at, t), t
	}
	c.at, c.newest = at, newest
	return len(at)
}

// mergeBehind merges from the back, so each block costs one pass over the slack.
func (c *Clock) mergeBehind() {
	slices.SortStableFunc(c.behind, func(a, b Record) int { return cmp.Compare(a.Time, b.Time) })
	end := len(c.at)
	c.at = slices.Grow(c.at, len(c.behind))[:end+len(c.behind)]
	for i, r := range slices.Backward(c.behind) {
		from := c.after(r.Time, end)
		copy(c.records[from+i+1:], c.records[from:end])
		copy(c.at[from+i+1:], c.at[from:end])
		c.records[from+i], c.at[from+i], end = r, r.Time, from
	}
	c.behind = c.behind[:0]
}

// after returns the index of the first unsent record before end whose place is later than t.
func (c *Clock) after(t int64, end int) int {
	i, _ := slices.BinarySearch(c.at[c.sent:end], t+1)
	return c.sent + i
}

// release sends the records placed up to a time.
func (c *Clock) release(until int64) Chunk {
	from, to := c.sent, c.after(until, len(c.at))
	c.marks = c.marks[:0]
	for ; c.sent < to; c.sent = c.after((c.step+1)*int64(Step)-1, to) {
		if step := c.at[c.sent] / int64(Step); step != c.step {
			c.marks = append(c.marks, Mark{At: c.sent - from, Step: step, Restart: c.restart})
			c.step, c.restart = step, false
		}
	}
	if to > from {
		c.floor = c.at[to-1]
	}
	done := 0
	for ; done < len(c.held) && c.held[done].newest <= until; done++ {
		c.free = append(c.free, c.held[done].Block) // read again no sooner than the next call
	}
	c.held = slices.Delete(c.held, 0, done)
	return Chunk{c.records[from:to], c.marks, c.stored}
}
