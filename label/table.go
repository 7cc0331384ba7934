package label

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// WriteTable writes a line for each rule, and for each label of each imported file.
func (r *Report) WriteTable(w io.Writer) error {
	var text strings.Builder
	row := func(cells ...any) {
		for _, cell := range cells {
			switch cell := cell.(type) {
			case uint64:
				text.WriteString(humanize.Comma(int64(cell)))
			case string: // a label from a file must not steer the terminal
				quoted := strconv.QuoteToGraphic(cell)
				text.WriteString(quoted[1 : len(quoted)-1])
			}
			text.WriteByte('\t')
		}
		text.WriteByte('\n')
	}
	if len(r.Rules) > 0 {
		row("RULE", "LABEL", "PACKETS", "REPLIES", "LABELLED", "OVERLAPS")
	}
	for _, rule := range r.Rules {
		overlaps := "-"
		if lost := rule.Packets + rule.Replies - rule.Labelled; lost > 0 {
			overlaps = fmt.Sprintf("%s go to %s", humanize.Comma(int64(lost)), strings.Join(rule.Overlaps, ", "))
		}
		row(rule.Rule, rule.Label, rule.Packets, rule.Replies, rule.Labelled, overlaps)
	}
	if len(r.Imports) > 0 {
		if len(r.Rules) > 0 {
			row()
		}
		row("FILE", "FORMAT", "LABEL", "ROWS", "MATCHED")
	}
	for _, file := range r.Imports {
		for _, label := range slices.Sorted(maps.Keys(file.Labels)) {
			row(file.File, file.Format, label, uint64(file.Labels[label].Rows), uint64(file.Labels[label].Matched))
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.ReplaceAll(text.String(), "\t\n", "\n")); err != nil {
		return err
	}
	return table.Flush()
}
