// Package stamp reads times as people write them, and refuses to guess: a time
// that could mean two moments is an error that says how to settle it.
package stamp

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// An Order says whether the day or the month comes first in 05/07/2017.
type Order string

// The orders. With the empty one, a date must make sense in just one of them.
const (
	DayFirst   Order = "dmy"
	MonthFirst Order = "mdy"
)

// A Parser reads times. Its fields settle what a text leaves open.
type Parser struct {
	Zone  *time.Location
	Order Order
}

// ErrNoZone is wrapped by the error for a local time without a zone.
var ErrNoZone = errors.New("has no time zone")

var (
	clock    = regexp.MustCompile(`(?i)(?:^|[\sT_,@-])(\d{1,2})(?:[:h](\d\d)(?::(\d\d)([.,]\d+)?)?\s*(?:([ap])\.?m\b\.?)?|\s*([ap])\.?m\b\.?)`)
	basic    = regexp.MustCompile(`(?i)^((?:19|20)\d\d)(\d\d)(\d\d)[T _-]?(\d\d)(\d\d)(\d\d)((?:\.\d+)?(?:Z|[+-][\d:]+)?)$`)
	numeric  = regexp.MustCompile(`^(\d{1,2}) (\d{1,2}) (\d\d|\d{4})$`)
	lastYear = regexp.MustCompile(`(?:^|\s)(\d{4})$`)
	noise    = regexp.MustCompile(`(?i)^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|\b(?:at|of)\b|[-/.,]`)
	ordinal  = regexp.MustCompile(`(?i)(\d)(?:st|nd|rd|th)\b|(sep)t\b`)
	layouts  = []string{
		"2006 1 2", "20060102", "2006 Jan 2", "2 Jan 2006", "Jan 2 2006", "2 January 2006", "January 2 2006",
		"2 Jan 06", "Jan 2 06", "2 January 06", "January 2 06", "2Jan2006",
	}
)

// parts is a time cut into its date, its time of day and its zone.
type parts struct {
	date, zone string
	clock      []string // the groups of the pattern, or nil
}

func split(text string) parts {
	text = basic.ReplaceAllString(strings.Join(strings.Fields(text), " "), "$1-$2-$3 $4:$5:$6$7")
	p := parts{date: text}
	if p.clock = clock.FindStringSubmatch(text); p.clock != nil {
		p.date, p.zone, _ = strings.Cut(text, p.clock[0])
		p.zone = strings.TrimSpace(p.zone)
		if year := lastYear.FindString(p.zone); year != "" { // as date(1) prints it
			p.date, p.zone = p.date+" "+year, strings.TrimSuffix(p.zone, year)
		}
	}
	p.date = strings.Join(strings.Fields(noise.ReplaceAllString(ordinal.ReplaceAllString(p.date, "$1$2"), " ")), " ")
	return p
}

// OrderOf returns the order that a time proves, as 13/07/2017 does, or "".
func OrderOf(text string) Order {
	if _, _, ok := common(text); ok || text == "" {
		return ""
	}
	return split(text).order()
}

func (p parts) order() Order {
	if m := numeric.FindStringSubmatch(p.date); m != nil {
		switch first, second := number(m[1]), number(m[2]); {
		case first > 12 && second <= 12:
			return DayFirst
		case second > 12 && first <= 12:
			return MonthFirst
		}
	}
	return ""
}

// DateOnly reports whether text is a date without a time of day.
func DateOnly(text string) bool {
	_, _, ok := common(text)
	return !ok && !strings.Contains(text, ":") && split(text).dateOnly()
}

func (p parts) dateOnly() bool {
	_, err := Parser{Order: cmp.Or(p.order(), DayFirst)}.day(p.date, "")
	return p.clock == nil && err == nil
}

