package inspect

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// Write prints the report for people.
func (r *Report) Write(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	line := func(name, format string, args ...any) { fmt.Fprintf(t, "%s\t%s\n", name, fmt.Sprintf(format, args...)) }
	if len(r.Inputs) == 1 {
		line("Input", "%s (%s)", r.Inputs[0].Name, r.Inputs[0].Format)
	} else {
		line("Input", "%d files", len(r.Inputs))
	}
	counts, _, _ := strings.Cut(r.String(), "\n")
	line("Packets", "%s", counts)
	if !r.Start.IsZero() {
		const layout = "2006-01-02 15:04:05.000"
		line("Span", "%s to %s UTC (%s)", r.Start.Format(layout), r.End.Format(layout), span(r.Seconds))
		line("Volume", "%s of IP, with %s fragments", humanize.Bytes(uint64(r.Bytes)), humanize.Comma(r.Fragments))
		line("Mean", "%v", r.Mean)
		line("Busiest second", "%v", r.Peak)
	}
	for _, group := range []struct {
		name   string
		shares []Share
	}{{"Links", r.Links}, {"IP versions", r.Versions}, {"Protocols", r.Protocols}, {"Tunnels", r.Tunnels}} {
		var parts []string
		for _, s := range group.shares[:min(len(group.shares), 8)] {
			parts = append(parts, s.Name+" "+r.percent(s.Packets))
		}
		if len(parts) > 0 {
			line(group.name, "%s", strings.Join(parts, ", "))
		}
	}
	r.writeTalkers(t, "Top senders", r.Senders)
	r.writeTalkers(t, "Top receivers", r.Receivers)
	if fmt.Fprintln(t); len(r.Problems) == 0 {
		fmt.Fprintln(t, "Nothing is wrong with it.")
	}
	for _, p := range r.Problems {
		line(p.Kind+":", "%s", p.Text)
	}
	return t.Flush()
}

func (r *Report) writeTalkers(t io.Writer, title string, talkers []Share) {
	if len(talkers) == 0 {
		return
	}
	if r.Approximate {
		title += " (at least)"
	}
	fmt.Fprintf(t, "\n%s\tpackets\tshare\tbytes\n", title)
	for _, s := range talkers {
		fmt.Fprintf(t, "%s\t%s\t%s\t%s\n", s.Name, humanize.Comma(s.Packets), r.percent(s.Packets), humanize.Bytes(uint64(s.Bytes)))
	}
}

func (r Rate) String() string {
	packets := humanize.Comma(int64(math.Round(r.Packets)))
	if r.Packets < 100 {
		packets = strconv.FormatFloat(r.Packets, 'g', 3, 64)
	}
	return packets + " packets/s, " + humanize.SIWithDigits(r.Bits, 1, "bit/s")
}
