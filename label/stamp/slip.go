package stamp

import "time"

// Day is 24 hours.
const Day = 24 * time.Hour

// A Slip is a way in which a written time may be wrong.
type Slip struct {
	Date    time.Duration // whole days
	Clock   time.Duration
	Swapped bool // Date is what comes of reading day and month the other way round
}

// Total is what must be added to the written time.
func (s Slip) Total() time.Duration { return s.Date + s.Clock }

// Zonal reports whether the clock is off by what a time zone could explain.
func (s Slip) Zonal() bool { return s.Clock%(15*time.Minute) == 0 }

// Oddity ranks slips, from 0 for a plain mistake of whole hours or of the date.
func (s Slip) Oddity() int {
	oddity := 0
	for _, unit := range []time.Duration{time.Hour, 30 * time.Minute, 15 * time.Minute} {
		if s.Clock%unit != 0 {
			oddity += 4
		}
	}
	if s.Date != 0 && s.Clock != 0 {
		oddity++
	}
	if s.Date != 0 && !s.Swapped {
		oddity++
	}
	return oddity
}

// Slips returns the mistakes that could have put a written time where it is, when
// its traffic was seen at another: any time zone, on the same day, on the day with
// day and month swapped, or on the day of the traffic; and a clock that is just off.
func Slips(written, seen time.Time) []Slip {
	gap := seen.Sub(written)
	dates := []Slip{{}}
	if year, month, day := written.Date(); day <= 12 && day != int(month) {
		swapped := time.Date(year, time.Month(day), int(month), 0, 0, 0, 0, time.UTC)
		dates = append(dates, Slip{Date: swapped.Sub(time.Date(year, month, day, 0, 0, 0, 0, time.UTC)), Swapped: true})
	}
	if days := gap.Round(Day); days != 0 {
		dates = append(dates, Slip{Date: days})
	}
	var slips []Slip
	for _, s := range dates {
		for s.Clock = -14 * time.Hour; s.Clock <= 14*time.Hour; s.Clock += 15 * time.Minute {
			if s.Total() != 0 {
				slips = append(slips, s)
			}
		}
	}
	exact := seen.Truncate(time.Second).Sub(written.Truncate(time.Second))
	return append(slips, Slip{Date: exact.Round(Day), Clock: exact - exact.Round(Day)})
}
