package train_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
	"weir/train"
	"weir/train/internal/fixture"
)

var traffic = fixture.Traffic

// network is twenty quiet hosts, five SYN floods and five UDP floods.
func network() (rows []fixture.Row) {
	for i := range 20 {
		rows = append(rows, traffic("benign", fmt.Sprintf("10.0.%d.%d", i, i), 0, 300)...)
	}
	for i := range 10 {
		rows = append(rows, traffic([]string{"syn", "udp"}[i%2], "10.1.0.1", 200*i, 40)...)
	}
	return rows
}

func run(t *testing.T, change func(*train.Options), paths ...string) (*models.Model, *train.Summary) {
	t.Helper()
	options := train.DefaultOptions()
	if change != nil {
		change(&options)
	}
	model, summary, err := train.Run(t.Context(), paths, options)
	if err != nil {
		t.Fatal(err)
	}
	return model, summary
}

// verdicts counts the classes that a model gives to rows.
func verdicts(t *testing.T, model *models.Model, rows []fixture.Row) map[string]int {
	t.Helper()
	scorer, err := score.New(model)
	if err != nil {
		t.Fatal(err)
	}
	probabilities, err := scorer.Score(fixture.Batch(model.Card.View, rows))
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]int{}
	for p := range slices.Chunk(probabilities, len(model.Card.Classes)) {
		counts[model.Card.Classes[model.Card.Verdict(p).Class]]++
	}
	return counts
}

