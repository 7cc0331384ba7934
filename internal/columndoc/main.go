// Command columndoc writes docs/columns.md from the catalogue.
package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/label"
)

//go:generate go run .

const path = "../../docs/columns.md"

func main() {
	if err := os.WriteFile(path, []byte(page()), 0o666); err != nil {
		log.Fatal(err)
	}
}

const introduction = `# Columns

<!-- Written by: go generate ./internal/columndoc -->

[Extraction](extract.md) says how rows are cut and how to choose columns. No column holds nulls, NaN or
infinity: a statistic of nothing, or a ratio over nothing, is 0. Standard deviations are of the sample
(n − 1). A model reads only columns whose role is *feature*.
`

func page() string {
	var w strings.Builder
	w.WriteString(introduction)
	for _, view := range []column.View{column.Flows, column.Windows} {
		fmt.Fprintf(&w, "\n## The %s view\n", view)
		labels := label.Columns(view)
		for i := range labels {
			labels[i].Set = "labels"
		}
		set := ""
		for _, c := range append(features.Catalogue(view), labels...) {
			if c.Set != set {
				set = c.Set
				fmt.Fprintf(&w, "\n### %s\n\n| Column | Type | Unit | Role | Meaning |\n|---|---|---|---|---|\n", title(view, set))
			}
			fmt.Fprintf(&w, "| `%s` | `%s` | %s | %s | %s |\n", c.Name, c.Type, c.Unit, c.Role, c.Doc)
		}
	}
	w.WriteString("\n## CICFlowMeter's headings\n\n[Other meters](other-meters.md) lists the differences in value. A dash means that the set lacks the heading.\n\n")
	fmt.Fprintf(&w, "| Value | `%s` | `%s` | `%s` |\n|---|---|---|---|\n", flow.CICFlowMeter, flow.Engelen, flow.CICDDoS2019)
	for _, h := range flow.Headings {
		value := h.Column
		if !strings.Contains(value, " ") {
			value = "`" + value + "`"
		}
		fmt.Fprintf(&w, "| %s | %s | %s | %s |\n", value, dash(h.In(flow.CICFlowMeter)), dash(h.In(flow.Engelen)), dash(h.In(flow.CICDDoS2019)))
	}
	return w.String()
}

func title(view column.View, set string) string {
	switch {
	case set == "labels":
		return "With `--labels`"
	case view == column.Flows && !slices.Contains(flow.DefaultSets, set):
		return "Set `" + set + "` (on request)"
	}
	return "Set `" + set + "`"
}

func dash(heading string) string {
	if heading == "" {
		return "–"
	}
	return strings.TrimSpace(heading)
}
