package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/capture"
	"weir/capture/packet"
	"weir/datasets"
)

// An Account says what became of every packet of a run.
type Account struct {
	Packets     datasets.Packets `json:"packets"`
	Interrupted bool             `json:"interrupted"`
	capture.Report
}

// plainAccount is NewAccount for a part of a stream, which may well be empty.
func plainAccount(report capture.Report, decoded [packet.Skips]int64) Account {
	a := Account{Report: report}
	a.Packets = datasets.Packets{Read: decoded[packet.Used], Used: decoded[packet.Used], Skipped: map[string]int64{}}
	maps.Copy(a.Packets.Skipped, report.Skipped)
	for skip := packet.Used + 1; skip < packet.Skips; skip++ {
		if decoded[skip] > 0 {
			a.Packets.Skipped[skip.String()] += decoded[skip]
		}
	}
	for _, n := range a.Packets.Skipped {
		a.Packets.Read += n
	}
	return a
}

// NewAccount joins a source's report and the decoder's counts.
func NewAccount(report capture.Report, decoded [packet.Skips]int64, interrupted bool) Account {
	a := plainAccount(report, decoded)
	if a.Interrupted = interrupted; a.Packets.Read == 0 && !interrupted {
		a.Warnings = append(a.Warnings, "the input holds no packets")
	} else if a.Packets.Used == 0 && !interrupted {
		a.Warnings = append(a.Warnings, "no packet was used: "+a.skips())
	}
	if c := a.Clock; c.Wild > 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("%d packets have timestamps far from their neighbours', and were given the neighbours' time", c.Wild))
	}
	if c := a.Clock; c.Restarts > 0 {
		a.Warnings = append(a.Warnings, fmt.Sprintf("time jumps back at %d places, and open flows ended there; reordercap sorts a capture", c.Restarts))
	}
	return a
}

func (a Account) skips() string {
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(a.Packets.Skipped)) {
		parts = append(parts, humanize.Comma(a.Packets.Skipped[reason])+" "+reason)
	}
	return strings.Join(parts, ", ")
}

// String gives the counts in a sentence, and then a line for each warning.
func (a Account) String() string {
	text := "Read " + humanize.Comma(a.Packets.Read) + " packets"
	if skipped := a.Packets.Read - a.Packets.Used; skipped > 0 {
		text += fmt.Sprintf(", and skipped %s (%s)", humanize.Comma(skipped), a.skips())
	}
	if text += "."; a.Interrupted {
		text += " Interrupted before the end of the input."
	}
	return strings.Join(append([]string{text}, a.Warnings...), "\nwarning: ")
}
