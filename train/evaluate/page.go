package evaluate

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"weir/internal/report"
)

const (
	mostBars      = 15
	mostIncidents = 100
	mostVerdicts  = 4
	finestStep    = 0.005 // of a curve, along either axis
)

// WritePage writes the report as one self-contained HTML page.
func (r *Report) WritePage(w io.Writer, model string) error {
	page := report.Page{
		Title: "Evaluation of " + model, Subtitle: r.scope(),
		Facts: []report.Fact{
			{Name: "recall", Value: percent(r.Attack.Recall)}, {Name: "precision", Value: percent(r.Attack.Precision)},
			{Name: "false positives", Value: percent(r.Attack.FPR)},
		},
		Sections: []report.Section{r.classSection()},
	}
	if in := r.Incidents; in != nil {
		page.Facts = append(page.Facts,
			report.Fact{Name: "attacks caught", Value: fmt.Sprintf("%d of %d", in.Caught, len(in.Attacks))},
			report.Fact{Name: "false alarms", Value: strconv.Itoa(len(in.FalseAlarms))},
			report.Fact{Name: "median delay", Value: decimal("%.1f s", in.MedianDelay)})
		page.Sections = append(page.Sections, in.section())
	}
	page.Sections = append(page.Sections, r.curveSection(), r.columnSection())
	return page.Write(w)
}

func (r *Report) classSection() report.Section {
	confusion := report.Table{
		Caption:  "What the model made of each label",
		Headings: []string{"label", "rows", "flagged", "commonest verdicts"},
	}
	for _, l := range r.Labels {
		var verdicts []string
		for _, class := range largest(l.Verdicts, mostVerdicts) {
			verdicts = append(verdicts, fmt.Sprintf("%s (%s)", class, humanize.Comma(l.Verdicts[class])))
		}
		confusion.Rows = append(confusion.Rows, []string{l.Name, humanize.Comma(l.Rows), l.flagged(), strings.Join(verdicts, ", ")})
	}
	return report.Section{
		Title: "Classes",
		Text: []string{"A row is flagged when the probabilities of the attack classes add up to the threshold. " +
			"It then gets the likeliest attack class, and otherwise the likeliest other class."},
		Tables: []report.Table{r.classTable(), confusion},
	}
}

func (in *Incidents) section() report.Section {
	table := func(caption string, incidents []Incident, attacks bool) report.Table {
		t := report.Table{Caption: caption, Headings: []string{"target", "class", "start (UTC)", "seconds", "rows", "highest score"}}
		if attacks {
			t.Headings = append(t.Headings, "delay")
		}
		if len(incidents) > mostIncidents {
			t.Caption += fmt.Sprintf(" (%d of %d; --json has all)", mostIncidents, len(incidents))
		}
		for _, i := range incidents[:min(len(incidents), mostIncidents)] {
			delay := "missed"
			if i.Delay != nil {
				delay = decimal("%.1f s", i.Delay)
			}
			t.Rows = append(t.Rows, []string{
				i.Target, i.Class, i.Start.Format("2006-01-02 15:04:05.0"), fmt.Sprintf("%.1f", i.End.Sub(i.Start).Seconds()),
				humanize.Comma(int64(i.Rows)), fmt.Sprintf("%.3f", i.Score), delay,
			}[:len(t.Headings)])
		}
		return t
	}
	never := new(math.Inf(1))
	worstFirst := slices.SortedStableFunc(slices.Values(in.Attacks), func(a, b Incident) int {
		return cmp.Compare(*cmp.Or(b.Delay, never), *cmp.Or(a.Delay, never))
	})
	s := report.Section{Title: "Incidents", Text: []string{in.String() + ".",
		"An incident is the rows of one target with no pause over 30 s, counted once, on the narrowest target that explains it. The delay runs from an attack's first labeled window to its first flagged one."}}
	if len(worstFirst) > 0 {
		s.Tables = append(s.Tables, table("Attacks, the missed and the slowest first", worstFirst, true))
	}
	if len(in.FalseAlarms) > 0 {
		s.Tables = append(s.Tables, table("False alarms", in.FalseAlarms, false))
	}
	return s
}