func expect(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestManyClassesFromFeaturesAlone(t *testing.T) {
	model, summary := run(t, nil, fixture.Dataset(t, column.Windows, network()))
	expect(t, model.Card.Names(), []string{"rate", "syns", "noise"})
	expect(t, model.Card.Classes, []string{"benign", "syn", "udp"})
	for _, class := range model.Card.Classes {
		expect(t, verdicts(t, model, traffic(class, "192.0.2.7", 9000, 50)), map[string]int{class: 50})
	}
	if h := summary.Held; h == nil || h.Recall != 1 || h.FPR != 0 || !h.Refitted || summary.Rounds >= 200 {
		t.Errorf("no early stop on a clean holdout: %v", summary)
	}
}

func TestOneShortFloodIsEnough(t *testing.T) {
	for _, n := range []int{1, 2, 5} {
		flood := traffic("syn", "10.1.0.1", 5, n)
		for i := range flood {
			flood[i].At = 9800*time.Millisecond + time.Duration(i)*100*time.Millisecond
		}
		benign := traffic("benign", "10.0.0.1", 0, 30)
		model, summary := run(t, nil, fixture.Dataset(t, column.Windows, benign, flood))
		expect(t, verdicts(t, model, slices.Concat(benign, flood)), map[string]int{"benign": 30, "syn": n})
		expect(t, verdicts(t, model, traffic("syn", "10.1.0.2", 70, 20)), map[string]int{"syn": 20})
		if summary.Held != nil || !strings.Contains(summary.String(), "too few rows") {
			t.Errorf("the summary hides that nothing was held out: %v", summary)
		}
	}
}

func TestAHeldOutEpisodeIsStillLearnt(t *testing.T) {
	slow := traffic("benign", "10.2.0.1", 0, 30)
	for i := range slow {
		slow[i].Label, slow[i].SYNs = "ddos", 0.9
	}
	rows := slices.Concat(traffic("benign", "10.0.0.1", 0, 400), traffic("ddos", "10.1.0.1", 0, 90), slow)
	model, summary := run(t, nil, fixture.Dataset(t, column.Windows, rows))
	expect(t, verdicts(t, model, rows), map[string]int{"benign": 400, "ddos": 120})
	expect(t, summary.Held.Recall, 0.0) // and the figure is from before it was learnt
}

func TestSeedAloneDecides(t *testing.T) {
	path := fixture.Dataset(t, column.Windows, network())
	with := func(workers int, seed uint64) []byte {
		model, _ := run(t, func(o *train.Options) { o.Workers, o.Seed, o.Rounds = workers, seed, 10 }, path)
		return model.Bytes
	}
	if one := with(1, 1); !bytes.Equal(one, with(7, 1)) || bytes.Equal(one, with(1, 2)) {
		t.Error("the file must depend on the seed, and not on the workers")
	}
}

func changed(rows []fixture.Row, change func(*fixture.Row)) []fixture.Row {
	for i := range rows {
		change(&rows[i])
	}
	return rows
}

func TestDoubtfulRowsAreLeftOut(t *testing.T) {
	const host = "10.0.0.1"
	common := slices.Concat(traffic("BENIGN", host, 0, 50), traffic("syn", host, 100, 20), traffic("unknown", host, 200, 3))
	evict := func(r *fixture.Row) { r.EndReason = "evicted" }
	_, s := run(t, func(o *train.Options) { o.View = column.Flows }, fixture.Dataset(t, column.Flows, common,
		changed(traffic("syn", host, 300, 4), evict), changed(traffic("udp", host, 400, 6), evict),
		changed(traffic("http", host, 500, 5), func(r *fixture.Row) { r.Attempted = true })))
	expect(t, s.Rows, map[string]int64{"benign": 50, "syn": 20, "udp": 6}) // udp has nothing better
	expect(t, s.LeftOut, map[string]int64{"unknown": 3, "evicted": 4, "attempted": 5})

	_, s = run(t, nil, fixture.Dataset(t, column.Windows, common, changed(traffic("syn", host, 120, 7), func(r *fixture.Row) { r.Faint = true })))
	expect(t, s.LeftOut, map[string]int64{"unknown": 3, "faint": 7})
}

func TestWeightsSettleADispute(t *testing.T) {
	same := func(r *fixture.Row) { r.Rate, r.SYNs, r.Noise = 1000, 0.5, 0.5 }
	disputed := changed(traffic("syn", "10.1.0.1", 0, 40), same)
	path := fixture.Dataset(t, column.Windows, disputed, changed(traffic("benign", "10.0.0.1", 0, 100), same), traffic("benign", "10.0.1.1", 0, 300))
	for want, changes := range map[string][]func(*train.Options){
		"syn": {
			func(*train.Options) {},
			func(o *train.Options) { o.Balance, o.ClassWeights = false, map[string]float64{"syn": 5} },
		},
		"benign": {func(o *train.Options) { o.Balance = false }},
	} {
		for _, change := range changes {
			model, _ := run(t, func(o *train.Options) { o.Holdout = 0; change(o) }, path)
			expect(t, verdicts(t, model, disputed), map[string]int{want: 40})
		}
	}
}

func TestSplitTrainsOnItsTrainingSide(t *testing.T) {
	dir := t.TempDir()
	for side, n := range map[string]int{"train": 60, "validation": 20, "test": 35} {
		rows := slices.Concat(traffic("benign", "10.0.0.1", n*100, n), traffic("udp", "10.1.0.1", n*100, n))
		fixture.Write(t, filepath.Join(dir, side), column.Windows, fixture.Batch(column.Windows, rows), nil)
	}
	files := t.TempDir() // as pandas would save the sides
	for _, side := range []string{"train", "validation", "test"} {
		if err := os.Link(filepath.Join(dir, side, "windows", "part-00000.parquet"), filepath.Join(files, side+".parquet")); err != nil {
			t.Fatal(err)
		}
	}
	for _, split := range []string{dir, files} {
		_, s := run(t, func(o *train.Options) { o.Binary = true }, split)
		expect(t, s.Rows, map[string]int64{"benign": 60, "attack": 60})
		expect(t, s.Held, &train.Held{Rows: 40, Recall: 1})
	}
}

func TestRefusals(t *testing.T) {
	benign, flood := traffic("benign", "10.0.0.1", 0, 30), traffic("syn", "10.1.0.1", 0, 30)
	both := fixture.Dataset(t, column.Windows, benign, flood)
	write := func(change func(*column.Batch), settings map[string]string) string {
		b := fixture.Batch(column.Windows, slices.Concat(benign, flood))
		change(b)
		return fixture.Write(t, filepath.Join(t.TempDir(), "d"), column.Windows, b, settings)
	}
	keep, none := func(*column.Batch) {}, func(*train.Options) {}
	alike := changed(slices.Concat(benign, flood), func(r *fixture.Row) { r.Rate, r.SYNs, r.Noise = 1, 1, 1 })
	for want, c := range map[string]struct {
		paths  []string
		change func(*train.Options)
	}{
		"all 30 windows":               {[]string{fixture.Dataset(t, column.Windows, flood)}, none},
		"none of the 30 windows":       {[]string{fixture.Dataset(t, column.Windows, benign)}, none},
		"no column tells":              {[]string{fixture.Dataset(t, column.Windows, alike)}, none},
		"extract it with --labels":     {[]string{write(func(b *column.Batch) { b.Columns[7].Name = "note" }, nil)}, none},
		`column "rate" has the unit`:   {[]string{both, write(func(b *column.Batch) { b.Columns[0].Unit = "bytes/s" }, nil)}, none},
		"--gap 2s":                     {[]string{write(keep, map[string]string{"gap": "1s"}), write(keep, map[string]string{"gap": "2s"})}, none},
		"no flows view":                {[]string{both}, func(o *train.Options) { o.View = column.Flows }},
		`no column "rat"`:              {[]string{both}, func(o *train.Options) { o.Exclude = []string{"rat"} }},
		"part of the label":            {[]string{both}, func(o *train.Options) { o.Features = []string{"attack_share"} }},
		`--class-weight names "udp"`:   {[]string{both}, func(o *train.Options) { o.ClassWeights = map[string]float64{"udp": 2} }},
		"--leaves is 1":                {[]string{both}, func(o *train.Options) { o.Leaves = 1 }},
		"--max-fpr needs at least 10 ": {[]string{both}, func(o *train.Options) { o.MaxFPR, o.Holdout = 0.01, 0 }},
	} {
		options := train.DefaultOptions()
		c.change(&options)
		if _, _, err := train.Run(t.Context(), c.paths, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestPeacetimeNeedsNoLabels(t *testing.T) {
	b := fixture.Batch(column.Windows, traffic("benign", "10.0.0.1", 0, 40))
	b.Columns, b.Vectors = b.Columns[:7], b.Vectors[:7]
	peace := fixture.Write(t, t.TempDir(), column.Windows, b, nil)
	_, s := run(t, func(o *train.Options) { o.Benign = []string{peace} }, fixture.Dataset(t, column.Windows, traffic("syn", "10.1.0.1", 0, 9)))
	expect(t, s.Rows, map[string]int64{"benign": 40, "syn": 9})
}

func TestColumnsThatUsersAdded(t *testing.T) {
	with := func(added ...int) string {
		b := fixture.Batch(column.Windows, slices.Concat(traffic("benign", "10.0.0.1", 0, 30), traffic("syn", "10.1.0.1", 0, 30)))
		for _, c := range added {
			b.Columns[c].Role = ""
		}
		return fixture.Write(t, t.TempDir(), column.Windows, b, nil)
	}
	for _, c := range []struct {
		path           string
		features, want []string
		note           string
	}{
		{with(3), nil, []string{"rate", "syns", "noise"}, `left out columns that are not Weir's`},
		{with(3), []string{"giveaway"}, []string{"giveaway"}, "detect cannot run this model"},
		{with(0, 1, 2), nil, []string{"rate", "syns", "noise"}, "detect cannot run this model"},
	} {
		model, s := run(t, func(o *train.Options) { o.Features = c.features }, c.path)
		expect(t, model.Card.Names(), c.want)
		expect(t, strings.Contains(s.String(), c.note), true)
	}
}
