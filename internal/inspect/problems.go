package inspect

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"weir/capture"
	"weir/capture/packet"
)

// A Problem is one thing that is wrong with a capture.
type Problem struct {
	// Kind is damage, disorder, gaps, duplicates, slicing, offload or one-way.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

func (r *Report) percent(n int64) string {
	if 1000*n < r.Packets.Read {
		return "<0.1%"
	}
	return fmt.Sprintf("%.1f%%", 100*float64(n)/float64(max(r.Packets.Read, 1)))
}

func (r *Report) diagnose() {
	r.Problems = []Problem{}
	add := func(kind, format string, args ...any) {
		r.Problems = append(r.Problems, Problem{kind, fmt.Sprintf(format, args...)})
	}
	some := func(n int64, kind, text string, args ...any) {
		if n > 0 {
			add(kind, "%s packets (%s) %s", humanize.Comma(n), r.percent(n), fmt.Sprintf(text, args...))
		}
	}
	for _, in := range r.Inputs {
		if in.Damage != "" {
			add("damage", "%s is %s", in.Name, in.Damage)
		}
	}
	some(r.Packets.Skipped[packet.Malformed.String()], "damage", "have an IP header that makes no sense, and are skipped")
	some(r.Clock.Reordered, "disorder", "are out of order by up to %v, which Weir mends", capture.Slack)
	some(r.Clock.Late, "disorder", "are further out of order; they join their flows, and reordercap would sort them")
	some(r.Clock.Wild, "disorder", "have wild timestamps, and take their neighbours' time")
	if r.Clock.Restarts > 0 {
		add("disorder", "time jumps back at %d places, where open flows end; reordercap would sort the capture", r.Clock.Restarts)
	}
	if r.GapCount > 0 {
		add("gaps", "%d without any packet; the longest lasts %s from %s", r.GapCount, span(r.Gaps[0].Seconds), r.Gaps[0].Start.Format(time.RFC3339))
	}
	some(r.Duplicates, "duplicates", "are copies of one just before, as a mirror port makes them; --dedup drops them")
	some(r.Sliced, "slicing", "are cut to %d bytes or fewer; sizes come from their headers, so they stay true", r.SliceSize)
	some(r.Headless, "slicing", "are cut within the transport header, so their flags or ports are unknown")
	some(r.Packets.Skipped[packet.Truncated.String()], "slicing", "are cut within the IP header, and are skipped")
	some(r.Offloaded, "offload", "are larger than any frame: the capturing host merged segments, and each counts as one packet")
	if 2*r.OneWay > r.Packets.Used {
		some(r.OneWay, "one-way", "go to addresses that never answer their sender: a one-way tap, asymmetric routing or a flood")
	}
}

func span(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds >= 2*day {
		return humanize.CommafWithDigits(seconds/day, 1) + " days"
	}
	return time.Duration(seconds * 1e9).Round(time.Millisecond).String()
}
