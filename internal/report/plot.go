package report

import (
	"bytes"
	"cmp"
	"html/template"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts"
	"github.com/go-analyze/charts/chartdraw"
)

// A Plot is Bars or Lines. One without data is left out.
type Plot interface{ draw() (*figure, error) }

type figure struct {
	Title  string
	YTitle string        // the library would draw it off centre
	SVG    template.HTML // the chart library escapes the text in it
	Key    []keyEntry
}

type keyEntry struct{ Name, Color string }

const (
	width, height = 520, 320
	fontSize      = 9.5
	gray          = "#8993a0"
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart, and three more.
var palette = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#1d2733", "#7b4fb5", "#8c6d31", "#a6b727"}

func font() charts.FontStyle {
	return charts.FontStyle{FontSize: fontSize, FontColor: charts.ParseColor("#3c4856")}
}

// Number spells a value briefly, as plots do: 0.125, 950, 1.2k, 30M.
func Number(x float64) string {
	if math.Abs(x) < 1000 {
		return humanize.Ftoa(round3(x))
	}
	value, prefix := humanize.ComputeSI(round3(x))
	return humanize.Ftoa(value) + prefix
}

// round3 keeps three significant digits.
func round3(x float64) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	return x
}

// Bars has a horizontal bar for each label, from the top down.
type Bars struct {
	Title  string
	Labels []string
	Values []float64 // not negative
	Max    float64   // the axis' end; 0 fits it to the values
}

func (b Bars) draw() (*figure, error) {
	if len(b.Values) == 0 {
		return nil, nil
	}
	labels, values := make([]string, len(b.Labels)), slices.Clone(b.Values)
	for i, label := range b.Labels {
		if labels[i] = label; len([]rune(label)) > 32 {
			labels[i] = string([]rune(label)[:31]) + "…"
		}
		// The library measures in Roboto, and a browser without it may take a wider font.
		labels[i] += strings.Repeat("\u00a0", len([]rune(labels[i]))/4+1)
	}
	slices.Reverse(labels)
	slices.Reverse(values)
	marks := ticks(0, cmp.Or(b.Max, slices.Max(values)), Number)
	option := charts.NewBarChartOptionWithData([][]float64{values})
	option.Horizontal, option.BarSize = true, 0.65
	option.Padding = charts.NewBox(4, 6, 44, 4)
	option.Theme = charts.GetTheme(charts.ThemeLight).WithSeriesColors([]charts.Color{charts.ParseColor(palette[0])})
	option.CategoryAxis = charts.CategoryAxisOption{Labels: labels, LabelCount: len(labels), LabelFontStyle: font()}
	option.ValueAxis = []charts.ValueAxisOption{{
		Min: new(0.0), Max: &marks[len(marks)-1].Value, LabelCount: len(marks), ValueFormatter: Number, LabelFontStyle: font(),
	}}
	option.SeriesList[0].Label = charts.SeriesLabel{Show: new(true), ValueFormatter: Number, FontStyle: font()}
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: 40 + 24*len(values)})
	if err := painter.BarChart(option); err != nil {
		return nil, err
	}
	svg, err := painter.Bytes()
	return &figure{Title: b.Title, SVG: template.HTML(svg)}, err
}

// Lines has curves over two numeric axes.
type Lines struct {
	Title  string
	X, Y   Axis
	Series []Series
}

// An Axis fits itself to the values unless Min and Max differ.
type Axis struct {
	Title    string
	Min, Max float64
	Format   func(float64) string // Number if nil
}

// A Series is one curve through finite points, a few hundred at most.
type Series struct {
	Name      string
	X, Y      []float64
	Dots      bool // marks each point
	Reference bool // gray and dashed, such as a diagonal
}

func (l Lines) draw() (*figure, error) {
	f := &figure{Title: l.Title, YTitle: l.Y.Title}
	chart := chartdraw.Chart{Width: width, Height: height, Background: chartdraw.Style{Padding: chartdraw.NewBox(12, 12, 16, 8)}}
	var xs, ys []float64
	colors := 0
	for _, s := range l.Series {
		color, style := gray, chartdraw.Style{StrokeWidth: 1, StrokeDashArray: []float64{4, 4}}
		if !s.Reference {
			color, style = palette[colors%len(palette)], chartdraw.Style{StrokeWidth: 2}
			colors++
		}
		if len(s.X) == 0 {
			continue
		}
		style.StrokeColor = charts.ParseColor(color)
		if s.Dots || len(s.X) == 1 {
			style.DotWidth, style.DotColor = 3, style.StrokeColor
		}
		chart.Series = append(chart.Series, chartdraw.ContinuousSeries{XValues: s.X, YValues: s.Y, Style: style, YAxis: chartdraw.YAxisSecondary})
		xs, ys = append(xs, s.X...), append(ys, s.Y...)
		if s.Name != "" {
			f.Key = append(f.Key, keyEntry{s.Name, color})
		}
	}
	if len(xs) == 0 {
		return nil, nil
	}
	text := chartdraw.Style{FontStyle: font(), StrokeColor: charts.ParseColor(gray)}
	grid := chartdraw.Style{StrokeWidth: 1, StrokeColor: charts.ParseColor("#e8ebef")}
	chart.XAxis = chartdraw.XAxis{Name: l.X.Title, NameStyle: text, Style: text, Ticks: l.X.ticks(xs), GridMajorStyle: grid, GridMinorStyle: grid}
	// The library draws its first axis on the right, and takes the left one's range from that one's ticks.
	chart.YAxisSecondary = chartdraw.YAxis{Style: text, Ticks: l.Y.ticks(ys), GridMajorStyle: grid, GridMinorStyle: grid}
	chart.YAxis = chartdraw.YAxis{Style: chartdraw.Hidden(), Ticks: chart.YAxisSecondary.Ticks}
	var svg bytes.Buffer
	err := chart.Render(chartdraw.SVG, &svg)
	f.SVG = template.HTML(svg.String())
	return f, err
}

func (a Axis) ticks(values []float64) []chartdraw.Tick {
	if a.Min == a.Max {
		a.Min, a.Max = slices.Min(values), slices.Max(values)
	}
	if a.Format == nil {
		a.Format = Number
	}
	return ticks(a.Min, a.Max, a.Format)
}

// ticks covers lo..hi in about five steps of 1, 2 or 5 times a power of ten.
func ticks(lo, hi float64, format func(float64) string) []chartdraw.Tick {
	if hi <= lo {
		hi = lo + max(1, math.Abs(lo))
	}
	step := math.Pow(10, math.Floor(math.Log10((hi-lo)/6)))
	for _, factor := range []float64{2, 2.5, 2} {
		if (hi-lo)/step > 6 {
			step *= factor
		}
	}
	const slack = 1e-9
	var marks []chartdraw.Tick
	first := math.Floor(lo/step + slack)
	for i := range int(math.Ceil(hi/step-slack)-first) + 1 {
		value := (first + float64(i)) * step
		marks = append(marks, chartdraw.Tick{Value: value, Label: format(value)})
	}
	return marks
}
