package query

import (
	"math"
	"time"
)

// A period is from the earliest to the latest of some times.
type period struct{ first, last int64 }

func newPeriod() period { return period{math.MaxInt64, math.MinInt64} }

func (p *period) add(t int64) { p.first, p.last = min(p.first, t), max(p.last, t) }

func utc(t int64) time.Time { return time.Unix(0, t).UTC() }

func (p period) String() string {
	return utc(p.first).Format(time.RFC3339Nano) + " to " + utc(p.last).Format(time.RFC3339Nano)
}
