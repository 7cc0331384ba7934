package label

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"weir/capture/match"
	"weir/label/stamp"
)

// continued starts a message's next line, under the text that follows "weir: ".
const continued = "\n      "

// times spells a span in UTC, without the parts that say nothing.
func times(from, to time.Time) (first, last string) {
	from, to = from.UTC(), to.UTC()
	clock := "15:04:05"
	if from.Second() == 0 && to.Second() == 0 {
		clock = "15:04"
	}
	first, last = from.Format("2006-01-02 "+clock), to.Format("2006-01-02 "+clock+" MST")
	return first, strings.TrimPrefix(last, from.Format("2006-01-02 "))
}

func during(from, to time.Time) string {
	first, last := times(from, to)
	switch {
	case from.IsZero() && to.IsZero():
		return ""
	case from.IsZero():
		return " before " + last
	case to.IsZero():
		return " after " + first + " UTC"
	}
	return " between " + first + " and " + last
}

// traffic says when the packets that a rule describes were seen.
func traffic(r *Rule, from, to time.Time) string {
	name := func(prefixes []netip.Prefix) string {
		if len(prefixes) > 2 {
			return fmt.Sprintf("%s and %d more", match.FormatPrefixes(prefixes[:1]), len(prefixes)-1)
		}
		return match.FormatPrefixes(prefixes)
	}
	who := "such traffic flows"
	switch {
	case len(r.Src) > 0 && len(r.Dst) > 0:
		who = name(r.Src) + " sends to " + name(r.Dst)
	case len(r.Src) > 0:
		who = name(r.Src) + " sends such traffic"
	case len(r.Dst) > 0:
		who = name(r.Dst) + " gets such traffic"
	}
	first, last := times(from, to)
	return fmt.Sprintf("%s from %s to %s", who, first, last)
}

// cure asks whether a slip was made in writing a time, and names the flags that mend it.
func (r *Rules) cure(slip stamp.Slip, written time.Time) string {
	var questions, flags []string
	if date := written.Add(slip.Date).Format(time.DateOnly); slip.Swapped {
		questions, flags = append(questions, "are day and month swapped, and the date "+date), append(flags, "--date-order")
	} else if slip.Date != 0 {
		questions = append(questions, "is the date "+date)
	}
	_, east := written.Zone()
	if slip.Date != 0 && r.options.Timezone != "" { // the other date may be across a change of daylight saving time
		_, then := written.Add(slip.Date).Zone()
		if time.Duration(east-then)*time.Second == slip.Clock {
			return advice(questions, flags, r.options.Offset+slip.Total())
		}
	}
	if east -= int(slip.Clock.Seconds()); slip.Clock != 0 && slip.Zonal() && east >= -12*3600 && east <= 14*3600 {
		questions = append(questions, "is the time zone "+stamp.OffsetName(east))
		if r.options.Timezone != "" {
			flags = append(flags, "--timezone")
		}
	} else if slip.Clock != 0 {
		questions = append(questions, "is a clock off by "+short(slip.Clock.Abs()))
	}
	return advice(questions, flags, r.options.Offset+slip.Total())
}

func advice(questions, flags []string, offset time.Duration) string {
	ways := "--label-offset=" + short(offset)
	if len(flags) == len(questions) && len(flags) > 0 {
		ways = strings.Join(flags, " and ") + ", or " + ways
	}
	return fmt.Sprintf("%s? (%s)", strings.Join(questions, ", and "), ways)
}

func short(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
