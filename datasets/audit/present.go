package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"weir/datasets/internal/origin"
	"weir/internal/report"
)

func count(n int) string { return humanize.Comma(int64(n)) }

func percent(n, of int) string { return report.Number(100*float64(n)/float64(of)) + "%" }

func exact(x float32) string { return strconv.FormatFloat(float64(x), 'f', -1, 32) }

func (c *class) portion(n int) string {
	return fmt.Sprintf("%s %s (%s)", count(n), english.PluralWord(n, "row", ""), percent(n, c.rows))
}

func period(first, last int64) string {
	from, to, layout := time.UnixMicro(first).UTC(), time.UnixMicro(last).UTC(), time.DateTime
	if from.Format(time.DateOnly) == to.Format(time.DateOnly) {
		layout = time.TimeOnly
	}
	return fmt.Sprintf("from %s to %s UTC", from.Format(time.DateTime), to.Format(layout))
}

func (t *table) caption(text string) string {
	return strings.ToUpper(string(t.view[:1])) + string(t.view[1:]) + ": " + text
}

// largest returns up to n classes, the largest first.
func (t *table) largest(n int) []*class {
	classes := slices.SortedStableFunc(slices.Values(t.classes), func(a, b *class) int { return cmp.Compare(b.rows, a.rows) })
	return classes[:min(n, len(classes))]
}

func (t *table) bars(title string, end float64, value func(*class) float64) report.Plot {
	bars := report.Bars{Title: t.caption(title), Max: end}
	for _, c := range t.largest(25) {
		bars.Labels, bars.Values = append(bars.Labels, c.name()), append(bars.Values, value(c))
	}
	return bars
}

// timeline is logarithmic, or a flood would flatten all else.
func (t *table) timeline() report.Plot {
	if t.Lacks != "" {
		return report.Lines{}
	}
	const points = 120
	start := slices.Min(t.Time)
	length := slices.Max(t.Time) - start
	step := (length/points/origin.Second + 1) * origin.Second
	rows := make([][points]float64, len(t.byNumber))
	for row, at := range t.Time {
		rows[t.Class(&t.Rows, row)][min(uint64((at-start)/step), points-1)]++
	}
	unit, units := time.Second, "seconds"
	if length > 5*time.Hour.Microseconds() {
		unit, units = time.Hour, "hours"
	} else if length > 5*time.Minute.Microseconds() {
		unit, units = time.Minute, "minutes"
	}
	lines := report.Lines{
		Title: t.caption("rows over time"),
		X:     report.Axis{Title: units + " since " + time.UnixMicro(start).UTC().Format(time.DateTime) + " UTC"},
		Y: report.Axis{Title: "rows in " + (time.Duration(step) * time.Microsecond).String(), Max: 4, Format: func(y float64) string {
			return report.Number(math.Floor(math.Pow(10, y-1) + 0.5))
		}},
	}
	largest := t.largest(10)
	for _, c := range t.classes { // by name, so that the views agree on the colours
		if !slices.Contains(largest, c) {
			continue
		}
		s := report.Series{Name: c.name()}
		for i, n := range rows[slices.Index(t.byNumber, c)][:min(uint64(length/step), points-1)+1] {
			y := max(0, 1+math.Log10(n))
			s.X, s.Y, lines.Y.Max = append(s.X, float64(int64(i)*step)/float64(unit.Microseconds())), append(s.Y, y), max(lines.Y.Max, y)
		}
		lines.Series = append(lines.Series, s)
	}
	return lines
}

// outcome sums up one check over the views.
func (r *Report) outcome(name string) (s report.Section, lines []string) {
	s.Status = report.Skipped
	var reason string
	for _, c := range r.Checks {
		if c.Name != name {
			continue
		}
		if reason = cmp.Or(reason, c.Reason); c.Status != report.Skipped && s.Status != report.Found {
			s.Status = c.Status
		}
		s.Plots, s.Tables = append(s.Plots, c.plots...), append(s.Tables, c.tables...)
		for _, f := range c.findings {
			lines = append(lines, fmt.Sprintf("%s: %s", f.View, f.Message))
		}
	}
	if s.Status == report.Skipped {
		lines = []string{reason}
	}
	return s, lines
}

func (r *Report) headline() string {
	if len(r.Findings) == 0 {
		return "no findings"
	}
	return english.Plural(len(r.Findings), "finding", "")
}

// String returns the summary for people.
func (r *Report) String() string {
	const shown = 8
	var text strings.Builder
	fmt.Fprintf(&text, "Audited %s: %s.", strings.Join(r.Sources, ", "), r.headline())
	for _, check := range checks {
		s, lines := r.outcome(check.name)
		fmt.Fprintf(&text, "\n  %-12s %s", s.Status, check.title)
		if len(lines) > shown {
			lines = append(lines[:shown], fmt.Sprintf("and %d more, on the page", len(lines)-shown))
		}
		for _, line := range lines {
			fmt.Fprintf(&text, "\n  %-12s   %s", "", line)
		}
	}
	return text.String()
}

// Page returns the report with its plots.
func (r *Report) Page() *report.Page {
	page := &report.Page{Title: "Dataset audit", Subtitle: strings.Join(r.Sources, ", ")}
	page.Facts = []report.Fact{{Name: "Findings", Value: count(len(r.Findings))}}
	classes := report.Table{Headings: []string{"view", "class", "rows", "distinct features", "episodes"}}
	labels, rows := map[string]bool{}, 0
	for i, c := range r.Classes {
		classes.Rows = append(classes.Rows, []string{string(c.View), c.Label, count(c.Rows), count(c.Distinct), count(c.Episodes)})
		labels[c.Label], rows = true, rows+c.Rows
		if i+1 == len(r.Classes) || r.Classes[i+1].View != c.View {
			page.Facts, rows = append(page.Facts, report.Fact{Name: "Rows of " + string(c.View), Value: count(rows)}), 0
		}
	}
	delete(labels, "")
	page.Facts = append(page.Facts, report.Fact{Name: "Classes", Value: count(len(labels))})
	page.Sections = []report.Section{{Title: "What the data holds", Plots: slices.Concat(r.sizes, r.timelines), Tables: []report.Table{classes}}}
	for _, check := range checks {
		s, lines := r.outcome(check.name)
		switch s.Title = check.title; s.Status {
		case report.Found:
			const shown = 100
			if s.Text = []string{english.Plural(len(lines), "finding", "") + ".", check.advice}; len(lines) > shown {
				lines = append(lines[:shown], fmt.Sprintf("and %d more, which --json lists", len(lines)-shown))
			}
			s.Items = lines
		case report.Passed:
			s.Text = []string{"Nothing found."}
		default:
			s.Text = []string{strings.ToUpper(lines[0][:1]) + lines[0][1:] + "."}
		}
		page.Sections = append(page.Sections, s)
	}
	return page
}
