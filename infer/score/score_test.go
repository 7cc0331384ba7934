package score_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/features/column"
	"weir/infer/score"
	"weir/internal/testenv"
	"weir/models"
)

// edges are values that an integer comparison of floats could get wrong.
var edges = []float32{0, float32(math.Copysign(0, -1)), 1, -1, math.SmallestNonzeroFloat32, -math.SmallestNonzeroFloat32, math.MaxFloat32, -math.MaxFloat32}

func value(random *rand.Rand) float32 {
	if random.IntN(8) == 0 {
		return edges[random.IntN(len(edges))]
	}
	return float32(random.IntN(200)-100) / 2
}

// A shape is what a random forest is drawn from.
type shape struct {
	columns, classes, trees, leaves int
	level, wide                     bool // grown level by level; a value for every class in each leaf
}

func (s shape) forest(random *rand.Rand) *models.Forest {
	f := &models.Forest{Base: make([]float32, s.classes), Logits: true}
	if s.classes == 2 {
		f.Base = f.Base[:1]
	}
	f.Base[0] = random.Float32()
	for i := range s.trees {
		t := models.Tree{Nodes: []models.Node{{}}, First: i % len(f.Base), Width: 1}
		if s.wide {
			t.First, t.Width = 0, len(f.Base)
		}
		for open := []int{0}; len(open) < s.leaves; {
			at := random.IntN(len(open))
			if s.level {
				at = 0
			}
			t.Nodes[open[at]] = models.Node{Column: random.Int32N(int32(s.columns)), Threshold: value(random), Left: int32(len(t.Nodes))}
			open = append(slices.Delete(open, at, at+1), len(t.Nodes), len(t.Nodes)+1)
			t.Nodes = append(t.Nodes, models.Node{}, models.Node{})
		}
		for range len(t.Nodes) * t.Width {
			t.Values = append(t.Values, random.Float32()-0.3)
		}
		f.Trees = append(f.Trees, t)
	}
	return f
}

func (s shape) card() models.Card {
	card := models.Card{View: column.Flows, Classes: []string{"benign", "a", "b", "c", "d"}[:s.classes], Threshold: 0.5}
	for c := range s.columns {
		card.Columns = append(card.Columns, column.Column{Name: fmt.Sprint("c", c), Type: []column.Type{column.Float32, column.Int64}[c%2], Unit: "us"})
	}
	return card
}

func batch(random *rand.Rand, columns []column.Column, rows int) *column.Batch {
	b := column.NewBatch(slices.Clone(columns))
	b.Len = rows
	for c := range columns {
		for v := &b.Vectors[c]; len(v.Floats)+len(v.Ints) < rows; {
			if columns[c].Type == column.Float32 {
				v.Floats = append(v.Floats, value(random))
			} else {
				v.Ints = append(v.Ints, random.Int64N(100)-50)
			}
		}
	}
	return b
}

