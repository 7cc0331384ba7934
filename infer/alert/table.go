package alert

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const tableRow = "%-21s  %-6s  %-18s  %-11s  %-8s  %s"

// Table returns a format for people: a row for each alert, with details under
// it, and headings above the first.
func Table() Format {
	headed := false
	return func(a *Alert) ([]byte, error) {
		var b bytes.Buffer
		if !headed {
			fmt.Fprintf(&b, tableRow+"\n", "TIME (UTC)", "EVENT", "TARGET", "VERDICT", "SEVERITY", "VECTORS")
			headed = true
		}
		when := a.Time.Format(time.DateTime + ".0")
		if a.Event == Heartbeat {
			return fmt.Appendf(b.Bytes(), "%s  heartbeat of %s", when, Plain(a.Sensor)), nil
		}
		fmt.Fprintf(&b, tableRow, when, Plain(string(a.Event)), a.Target, Plain(string(a.Verdict)), Plain(string(a.Severity)), Plain(strings.Join(a.Vectors, ", ")))
		b.Truncate(len(bytes.TrimRight(b.Bytes(), " ")))
		for _, line := range a.details() {
			if line[1] != "" {
				fmt.Fprintf(&b, "\n    %-9s %s", line[0], Plain(line[1]))
			}
		}
		return b.Bytes(), nil
	}
}

// Plain keeps a name from a model or a file from steering the terminal.
func Plain(text string) string {
	quoted := strconv.QuoteToGraphic(text)
	return quoted[1 : len(quoted)-1]
}

func (a *Alert) details() [][2]string {
	if a.Action != nil {
		return [][2]string{{"rule", a.Action.String()}}
	}
	rate := a.Rate.String()
	if a.Event == End {
		rate = fmt.Sprintf("%s packets (%s) in %v, peak %v", humanize.Comma(a.Totals.Packets), humanize.Bytes(uint64(a.Totals.Bytes)), a.LastSeen.Sub(a.FirstSeen), a.Peak)
	}
	if a.Baseline != nil {
		rate += "; usually " + a.Baseline.String()
	}
	lines := [][2]string{{"traffic", rate}, {"merged", a.MergedInto}}
	if a.Event == Update {
		return lines
	}
	lines = append(lines, [][2]string{
		{"direction", string(a.Direction)}, {"group", a.Group}, {"offenders", list(a.Offenders)},
		{"sources", list(a.Sources)}, {"from", list(a.SourcePorts)}, {"to", list(a.DestinationPorts)},
	}...)
	if a.Event == Start {
		lines = append(lines, [2]string{"because", list(a.Features)})
	}
	if f := a.Fingerprint; f != nil {
		for _, f := range append([]Fingerprint{*f}, a.OtherFingerprints...) {
			lines = append(lines, [2]string{"filter", f.Tcpdump},
				[2]string{"", fmt.Sprintf("matches %s of the attack and %s of other traffic", percent(f.Coverage), percent(f.Collateral))})
		}
	}
	return lines
}

func list[T fmt.Stringer](items []T) string {
	const most = 3
	var words []string
	for _, item := range items[:min(len(items), most)] {
		words = append(words, item.String())
	}
	return strings.Join(words, ", ")
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func (r Rate) String() string {
	return humanize.Comma(r.Packets) + " pps, " + humanize.SIWithDigits(float64(r.Bits), 1, "bit/s")
}

func (s Source) String() string { return fmt.Sprintf("%v (%s)", s.Address, percent(s.Share)) }
func (p Port) String() string   { return fmt.Sprintf("%s/%d (%s)", p.Protocol, p.Port, percent(p.Share)) }
func (f Feature) String() string {
	if -1 < f.Value && f.Value < 1 { // a small share must not read as 0
		return fmt.Sprintf("%s = %.2g", f.Name, f.Value)
	}
	return f.Name + " = " + humanize.FtoaWithDigits(float64(f.Value), 2)
}