// common reads what programs write, a hundred times as fast as the patterns do.
func common(text string) (t time.Time, zoned, ok bool) {
	if digits, _, _ := strings.Cut(text, "."); len(digits) == 10 || len(digits) == 13 || len(digits) > 14 {
		if t, ok = Epoch(text); ok {
			return t, true, true
		}
	}
	if len(text) < len(time.DateTime) || text[4] != '-' {
		return t, false, false
	}
	text = strings.Replace(text, " ", "T", 1)
	if t, err := time.ParseInLocation(time.RFC3339, text, time.UTC); err == nil {
		return t, true, true
	}
	t, err := time.Parse(time.RFC3339, text+"Z")
	return t, false, err == nil
}

// Parse reads a time since the epoch, or a date with a time of day.
func (p Parser) Parse(text string) (time.Time, error) {
	t, err := p.parse(text)
	if err == nil && (t.Unix() < 0 || t.Year() > 2200) {
		err = errors.New("is not between 1970 and 2200")
	}
	if err != nil {
		return t, fmt.Errorf("%q %w", text, err)
	}
	return t, nil
}

var errSpelling = errors.New("is not a time; write it like 2017-07-05 09:47:00 -03:00, or as seconds since 1970")

func (p Parser) parse(text string) (time.Time, error) {
	if t, zoned, ok := common(text); zoned {
		return t, nil
	} else if ok {
		return local(t, p.Zone)
	}
	cut := split(text)
	if cut.clock == nil && !cut.dateOnly() {
		return spelledEpoch(text)
	}
	wall, err := p.day(cut.date, cut.order())
	if err != nil {
		return wall, err
	}
	if cut.clock != nil {
		since, ok := sinceMidnight(cut.clock)
		if !ok {
			return wall, errSpelling
		}
		wall = wall.Add(since)
	}
	zone := p.Zone
	if cut.zone != "" {
		if t, ok := abbreviated(wall, cut.zone, zone); ok {
			return t, nil
		}
		if zone, err = Zone(cut.zone); err != nil {
			return wall, fmt.Errorf("has an unclear zone: %w", err)
		}
	}
	return local(wall, zone)
}

// day returns a date's midnight, in UTC.
func (p Parser) day(date string, proven Order) (time.Time, error) {
	tries := layouts
	if m := numeric.FindStringSubmatch(date); m != nil {
		order := p.Order
		if order == "" {
			order = proven
		}
		if first, second := number(m[1]), number(m[2]); order == "" && first != second && max(first, second) <= 12 {
			return time.Time{}, fmt.Errorf("is ambiguous: day and month may be %d %v or %d %v; write the year first, as in 2017-07-05, or give --date-order dmy or mdy",
				first, time.Month(second), second, time.Month(first))
		}
		if tries = []string{"2 1 2006", "2 1 06"}; order == MonthFirst {
			tries = []string{"1 2 2006", "1 2 06"}
		}
		if proven != "" && proven != order {
			return time.Time{}, fmt.Errorf("is not in the date order %s of the other dates or of --date-order; write the year first, as in 2017-07-05", order)
		}
	}
	for _, layout := range tries {
		if t, err := time.Parse(layout, date); err == nil {
			return t, nil
		}
	}
	if date == "" {
		return time.Time{}, errors.New("has no date; write it like 2017-07-05 09:47, or add a date column")
	}
	return time.Time{}, errSpelling
}

func sinceMidnight(m []string) (time.Duration, bool) {
	hour, minute, second := number(m[1]), number(m[2]), number(m[3])
	if half := strings.ToLower(m[5] + m[6]); half != "" {
		if hour > 12 && half == "a" {
			return 0, false
		}
		if hour <= 12 {
			if hour %= 12; half == "p" {
				hour += 12
			}
		}
	}
	d, err := time.ParseDuration(fmt.Sprintf("%dh%dm%d%ss", hour, minute, second, strings.ReplaceAll(m[4], ",", ".")))
	return d, err == nil && minute < 60 && second <= 60 && d <= 24*time.Hour
}

// number reads digits that a pattern has matched. No digits are 0.
func number(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// ClockOnly reports whether text is a time of day without a date.
func ClockOnly(text string) bool {
	p := split(text)
	return p.clock != nil && p.date == ""
}
