package split

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/datasets"
	"weir/datasets/internal/fixture"
	"weir/features/column"
	"weir/internal/testenv"
)

const victim = "198.51.100.20"

// run splits rows, and returns the side of each one that was kept, by its ID.
func run(t fixture.T, dir string, rows []fixture.Row, options Options) (map[int64]uint8, *Summary) {
	t.Helper()
	options.Overwrite = true
	summary, err := Run(context.Background(), fixture.Write(t, filepath.Join(dir, "in"), rows), filepath.Join(dir, "out"), options)
	fixture.Must(t, err)
	sideOf := map[int64]uint8{}
	for side, path := range datasets.SidesIn(filepath.Join(dir, "out")) {
		d, err := datasets.Open(path)
		fixture.Must(t, err)
		for _, view := range d.Views() {
			fixture.Must(t, d.Scan(context.Background(), view, []string{"id"}, func(b *column.Batch) error {
				for _, id := range b.Vectors[0].Ints {
					sideOf[id] = uint8(side)
				}
				return nil
			}))
		}
	}
	var kept, all int64
	for _, c := range summary.Classes {
		kept, all = kept+c.Train+c.Validation+c.Test, all+c.Train+c.Validation+c.Test+c.InGap+c.Shared+c.Rebalanced
	}
	if kept != int64(len(sideOf)) || all != int64(len(rows)) {
		t.Fatal(fmt.Sprintf("the summary keeps %d of %d rows, and the files %d of %d", kept, all, len(sideOf), len(rows)))
	}
	return sideOf, summary
}

func prefix(target string) netip.Prefix {
	if !strings.Contains(target, "/") {
		target += "/32"
	}
	return netip.MustParsePrefix(target)
}

// leak compares every row with every other.
func leak(rows []fixture.Row, sideOf map[int64]uint8, whole map[string]bool) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r fixture.Row) bool { _, kept := sideOf[r.ID]; return !kept })
	for i, a := range rows {
		for _, b := range rows[:i] {
			episode := a.Rule == b.Rule && whole[a.Label]
			conversation := a.Target == "" && a.Port == b.Port && a.Src == b.Src && a.Dst == b.Dst
			window := a.Target != "" && b.Target != "" && math.Abs(a.Second-b.Second) <= 10 && prefix(a.Target).Overlaps(prefix(b.Target))
			if (episode || conversation || window) && sideOf[a.ID] != sideOf[b.ID] {
				return fmt.Sprintf("%+v and %+v are on different sides", a, b)
			}
		}
	}
	return ""
}

func TestNothingLeaks(t *testing.T) {
	dir := t.TempDir()
	testenv.Check(t, func(t *rapid.T) {
		options := DefaultOptions()
		options.Seed = rapid.Uint64().Draw(t, "seed")
		traffic := fixture.New(options.Seed).Add("benign", "default", victim, 0, 150, 100).Add("benign", "default", "198.51.100.0/24", 0, 150, 0)
		episodes, whole := map[string]int{}, map[string]bool{}
		for i := range rapid.IntRange(0, 6).Draw(t, "episodes") {
			class, from := rapid.SampledFrom([]string{"syn", "ntp"}).Draw(t, "class"), float64(25*i)
			target := rapid.SampledFrom([]string{victim, "198.51.100.21", "198.51.100.0/24"}).Draw(t, "target")
			traffic.Add(class, fmt.Sprint(class, "#", i), target, from, from+float64(rapid.IntRange(1, 24).Draw(t, "seconds")), 20)
			episodes[class]++
			whole[class] = episodes[class] > 1
		}
		for i := range traffic.Rows { // some conversations go on, or come back
			if r := &traffic.Rows[i]; r.Target == "" && traffic.IntN(5) == 0 {
				r.Src, r.Port = "10.9.9.9", traffic.Int64N(8)
			}
		}
		sideOf, _ := run(t, dir, traffic.Rows, options)
		if text := leak(traffic.Rows, sideOf, whole); text != "" {
			t.Fatal(text)
		}
	})
}

func attacks(episodes int) *fixture.Traffic {
	traffic := fixture.New(1).Add("benign", "default", "192.0.2.1", 0, 2000, 4000)
	for i := range episodes {
		traffic.Add("syn", fmt.Sprint("syn#", i), victim, float64(100*i), float64(100*i+60), 100)
	}
	return traffic
}

