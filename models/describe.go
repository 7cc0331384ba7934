package models

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Describe spells out the model for a person, with its columns if asked.
func (m *Model) Describe(columns bool) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	line := func(cells ...string) {
		for i, cell := range cells {
			cells[i] = Printable(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	c := &m.Card
	graph := "needs ONNX Runtime"
	if m.Forest != nil {
		graph = fmt.Sprintf("%d trees", len(m.Forest.Trees))
	} else if c.Logits {
		graph += "; gives logits"
	}
	line("view", fmt.Sprintf("%s, %d columns", c.View, len(c.Columns)))
	line("classes", strings.Join(c.Classes, ", "))
	line("threshold", fmt.Sprint(c.Threshold))
	line("graph", graph)
	line("producer", m.Producer)
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		line("--"+name, c.Settings[name])
	}
	training := cmp.Or(c.Training, &Training{})
	if c.Training != nil {
		var rows int64
		for _, n := range training.Rows {
			rows += n
		}
		line("training", fmt.Sprintf("%d rows, %d rounds, seed %d", rows, training.Rounds, training.Seed))
	}
	for _, note := range training.Notes {
		line("note", note)
	}
	if columns {
		line()
		line("COLUMN", "UNIT", "REVISION", "GAIN")
		for _, col := range c.Columns {
			gain := "-"
			if share, ok := training.Importance[col.Name]; ok {
				gain = fmt.Sprintf("%.1f%%", 100*share)
			}
			line(col.Name, cmp.Or(col.Unit, "-"), strconv.Itoa(col.Revision), gain)
		}
	}
	_ = w.Flush() // into memory
	return strings.TrimSuffix(text.String(), "\n")
}

// Printable quotes text that would otherwise steer a terminal.
func Printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
