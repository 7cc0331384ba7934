package truth

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"weir/label/stamp"
)

// detectCIC knows the CSV files of CICFlowMeter and its forks.
func detectCIC(line string, number int) (*Format, error) {
	l := newLayout(line)
	when, duration, label := l.column("timestamp"), l.column("flowduration"), l.column("label")
	if duration >= 0 {
		l.tuple = [5]int{
			l.column("sourceip", "srcip"), l.column("sourceport", "srcport"),
			l.column("destinationip", "dstip"), l.column("destinationport", "dstport"), l.column("protocol"),
		}
	} else {
		// Without a header, the tuple follows the flow's ID, which may follow a row number.
		at := 1
		if !l.isAddress(at) {
			at++
		}
		if len(l.cells) < 80 || !l.isAddress(at) || !l.isAddress(at+2) {
			return nil, nil //nolint:nilnil // another format
		}
		l.tuple, when, duration, label = [5]int{at, at + 1, at + 2, at + 3, at + 4}, at+5, at+6, len(l.cells)-1
		number--
	}
	if !l.need(when, duration, label) {
		return nil, errors.New("this CIC flow file lacks addresses, ports, times or labels, so it cannot be tied to packets; use the full files (for CIC-IDS2017, GeneratedLabelledFlows)")
	}
	reader := func(times stamp.Parser) func(string, *entry) error {
		if times.Order == "" {
			times.Order = stamp.DayFirst
		}
		clock := cicClock{times: times, minutes: map[string]time.Time{}}
		return func(line string, e *entry) error {
			if err := l.cut(line, &e.tuple); err != nil {
				return err
			}
			start, resolution, err := clock.parse(l.cell(when))
			if err != nil {
				return err
			}
			length, err := parseDuration(l.cell(duration), time.Microsecond)
			e.start, e.end = start, start.Add(length+resolution)
			// The corrected datasets of Engelen, Liu and others add this suffix.
			e.class.Label, e.class.Attempted = strings.CutSuffix(l.cell(label), " - Attempted")
			switch e.class.Label {
			case "", "No Label", "NeedManualLabel":
				e.class.Label = "unknown"
			}
			return err
		}
	}
	return &Format{name: "CIC flows", skip: number, comma: l.comma, local: true, reader: reader}, nil
}

// A cicClock reads each minute's date once, as that is most of a row's cost.
type cicClock struct {
	times   stamp.Parser
	minutes map[string]time.Time
	text    []byte
}

// parse returns a time, and how much later the true one may be.
func (c *cicClock) parse(text string) (time.Time, time.Duration, error) {
	var seconds time.Duration
	resolution := time.Minute
	c.text = append(c.text[:0], text...)
	if at := strings.IndexByte(text, ':') + 3; at > 2 && at < len(text) && text[at] == ':' {
		rest := strings.TrimLeft(text[at+1:], "0123456789.")
		digits := text[at+1 : len(text)-len(rest)]
		if since, ok := stamp.Epoch(digits); ok && since.Unix() <= 60 {
			seconds, resolution = time.Duration(since.UnixNano()), time.Second
			if len(digits) >= len("00.000") {
				resolution = time.Millisecond
			}
			c.text = append(c.text[:at], rest...)
		}
	}
	minute, ok := c.minutes[string(c.text)]
	if !ok {
		var err error
		if minute, err = c.times.Parse(string(c.text)); errors.Is(err, stamp.ErrNoZone) {
			return minute, 0, fmt.Errorf("%q %w; give --timezone (CIC is in America/Moncton)", text, stamp.ErrNoZone)
		} else if err != nil {
			return minute, 0, err
		}
		// The files of 2017 and 2018 have a 12-hour clock without AM or PM, and
		// were recorded in working hours.
		if h := minute.Hour(); h >= 1 && h < 8 && minute.Year() <= 2018 && strings.Contains(text, "/") && !strings.ContainsAny(text, "mM") {
			minute = minute.Add(12 * time.Hour)
		}
		if len(c.minutes) == 1<<16 {
			clear(c.minutes)
		}
		c.minutes[string(c.text)] = minute
	}
	return minute.Add(seconds), resolution, nil
}