func TestSharesAreMet(t *testing.T) {
	_, summary := run(t, t.TempDir(), attacks(20).Rows, DefaultOptions())
	for _, c := range summary.Classes {
		all := float64(c.Train + c.Validation + c.Test)
		if math.Abs(float64(c.Train)/all-0.7) > 0.02 || math.Abs(float64(c.Test)/all-0.15) > 0.02 || c.InGap+c.Shared > 20 {
			t.Errorf("%+v", c)
		}
	}
}

func TestFewEpisodesReachTestFirst(t *testing.T) {
	for episodes, want := range map[int][3]int64{2: {100, 0, 100}, 3: {100, 100, 100}} {
		_, summary := run(t, t.TempDir(), attacks(episodes).Rows, DefaultOptions())
		c := summary.Classes[1]
		if [3]int64{c.Train, c.Validation, c.Test} != want || strings.Contains(summary.String(), "validation has no flows of syn") != (episodes == 2) {
			t.Errorf("%d episodes: %s", episodes, summary)
		}
	}
}

func TestOneEpisodeIsCutByTime(t *testing.T) {
	traffic := fixture.New(1).Add("syn", "syn#1", victim, 0, 300, 1000).Add("syn", "second attacker", victim, 100, 200, 100)
	sideOf, summary := run(t, t.TempDir(), traffic.Rows, DefaultOptions())
	for _, a := range traffic.Rows {
		for _, b := range traffic.Rows {
			_, kept := sideOf[a.ID]
			if kept && a.Target == b.Target && a.Second+10 > b.Second && sideOf[a.ID] < sideOf[b.ID] {
				t.Fatalf("%+v is not 10 s before %+v", a, b)
			}
		}
	}
	if text := summary.String(); !strings.Contains(text, "one episode: by time, with a gap of 10s") || len(summary.Warnings) > 0 {
		t.Error(text)
	}
}

func TestShortEpisodeStaysInTraining(t *testing.T) {
	_, summary := run(t, t.TempDir(), fixture.New(1).Add("syn", "syn#1", victim, 0, 8, 100).Rows, DefaultOptions())
	if flows, windows := summary.Classes[0], summary.Classes[1]; flows.Test == 0 || windows.Train != 8 || !strings.Contains(windows.Method, "too short") {
		t.Error(summary)
	}
}

func TestImportedLabelsFormEpisodesByPauses(t *testing.T) {
	rows := attacks(20).Rows
	rows = slices.DeleteFunc(rows, func(r fixture.Row) bool { return r.Label == "syn" && int(r.Second)/100%2 == 1 })
	for i := range rows {
		if rows[i].Rule = "truth.csv"; rows[i].Target == "" {
			rows[i].Rule += fmt.Sprint(":", i+2)
		}
	}
	if _, summary := run(t, t.TempDir(), rows, DefaultOptions()); summary.Classes[1].Method != "10 whole episodes" {
		t.Error(summary)
	}
}

func TestOnlyTrainingIsRebalanced(t *testing.T) {
	rows, options := attacks(5).Rows, DefaultOptions()
	_, plain := run(t, t.TempDir(), rows, options)
	options.Rebalance = 2
	sideOf, thinned := run(t, t.TempDir(), rows, options)
	for i, c := range thinned.Classes {
		rarest := plain.Classes[i|1].Train
		if before := plain.Classes[i]; c.Validation != before.Validation || c.Test != before.Test || c.Train != min(before.Train, 2*rarest) {
			t.Errorf("%+v became %+v", before, c)
		}
	}
	slices.Reverse(rows)
	if again, _ := run(t, t.TempDir(), rows, options); !maps.Equal(sideOf, again) {
		t.Error("the order of the rows changed the split")
	}
	options.Seed++
	if other, _ := run(t, t.TempDir(), rows, options); maps.Equal(sideOf, other) {
		t.Error("the seed changed nothing")
	}
}

func TestFailureLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	d, out := fixture.Write(t, filepath.Join(dir, "in"), attacks(1).Rows), filepath.Join(dir, "out")
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, shares := range [][]float64{{70, 15, 15}, {1, 2}, {1, 0, 0}, {0, 1, 1}, {2, -1, 1}, {1, math.NaN(), 1}} {
		_, err := Run(stopped, d, out, Options{Shares: shares})
		if _, absent := os.Stat(out); err == nil || absent == nil || strings.Contains(err.Error(), "--shares") != (shares[0] != 70) {
			t.Errorf("%v: got %v, and the output: %v", shares, err, absent)
		}
	}
}
