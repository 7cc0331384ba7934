package evaluate

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"weir/internal/report"
	"weir/models"
	"weir/train/corpus"
)

// percent never rounds to 0% or 100%, which would claim too much.
func percent(share *float64) string {
	switch {
	case share == nil:
		return "-"
	case *share > 0 && *share < 1e-6:
		return "<0.0001%"
	case *share > 0 && *share < 1e-4:
		return fmt.Sprintf("%.4f%%", 100**share)
	case *share > 0.9999 && *share < 1:
		return "99.99%"
	}
	return humanize.FtoaWithDigits(100**share+0.005, 2) + "%"
}

func (l *Label) flagged() string { return percent(ratio(float64(l.Flagged), float64(l.Rows))) }

func decimal(format string, x *float64) string {
	if x == nil {
		return "-"
	}
	return fmt.Sprintf(format, *x)
}

func (r *Report) classTable() report.Table {
	table := report.Table{Headings: []string{"class", "rows", "precision", "recall", "false positives", "AUC", "Brier", "calibration error"}}
	for _, m := range slices.Concat([]Metrics{r.Attack}, r.Classes) {
		table.Rows = append(table.Rows, []string{
			m.Name, humanize.Comma(m.Rows), percent(m.Precision), percent(m.Recall), percent(m.FPR),
			decimal("%.4f", m.AUC), decimal("%.4f", &m.Brier), decimal("%.4f", &m.CalibrationError),
		})
	}
	return table
}

func (in *Incidents) String() string {
	text := fmt.Sprintf("%d of %d attacks caught", in.Caught, len(in.Attacks))
	if in.Caught > 0 {
		text += fmt.Sprintf(", median delay %.1f s, longest %.1f s", *in.MedianDelay, *in.MaxDelay)
	}
	return fmt.Sprintf("%s; false alarms: %d", text, len(in.FalseAlarms))
}

func (r *Report) scope() string {
	text := fmt.Sprintf("%s %s of %s, at threshold %.4g", humanize.Comma(r.Rows), r.View, strings.Join(r.Datasets, ", "), r.Threshold)
	if len(r.LeftOut) > 0 {
		text += "; left out: " + corpus.Tell(r.LeftOut)
	}
	return text
}

// String spells the report for a terminal.
func (r *Report) String() string {
	var text strings.Builder
	fmt.Fprintln(&text, r.scope())
	w, table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0), r.classTable()
	for _, row := range slices.Concat([][]string{table.Headings}, table.Rows) {
		fmt.Fprintf(w, "  %s\t%s\n", models.Printable(row[0]), strings.Join(row[1:], "\t"))
	}
	_ = w.Flush() // into memory
	for _, l := range r.Labels {
		if !slices.Contains(r.card.Classes, l.Name) {
			fmt.Fprintf(&text, "  the model has no class %q, and flags %s of its %s rows\n", l.Name, l.flagged(), humanize.Comma(l.Rows))
		}
	}
	if r.Incidents != nil {
		fmt.Fprintln(&text, r.Incidents)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
