package accuracy

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"weir/models"
)

func (c Count) String() string { return fmt.Sprintf("%d of %d", c.N, c.Of) }

func (c Count) percent() string { return fmt.Sprintf("%.2f%% (%v)", 100*c.Share(), c) }

const heading = "| %s | Model | Fixed 20,000 pps |\n|---|---|---|\n"

// ReportCases writes a Markdown table of the cases that came out right, by
// group. Below it are the wrong ones, and the delays of the public attacks.
func ReportCases(ctx context.Context, w io.Writer, model *models.Model, cases []Case) error {
	var groups []string
	var table, notes strings.Builder
	counts := map[string]*[2]Count{}
	for _, c := range cases {
		weir, fixed, err := c.Judge(ctx, model)
		if err != nil {
			return fmt.Errorf("%s: %w", c.Name, err)
		}
		if counts[c.Group] == nil {
			groups, counts[c.Group] = append(groups, c.Group), new([2]Count)
		}
		counts[c.Group][0].add(weir.Right)
		counts[c.Group][1].add(fixed.Right)
		if !weir.Right {
			fmt.Fprintf(&notes, "- wrong: %s names %v\n", c.Name, weir.Named)
		} else if c.Group == Attacks {
			fmt.Fprintf(&notes, "- first alert: %s after %v\n", c.Name, weir.Delay.Round(time.Millisecond))
		}
	}
	fmt.Fprintf(&table, heading, "Right on")
	for _, group := range groups {
		fmt.Fprintf(&table, "| %s | %v | %v |\n", group, counts[group][0], counts[group][1])
	}
	_, err := fmt.Fprintf(w, "%s\n%s\n", &table, &notes)
	return err
}

// ReportTallies writes the results on simulated networks as Markdown tables.
func ReportTallies(w io.Writer, weir, fixed *Tally) error {
	var text strings.Builder
	line := func(name string, cell func(*Tally) string) {
		fmt.Fprintf(&text, "| %s | %s | %s |\n", name, cell(weir), cell(fixed))
	}
	delays := func(all []time.Duration) string {
		if len(all) == 0 {
			return "none"
		}
		return fmt.Sprintf("%s; median %v", InTime(all).percent(), all[len(all)/2].Round(time.Millisecond))
	}
	fmt.Fprintf(&text, heading, "Simulated networks")
	line("Attacks caught", func(t *Tally) string { return t.Caught.percent() })
	line("Attacks named by their exact target", func(t *Tally) string { return t.Exact.percent() })
	line("Flash crowds called DDoS", func(t *Tally) string { return t.CrowdsAsDDoS.percent() })
	line("Flash crowds reported as such", func(t *Tally) string { return t.CrowdsNamed.percent() })
	line("False incidents in a million benign windows", func(t *Tally) string {
		return fmt.Sprintf("%.2f (%d in %d)", 1e6*t.False.Share(), t.False.N, t.False.Of)
	})
	line("Caught packet floods with an alert in 300 ms", func(t *Tally) string { return delays(t.Delays) })
	line("Caught DNS, HTTP, TLS and connection floods with one", func(t *Tally) string { return delays(t.ConnectedDelays) })
	fmt.Fprintf(&text, "\n"+heading, "Caught, by vector")
	for _, vector := range slices.Sorted(maps.Keys(weir.ByVector)) {
		line(vector, func(t *Tally) string { return t.ByVector[vector].String() })
	}
	text.WriteString("\n")
	for _, f := range weir.Mistakes {
		fmt.Fprintln(&text, "- false:", f)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
