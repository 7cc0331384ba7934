package split

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"weir/datasets"
	"weir/features/column"
)

// A Summary says how a dataset was split. Each side's manifest holds it too.
type Summary struct {
	Source   string   `json:"source"`
	Output   string   `json:"output"`
	Options  Options  `json:"options"`
	Classes  []Class  `json:"classes"`
	Warnings []string `json:"warnings,omitempty"`
}

// A Class accounts for all rows of one label in one view.
type Class struct {
	View       column.View `json:"view"`
	Label      string      `json:"label"`
	Method     string      `json:"method"`
	Train      int64       `json:"train"`
	Validation int64       `json:"validation"`
	Test       int64       `json:"test"`
	// The rows that are on no side: between two sides in time, of a conversation
	// that another side has, or thinned out of training.
	InGap      int64 `json:"in_gap"`
	Shared     int64 `json:"shared_conversation"`
	Rebalanced int64 `json:"rebalanced"`
}

func (p *plan) count(t *table) [][rebalanced + 1]int64 {
	counts := make([][rebalanced + 1]int64, len(p.index.Classes))
	for row, side := range t.side {
		counts[p.index.Class(t.Rows, row)][side]++
	}
	return counts
}

func (p *plan) summarize(source, out string) *Summary {
	s := &Summary{Source: source, Output: out, Options: p.Options}
	for _, t := range p.tables {
		counts := p.count(t)
		var absent [sides][]string
		for _, class := range p.index.SortedClasses() {
			n, name := counts[class], p.index.Classes[class]
			if n == [len(n)]int64{} {
				continue
			}
			s.Classes = append(s.Classes, Class{t.view, name, t.methods[class], n[train], n[validation], n[test], n[inGap], n[shared], n[rebalanced]})
			for side, share := range p.shares {
				if n[side] == 0 && share > 0 {
					absent[side] = append(absent[side], shown(name))
				}
			}
		}
		for side, names := range absent {
			if len(names) > 0 {
				s.Warnings = append(s.Warnings, fmt.Sprintf("%s has no %s of %s: that needs more episodes, or longer ones",
					datasets.Sides[side], t.view, strings.Join(names, ", ")))
			}
		}
	}
	return s
}

func shown(label string) string { return cmp.Or(label, "(no label)") }

// String returns the summary as a table for people.
func (s *Summary) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "Split %s into train, validation and test in %s.\n", s.Source, s.Output)
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	var gap, conversations, thinned int64
	oneEpisode := false
	for i, c := range s.Classes {
		if i == 0 || c.View != s.Classes[i-1].View {
			fmt.Fprintf(table, "\n%s\t%10s\t%10s\t%10s\t%10s\thow\n", c.View, "train", "validation", "test", "left out")
		}
		fmt.Fprintf(table, "  %s\t%10s\t%10s\t%10s\t%10s\t%s\n", shown(c.Label),
			humanize.Comma(c.Train), humanize.Comma(c.Validation), humanize.Comma(c.Test), humanize.Comma(c.InGap+c.Shared+c.Rebalanced), c.Method)
		gap, conversations, thinned = gap+c.InGap, conversations+c.Shared, thinned+c.Rebalanced
		oneEpisode = oneEpisode || strings.HasPrefix(c.Method, "one episode: by time")
	}
	_ = table.Flush()
	if gap+conversations+thinned > 0 {
		fmt.Fprintf(&text, "\nLeft out: %s rows in gaps between sides, %s of conversations that another side has, %s by rebalancing.",
			humanize.Comma(gap), humanize.Comma(conversations), humanize.Comma(thinned))
	}
	if oneEpisode {
		text.WriteString("\nA class with one episode is tested on the attack that it was trained on, so its scores will flatter the model.")
	}
	for _, warning := range s.Warnings {
		text.WriteString("\nWarning: " + warning + ".")
	}
	return strings.TrimSpace(text.String())
}
