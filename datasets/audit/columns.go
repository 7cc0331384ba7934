package audit

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"weir/internal/report"
)

const (
	// leastSample is where a range that separates by luck becomes unlikely.
	leastSample = 20
	separating  = 0.99 // balanced accuracy
	mostPlots   = 6    // of one kind
	noLabels    = "the rows have no labels"
)

// A rule says that a class is where a column's value is, or is not, in a range.
type rule struct {
	column   int // among the numeric ones
	lo, hi   float32
	outside  bool
	accuracy float64 // the mean of the two sides' recalls
}

func (r rule) String() string {
	text := fmt.Sprintf("%s to %s", exact(r.lo), exact(r.hi))
	if r.lo == r.hi {
		text = exact(r.lo)
	}
	if r.outside {
		return "not " + text
	}
	return text
}

// bestRule takes sorted values. The best range is the run of values over which
// one side's share most exceeds the other's.
func bestRule(own, other []float32) rule {
	best := rule{accuracy: 0.5}
	var runs [2]struct {
		lo   float32
		gain float64
	}
	for i, j := 0, 0; i < len(own) || j < len(other); {
		x := float32(math.Inf(1))
		if i < len(own) {
			x = own[i]
		}
		if j < len(other) {
			x = min(x, other[j])
		}
		var gain float64
		for ; i < len(own) && own[i] == x; i++ {
			gain += 1 / float64(len(own))
		}
		for ; j < len(other) && other[j] == x; j++ {
			gain -= 1 / float64(len(other))
		}
		for k, sign := range [2]float64{1, -1} {
			run := &runs[k]
			if run.gain <= 0 {
				run.lo, run.gain = x, 0
			}
			// "Not" reads worse, so it must be really better.
			const margin = 0.002
			run.gain += sign * gain
			accuracy, bar := min(0.5+run.gain/2, 1), best.accuracy
			if outside := k == 1; outside && !best.outside {
				bar += margin
			} else if !outside && best.outside {
				bar -= margin
			}
			if accuracy > bar {
				best = rule{lo: run.lo, hi: x, outside: k == 1, accuracy: accuracy}
			}
		}
	}
	return best
}

// sorted returns each numeric column's sampled values over some classes.
func (t *table) sorted(of func(*class) bool) [][]float32 {
	values := make([][]float32, len(t.numeric))
	for i := range values {
		for _, c := range t.classes {
			if of(c) {
				values[i] = append(values[i], c.sample[i]...)
			}
		}
		slices.Sort(values[i])
	}
	return values
}

func separatingColumns(t *table, check *Check) {
	against, others := "benign", t.sorted((*class).benign)
	table := report.Table{Caption: t.caption("each class's best column"), Headings: []string{"class", "column", "the class has", "accuracy", "columns at 99%"}}
	var closest float64
	var closestPlots []report.Plot
	for _, c := range t.classes {
		if !c.attack() || len(c.sampled) < leastSample {
			continue
		}
		if against != "benign" || len(others[0]) < leastSample {
			against, others = "the other classes", t.sorted(func(other *class) bool { return other != c })
		}
		if len(others[0]) < leastSample {
			continue
		}
		own, rules := t.sorted(func(other *class) bool { return other == c }), make([]rule, len(t.numeric))
		for i := range rules {
			rules[i] = bestRule(own[i], others[i])
			rules[i].column = i
		}
		slices.SortStableFunc(rules, func(a, b rule) int { return cmp.Compare(math.Round(b.accuracy*1e6), math.Round(a.accuracy*1e6)) })
		var names []string
		for _, r := range rules {
			if r.accuracy >= separating {
				names = append(names, t.columnName(r))
			}
		}
		best, accuracy := rules[0], fmt.Sprintf("%.1f%%", 100*rules[0].accuracy)
		table.Rows = append(table.Rows, []string{c.name(), t.columnName(best), best.String(), accuracy, count(len(names))})
		if len(names) > 0 {
			check.found(c.label, c.rows, "%s alone (%s) tells %s from %s with %s accuracy%s", names[0], best, c.name(), against, accuracy, soDo(names[1:])).Column = names[0]
		}
		plots := []report.Plot{t.ruleBars(c, rules), t.distributions(c, against, best, own[best.column], others[best.column])}
		if len(names) > 0 {
			check.plots = append(check.plots, plots...)
		} else if best.accuracy > closest {
			closest, closestPlots = best.accuracy, plots
		}
	}
	if check.plots = check.plots[:min(len(check.plots), mostPlots)]; check.Status != report.Found {
		check.plots = closestPlots
	}
	if check.tables = append(check.tables, table); len(table.Rows) == 0 {
		check.skip(fmt.Sprintf("it takes an attack and another class, of %d rows each", leastSample))
	}
}

func (t *table) columnName(r rule) string { return t.columns[t.numeric[r.column]].Name }

func soDo(names []string) string {
	const shown = 3
	switch {
	case len(names) == 0:
		return ""
	case len(names) > shown:
		return fmt.Sprintf("; also %s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return "; also " + strings.Join(names, ", ")
}

func (t *table) ruleBars(c *class, rules []rule) report.Plot {
	bars := report.Bars{Title: t.caption("accuracy of one column for " + c.name() + ", in percent"), Max: 100}
	for _, r := range rules[:min(len(rules), 11)] {
		bars.Labels, bars.Values = append(bars.Labels, t.columnName(r)), append(bars.Values, 100*r.accuracy)
	}
	return bars
}

func (t *table) distributions(c *class, against string, r rule, own, other []float32) report.Plot {
	const points = 100
	curve := func(name string, values []float32) report.Series {
		s := report.Series{Name: name}
		for i := range points + 1 { // the ends would stretch the axis
			at := min(max(float64(i), 0.5), points-0.5) / points
			s.X, s.Y = append(s.X, float64(i)), append(s.Y, float64(values[int(at*float64(len(values)))]))
		}
		return s
	}
	return report.Lines{
		Title: t.caption(t.columnName(r) + " of " + c.name() + " and " + against),
		X:     report.Axis{Title: "percentile"}, Y: report.Axis{Title: t.columns[t.numeric[r.column]].Unit},
		Series: []report.Series{curve(against, other), curve(c.name(), own)},
	}
}
