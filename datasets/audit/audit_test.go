package audit

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"weir/datasets"
	"weir/datasets/internal/fixture"
	"weir/datasets/split"
	"weir/internal/report"
)

const victim = "198.51.100.20"

type row = fixture.Row

func clean(seed uint64) *fixture.Traffic {
	traffic := fixture.New(seed).Add("benign", "default", "192.0.2.1", 0, 1000, 4000)
	for i := range 6 {
		traffic.Add("syn", fmt.Sprint("syn#", i), victim, float64(150*i), float64(150*i+60), 200)
	}
	return traffic
}

func run(t *testing.T, sides ...[]row) *Report {
	t.Helper()
	var sets []*datasets.Dataset
	for _, rows := range sides {
		sets = append(sets, fixture.Write(t, t.TempDir(), rows))
	}
	r, err := Run(t.Context(), sets, new(atomic.Int64))
	fixture.Must(t, err)
	return r
}

func TestQuietOnCleanData(t *testing.T) {
	for seed := range uint64(5) {
		dir := t.TempDir()
		_, err := split.Run(t.Context(), fixture.Write(t, filepath.Join(dir, "d"), clean(seed).Add("ntp", "ntp#1", victim, 910, 990, 500).Rows), dir, split.DefaultOptions())
		fixture.Must(t, err)
		sets, err := Open(dir)
		fixture.Must(t, err)
		r, err := Run(t.Context(), sets, new(atomic.Int64))
		if fixture.Must(t, err); strings.Count(r.String(), string(report.Passed)) != len(checks) {
			t.Errorf("seed %d: %s", seed, r)
		}
	}
}

// change edits the flows of one rule.
func change(rows []row, rule string, edit func(*row)) []row {
	for i := range rows {
		if rows[i].Rule == rule && rows[i].Target == "" {
			edit(&rows[i])
		}
	}
	return rows
}

func TestFindsWhatIsPlanted(t *testing.T) {
	for _, c := range []struct {
		check, text string
		plant       func(rows []row) []row
	}{
		{"duplicates", "3 rows (0.0749%) of benign are exact copies", func(rows []row) []row { return append(rows, rows[:3]...) }},
		{"duplicates", "400 rows (9.09%) of benign repeat", func(rows []row) []row {
			return append(rows, change(slices.Clone(rows[:400]), "default", func(r *row) { r.Second += 3600 })...)
		}},
		{"separating_columns", "x2 alone (0.25) tells syn from benign", func(rows []row) []row {
			for i := range 6 {
				change(rows, fmt.Sprint("syn#", i), func(r *row) { r.X[2] = 0.25 })
			}
			return rows
		}},
		{"conflicting_labels", "1 row (0.0833%) of syn have the very features of rows labeled benign", func(rows []row) []row {
			return append(rows, change([]row{rows[0]}, "default", func(r *row) { r.Label, r.Rule = "syn", "syn#0" })...)
		}},
		{"attack_like_benign", "labeled benign look like syn", func(rows []row) []row {
			return change(rows, "syn#2", func(r *row) { r.Label = "benign" })
		}},
		{"attack_like_benign", "flows from 203.0.113.9, from 2023-11-14 22:13:2", func(rows []row) []row {
			for i := range 900 {
				rows = append(rows, row{Second: float64(i) / 100, Label: "benign", Src: "203.0.113.9", Dst: fmt.Sprint("10.1.", i/250, ".", i%250), Sent: 1})
			}
			return rows
		}},
		{"never_landed", "100% of its connections were refused or got no reply", func(rows []row) []row {
			return change(rows, "syn#4", func(r *row) { r.Answers = 0 })
		}},
	} {
		t.Run(c.check, func(t *testing.T) {
			r := run(t, c.plant(clean(1).Rows))
			if len(r.Findings) != 1 || r.Findings[0].Check != c.check || !strings.Contains(r.Findings[0].Message, c.text) {
				t.Errorf("want only %q, got: %s", c.text, r)
			}
		})
	}
}

func TestFindsALeakySplit(t *testing.T) {
	var train, test []row
	for i, r := range clean(1).Rows {
		if i%5 == 0 {
			test = append(test, r)
		} else {
			train = append(train, r)
		}
	}
	continued := train[1]
	continued.Second, continued.X[0] = continued.Second+120, 9
	text := run(t, train, append(test, train[0], continued)).String()
	for _, want := range []string{
		"flows: 1 of 802 held-out rows of benign equal a row", "flows: 2 of 802 held-out rows of benign belong to a conversation",
		"windows: 200 of 200 held-out rows of benign overlap", "rows of syn are mixed in time",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in: %s", want, text)
		}
	}
}

func TestOneWayCaptureIsNoFailedAttack(t *testing.T) {
	rows := clean(1).Rows
	for i := range rows {
		rows[i].Answers = 0
	}
	if r := run(t, rows); len(r.Findings) > 0 || !strings.Contains(r.String(), "one direction") {
		t.Error(r)
	}
}

func TestPage(t *testing.T) {
	for name, rows := range map[string][]row{"one row": clean(1).Rows[:1], "many": clean(1).Add("<script>", "<script>", victim, 0, 50, 50).Rows} {
		var page strings.Builder
		fixture.Must(t, run(t, rows).Page().Write(&page))
		if text := page.String(); strings.Contains(text, "<script") || strings.Contains(text, "NaN") || strings.Count(text, "<svg") < 3 {
			t.Errorf("%s: the page has a script, NaN or too few plots", name)
		}
	}
}
