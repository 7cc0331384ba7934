package audit

import (
	"slices"

	"weir/datasets/internal/origin"
	"weir/features/column"
	"weir/internal/report"
	"weir/label"
)

// Rows may have equal features by chance, so it takes so many, and such a share
// of their class, to make a finding.
const (
	leastRows     = 10
	repeatShare   = 0.05
	conflictShare = 0.01
)

func everyRow(int) bool { return true }

// A conflict counts a class's rows whose features a rival class has at least as often.
type conflict struct{ rows, distinctive int }

// compareFeatures goes through the rows that have equal features.
func (t *table) compareFeatures() {
	counts := make([]conflict, len(t.byNumber))
	var present []int32
	for rows := range origin.Groups(t.features, everyRow) {
		present = present[:0]
		for _, row := range rows {
			n := t.Class(&t.Rows, int(row))
			if counts[n].rows++; counts[n].rows == 1 {
				present = append(present, n)
			}
			if t.distinctive[row] {
				counts[n].distinctive++
			}
		}
		for _, n := range present {
			c := t.byNumber[n]
			c.distinct++
			c.repeats += max(counts[n].distinctive-1, 0)
			for _, m := range present {
				if rival := t.byNumber[m]; counts[m].rows > counts[n].rows || counts[m].rows == counts[n].rows && rival.label < c.label {
					c.contradict(rival, counts[n])
				}
			}
		}
		for _, n := range present {
			counts[n] = conflict{}
		}
	}
}

func (c *class) contradict(rival *class, by conflict) {
	if a, b := label.Canonical(c.label), label.Canonical(rival.label); a == b || a == label.Unknown || b == label.Unknown {
		return
	}
	if c.rivals[rival] == nil {
		c.rivals[rival] = &conflict{}
	}
	c.rivals[rival].rows += by.rows
	c.rivals[rival].distinctive += by.distinctive
}

func duplicates(t *table, check *Check) {
	copies := map[*class]int{}
	var seen []*class
	for rows := range origin.Groups(t.whole, everyRow) {
		seen = seen[:0]
		for _, row := range rows {
			if c := t.class(int(row)); slices.Contains(seen, c) {
				copies[c]++
			} else {
				seen = append(seen, c)
			}
		}
	}
	table := report.Table{Caption: t.caption("copies"), Headings: []string{"class", "rows", "distinct features", "exact copies"}}
	for _, c := range t.classes {
		if copies[c] > 0 {
			check.found(c.label, copies[c], "%s of %s are exact copies of other rows", c.portion(copies[c]), c.name())
		}
		// The windows of steady traffic repeat by nature.
		if n := c.repeats - copies[c]; t.view == column.Flows && n >= leastRows && float64(n) >= repeatShare*float64(c.rows) {
			check.found(c.label, n, "%s of %s repeat another row's every feature at another time or address", c.portion(n), c.name())
		}
		table.Rows = append(table.Rows, []string{c.name(), count(c.rows), count(c.distinct), count(copies[c])})
	}
	check.tables = append(check.tables, table)
	check.plots = append(check.plots, t.bars("distinct rows, in percent", 100, func(c *class) float64 { return 100 * float64(c.distinct) / float64(c.rows) }))
}

func conflictingLabels(t *table, check *Check) {
	if t.classes[0].label == "" && len(t.classes) == 1 {
		check.skip(noLabels)
		return
	}
	// One row under two labels is a fault however short its flow is.
	twins := map[[2]*class]int{}
	for rows := range origin.Groups(t.whole, func(int) bool { return t.Lacks == "" }) {
		for _, row := range rows[1:] {
			if a, b := t.class(int(rows[0])), t.class(int(row)); a != b {
				twins[[2]*class{a, b}]++
				twins[[2]*class{b, a}]++
			}
		}
	}
	table := report.Table{Caption: t.caption("rows with another class's features"), Headings: []string{"class", "other class", "rows", "share"}}
	for _, c := range t.classes {
		for _, rival := range t.classes {
			n := c.rivals[rival]
			if n == nil {
				continue
			}
			table.Rows = append(table.Rows, []string{c.name(), rival.name(), count(n.rows), percent(n.rows, c.rows)})
			common := n.rows >= leastRows && float64(n.rows) >= conflictShare*float64(c.rows)
			if n.distinctive > 0 || twins[[2]*class{c, rival}] > 0 || common {
				check.found(c.label, n.rows, "%s of %s have the very features of rows labeled %s", c.portion(n.rows), c.name(), rival.name())
			}
		}
	}
	check.tables = append(check.tables, table)
}