func scorer(t interface{ Fatal(...any) }, card models.Card, f *models.Forest) *score.Scorer {
	model, err := models.New(card, f)
	if err != nil {
		t.Fatal(err)
	}
	s, err := score.New(model)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// plain scores one row the obvious way.
func plain(f *models.Forest, b *column.Batch, row int) []float64 {
	odds := make([]float64, len(f.Base))
	for k, base := range f.Base {
		odds[k] = float64(base)
	}
	for _, t := range f.Trees {
		at := 0
		for n := t.Nodes[0]; n.Left != 0; n = t.Nodes[at] {
			if at = int(n.Left); b.Vectors[n.Column].Number(row) > n.Threshold {
				at++
			}
		}
		for k := range t.Width {
			odds[t.First+k] += float64(t.Values[at*t.Width+k])
		}
	}
	if len(odds) == 1 {
		odds = []float64{0, odds[0]}
	}
	total := 0.0
	for _, x := range odds {
		total += math.Exp(x)
	}
	for k, x := range odds {
		odds[k] = math.Exp(x) / total
	}
	return odds
}

func TestAWrittenForestScoresAsAPlainWalk(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		s := shape{1 + random.IntN(9), 2 + random.IntN(4), 1 + random.IntN(11), 1 + random.IntN(300)>>random.IntN(9), random.IntN(2) == 0, random.IntN(2) == 0}
		forest := s.forest(random)
		scorer := scorer(t, s.card(), forest)
		for _, rows := range []int{random.IntN(200), random.IntN(12)} {
			b := batch(random, s.card().Columns, rows)
			got, err := scorer.Score(b)
			if err != nil || len(got) != rows*s.classes {
				t.Fatal(err, len(got))
			}
			for row := range rows {
				for k, want := range plain(forest, b, row) {
					if p := got[row*s.classes+k]; !(math.Abs(float64(p)-want) < 1e-6) {
						t.Fatalf("row %d, class %d: got %v, want %v", row, k, p, want)
					}
				}
			}
		}
	})
}

// A model served other columns under the same names must not answer.
func TestColumnsBindByNameAndDefinition(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 1)), shape{columns: 3, classes: 2, trees: 5, leaves: 8}
	scorer, b := scorer(t, s.card(), s.forest(random)), batch(random, s.card().Columns, 50)
	want, _ := scorer.Score(b)
	want = slices.Clone(want)
	b.Columns[0], b.Columns[2], b.Vectors[0], b.Vectors[2] = b.Columns[2], b.Columns[0], b.Vectors[2], b.Vectors[0]
	if got, err := scorer.Score(b); err != nil || !slices.Equal(got, want) {
		t.Errorf("the order of columns changed the scores: %v", err)
	}
	for want, change := range map[string]func(*column.Column){
		`needs column "c1"`:             func(c *column.Column) { c.Name = "other" },
		`column "c1" has the unit "ms"`: func(c *column.Column) { c.Unit = "ms" },
		`column "c1" has revision 1`:    func(c *column.Column) { c.Revision++ },
		`column "c1" holds string`:      func(c *column.Column) { c.Type = column.Text },
	} {
		kept := b.Columns[1]
		change(&b.Columns[1])
		_, scoreErr := scorer.Score(b)
		for _, err := range []error{scoreErr, scorer.Check(b.Columns)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		b.Columns[1] = kept
	}
}

func TestScoringAllocatesNothing(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 1)), shape{columns: 9, classes: 3, trees: 6, leaves: 8}
	card := s.card()
	scorer, b := scorer(t, card, s.forest(random)), batch(random, card.Columns, 130)
	if n := testing.AllocsPerRun(5, func() {
		p, _ := scorer.Score(b)
		card.Verdict(p[:3])
	}); n > 0 {
		t.Errorf("%v allocations a batch", n)
	}
}

func BenchmarkScore(b *testing.B) {
	for _, s := range []shape{{60, 2, 100, 64, true, false}, {60, 2, 100, 255, false, false}} {
		for _, rows := range []int{1, 16, 2000} {
			b.Run(fmt.Sprintf("leaves=%d/rows=%d", s.leaves, rows), func(b *testing.B) {
				random := rand.New(rand.NewPCG(1, 1))
				scorer, batch := scorer(b, s.card(), s.forest(random)), batch(random, s.card().Columns, rows)
				for b.Loop() {
					_, _ = scorer.Score(batch)
				}
				b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
			})
		}
	}
}

func BenchmarkLoad(b *testing.B) {
	s := shape{columns: 100, classes: 5, trees: 200, leaves: 31}
	model, err := models.New(s.card(), s.forest(rand.New(rand.NewPCG(1, 1))))
	for err == nil && b.Loop() {
		if model, err = models.Parse(model.Bytes); err == nil {
			_, err = score.New(model)
		}
	}
	if err != nil {
		b.Fatal(err)
	}
}
