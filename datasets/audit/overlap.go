package audit

import (
	"math"
	"slices"

	"weir/datasets/internal/origin"
	"weir/features/column"
	"weir/internal/report"
)

// The ways in which a held-out row can be related to a row of an earlier side.
const (
	sameValues = 1 << iota
	sameTraffic
	sameEpisode
)

func overlap(t *table, check *Check) {
	if len(t.sets) == 1 {
		check.skip("this is one dataset; audit the folder of a split, or name training and test data")
		return
	}
	marks := make([]uint8, len(t.Span))
	t.markShared(marks, sameValues, t.whole, everyRow)
	t.markShared(marks, sameValues, t.features, func(row int) bool { return t.distinctive[row] && t.view == column.Flows })
	traffic := "belong to a conversation that an earlier side has too"
	switch {
	case t.Lacks != "":
	case t.view == column.Flows:
		t.markShared(marks, sameTraffic, t.Conversation, everyRow)
		t.markEpisodes(marks)
	default:
		traffic = "overlap a window of an earlier side"
		t.markWindows(marks)
		t.markEpisodes(marks)
	}
	counts := make([][8]int, len(t.byNumber)) // by class and marks
	for row := t.ends[0]; row < len(marks); row++ {
		counts[t.Class(&t.Rows, row)][marks[row]]++
	}
	marked := func(c *class, mask int) (n, heldOut int) {
		for marks, rows := range counts[slices.Index(t.byNumber, c)] {
			if heldOut += rows; marks&mask != 0 {
				n += rows
			}
		}
		return n, heldOut
	}
	table := report.Table{Caption: t.caption("held-out rows"), Headings: []string{"class", "rows", "same values", "same traffic", "same episode"}}
	for _, c := range t.classes {
		_, heldOut := marked(c, 0)
		line := []string{c.name(), count(heldOut)}
		for i, how := range []string{"equal a row of an earlier side", traffic, "are mixed in time with an earlier side's rows of their episode"} {
			n, _ := marked(c, 1<<i)
			if line = append(line, count(n)); n > 0 {
				check.found(c.label, n, "%s of %s held-out rows of %s %s", count(n), count(heldOut), c.name(), how)
			}
		}
		table.Rows = append(table.Rows, line)
	}
	check.tables = append(check.tables, table)
	if check.Status == report.Found {
		check.plots = append(check.plots, t.bars("held-out rows that leak, in percent", 100, func(c *class) float64 {
			n, heldOut := marked(c, -1)
			return 100 * float64(n) / float64(max(heldOut, 1))
		}))
	} else if t.Lacks != "" {
		check.skip("no rows are equal, but related ones cannot be found without the column " + t.Lacks)
	}
}

func (t *table) markShared(marks []uint8, mark uint8, hashes []uint64, keep func(int) bool) {
	for rows := range origin.Groups(hashes, keep) {
		first := t.side(int(slices.Min(rows)))
		for _, row := range rows {
			if len(rows) > 1 && t.side(int(row)) > first {
				marks[row] |= mark
			}
		}
	}
}

func (t *table) markWindows(marks []uint8) {
	// Windows that are a whole horizon apart only touch.
	cover := t.NewCover(origin.Horizon - 1)
	for row, target := range t.Target {
		side := t.side(row)
		if side > 0 && cover.Overlaps(target, t.Time[row])&(1<<side-1) != 0 {
			marks[row] |= sameTraffic
		}
		cover.Add(target, t.Time[row], side)
	}
}

// markEpisodes lets an episode pass that is cut by time, since a class with
// only one leaves no other way.
func (t *table) markEpisodes(marks []uint8) {
	type span struct{ first, last int64 }
	none := span{math.MaxInt64, math.MinInt64}
	spans := slices.Repeat([][3]span{{none, none, none}}, len(t.episodes))
	for row, at := range t.Time {
		if len(t.class(row).episodes) == 0 {
			continue
		}
		own, side := &spans[t.ofSpan[t.Span[row]]], t.side(row)
		own[side] = span{min(own[side].first, at), max(own[side].last, at)}
		for _, earlier := range own[:side] {
			if earlier.first <= at && at <= earlier.last {
				marks[row] |= sameEpisode
			}
		}
	}
}