func (r *Report) curveSection() report.Section {
	s := report.Section{Title: "Curves"}
	points := r.Attack.curve.sweep()
	all := points[len(points)-1]
	if r.Attack.AUC == nil {
		s.Text = []string{"Curves need both attacks and other rows."}
		return s
	}
	s.Text = []string{"These set any attack against the rest. A well calibrated model follows the diagonal; " +
		"one trained with balanced classes lies below it where attacks are rare."}
	// False-positive rates matter by their magnitude. None at all is drawn at the left edge.
	edge := -math.Ceil(math.Log10(2 * all.falseAlarms))
	magnitude := func(rate float64) float64 { return max(edge, math.Log10(rate)) }
	trace := func(name string, points []point, at func(point) (x, y float64)) report.Series {
		series := report.Series{Name: name}
		for i, p := range points {
			x, y := at(p)
			if last := len(series.X) - 1; i == 0 || i == len(points)-1 || max(math.Abs(x-series.X[last]), math.Abs(y-series.Y[last])) > finestStep {
				series.X, series.Y = append(series.X, x), append(series.Y, y)
			}
		}
		return series
	}
	chosen := func(x, y float64) report.Series {
		return report.Series{Name: "the model's threshold", X: []float64{x}, Y: []float64{y}, Dots: true}
	}
	share := func(title string) report.Axis { return report.Axis{Title: title, Max: 1} }
	// Between two scores that occur, every threshold has the higher one's outcome.
	stairs := []point{points[0]}
	for i, p := range points[1:] {
		stairs = append(stairs, point{p.threshold, points[i].found, points[i].falseAlarms}, p)
	}
	calibration := report.Series{Name: "observed", Dots: true}
	for _, band := range r.Attack.curve.bands {
		if band.rows > 0 {
			calibration.X, calibration.Y = append(calibration.X, band.probability/band.rows), append(calibration.Y, band.yes/band.rows)
		}
	}
	rate := func(x float64) string { return percent(new(math.Pow(10, x))) }
	s.Plots = []report.Plot{
		report.Lines{Title: "ROC", X: report.Axis{Title: "false-positive rate", Min: edge, Format: rate}, Y: share("recall"), Series: []report.Series{
			trace("all thresholds", points, func(p point) (x, y float64) { return magnitude(p.falseAlarms / all.falseAlarms), p.found / all.found }),
			chosen(magnitude(*r.Attack.FPR), *r.Attack.Recall),
		}},
		report.Lines{Title: "Precision and recall", X: share("recall"), Y: share("precision"), Series: []report.Series{
			trace("all thresholds", points[1:], func(p point) (x, y float64) { return p.found / all.found, p.found / (p.found + p.falseAlarms) }),
			chosen(*r.Attack.Recall, *cmp.Or(r.Attack.Precision, new(1.0))),
		}},
		report.Lines{Title: "Rows flagged, by threshold", X: share("threshold"), Y: share("share flagged"), Series: []report.Series{
			trace("attacks", stairs, func(p point) (x, y float64) { return p.threshold, p.found / all.found }),
			trace("other rows", stairs, func(p point) (x, y float64) { return p.threshold, p.falseAlarms / all.falseAlarms }),
			{Name: "the model's threshold", X: []float64{float64(r.Threshold), float64(r.Threshold)}, Y: []float64{0, 1}, Reference: true},
		}},
		report.Lines{Title: "Calibration", X: share("score"), Y: share("share of attacks"), Series: []report.Series{
			calibration, {Name: "ideal", X: []float64{0, 1}, Y: []float64{0, 1}, Reference: true},
		}},
	}
	return s
}

func (r *Report) columnSection() report.Section {
	s := report.Section{
		Title: "Columns",
		Text: []string{"Shuffling a column among a sample of these rows shows how much the attack score leans on it. " +
			"Columns that can stand in for each other all look unimportant that way."},
		Plots: []report.Plot{bars("Growth of log loss when shuffled", r.Importances)},
	}
	if t := r.card.Training; t != nil {
		s.Plots = append(s.Plots, bars("Share of the gain in training", t.Importance))
	}
	return s
}

func bars[T float32 | float64](title string, values map[string]T) report.Bars {
	b := report.Bars{Title: title}
	for _, name := range largest(values, mostBars) {
		if values[name] >= 0.0005 {
			b.Labels, b.Values = append(b.Labels, name), append(b.Values, float64(values[name]))
		}
	}
	return b
}

// largest returns the names of at most n values, the largest first.
func largest[T cmp.Ordered](values map[string]T, n int) []string {
	names := slices.SortedFunc(maps.Keys(values), func(a, b string) int { return cmp.Or(cmp.Compare(values[b], values[a]), cmp.Compare(a, b)) })
	return names[:min(len(names), n)]
}
