package capture

import "time"

// A timing is what the clock makes of one timestamp.
type timing int

const (
	onTime    timing = iota // it moves the clock
	reordered               // it goes in before some records that are waiting
	astray                  // it stays where it is in the input, and the clock ignores it
	jumpsBack               // it starts a new run of time
)

// Believed reports whether a record's own timestamp is used while a step is
// open. A record that is further off takes the clock's time.
func Believed(t, step int64) bool {
	return uint64(t-step*int64(Step)+int64(MaxLag)) < uint64(2*MaxLag+Step)
}

func (c *Clock) near(t int64) bool {
	return c.newest != unset && t >= c.newest-int64(Slack) && t <= c.newest+int64(Slack)
}

// judge decides on the timestamp t by those of the records that follow it, and
// counts what is wrong.
func (c *Clock) judge(t int64, later []Record) timing {
	switch {
	case c.newest == unset && wildStart(t, later):
		c.newest = later[0].Time
	case c.newest == unset, t >= c.newest && (c.near(t) || !c.contradicted(t, later)):
		c.newest = t
		return onTime
	case c.near(t) && t >= c.floor:
		c.disorder.Reordered++
		return reordered
	case c.sustained(t, later):
		c.disorder.Restarts++
		return jumpsBack
	}
	if Believed(t, c.newest/int64(Step)) {
		c.disorder.Late++
	} else {
		c.disorder.Wild++
	}
	return astray
}

// contradicted reports whether most records after a jump forward to t carry on
// from the time before it.
func (c *Clock) contradicted(t int64, later []Record) bool {
	return 2*count(later, c.newest-int64(MaxLag), min(t-int64(Slack), c.newest+int64(time.Hour))) > len(later)
}

// sustained reports whether t and all its witnesses lie well behind the clock.
func (c *Clock) sustained(t int64, later []Record) bool {
	limit := c.newest - int64(MaxLag)
	return t < limit && len(later) > 1 && count(later, 0, limit) == len(later)
}

// wildStart reports whether a run's first timestamp is not to be trusted: most
// records after it are earlier, or it is from a clock that had not been set.
func wildStart(t int64, later []Record) bool {
	const year = int64(365 * 24 * time.Hour)
	return 2*count(later, 0, t-int64(MaxLag)) > len(later) && len(later) > 1 ||
		t < year && len(later) > 0 && later[0].Time > t+year
}

func count(records []Record, from, before int64) (n int) {
	for _, r := range records {
		if from <= r.Time && r.Time < before {
			n++
		}
	}
	return n
}
