package models_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
	"weir/models/onnx"
)

func card() models.Card {
	return models.Card{
		View: column.Windows, Classes: []string{"benign", "syn"}, Threshold: 0.5,
		Columns: []column.Column{{Name: "a", Type: column.Float32}, {Name: "b", Type: column.Float32}},
	}
}

// stump returns the file of a model that flags rows whose b is above 1, after a change.
func stump(t testing.TB, change func(*onnx.Model, map[string]onnx.Attribute)) []byte {
	t.Helper()
	m, err := models.New(card(), &models.Forest{Base: []float32{0}, Logits: true, Trees: []models.Tree{{
		Nodes: []models.Node{{Column: 1, Threshold: 1, Left: 1}, {}, {}}, Width: 1, Values: []float32{0, -3, 3},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	file, err := onnx.Parse(m.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	change(file, file.Graph.Nodes[0].Attributes)
	return file.Bytes()
}

func unchanged(*onnx.Model, map[string]onnx.Attribute) {}

// flags returns whether the model flags rows whose b is 0, 1 and 2.
func flags(t testing.TB, m *models.Model) (flagged [3]bool) {
	t.Helper()
	b := column.NewBatch(m.Card.Columns)
	for i := range b.Vectors {
		b.Vectors[i].Floats, b.Len = []float32{0, 1, 2}, 3
	}
	scorer, err := score.New(m)
	if err != nil {
		t.Fatal(err)
	}
	p, _ := scorer.Score(b)
	for i := 0; i < len(p); i += len(m.Card.Classes) {
		flagged[i/len(m.Card.Classes)] = m.Card.Verdict(p[i:][:len(m.Card.Classes)]).Attack
	}
	return flagged
}

func write(t *testing.T, data []byte) string {
	path := filepath.Join(t.TempDir(), "m.onnx")
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestComparisons(t *testing.T) {
	for mode, want := range map[string][3]bool{
		"BRANCH_LEQ": {false, false, true}, "BRANCH_LT": {false, true, true},
		"BRANCH_GT": {true, true, false}, "BRANCH_GTE": {true, false, false}, "BRANCH_EQ": {},
	} {
		m, err := models.Parse(stump(t, func(_ *onnx.Model, a map[string]onnx.Attribute) { a["nodes_modes"].Strings[0] = mode }))
		if err != nil || score.Builtin(m) == (mode == "BRANCH_EQ") || score.Builtin(m) && flags(t, m) != want {
			t.Errorf("%s is misread: %v", mode, err)
		}
	}
}

func TestBrokenFilesGiveOneLine(t *testing.T) {
	carded := func(old, text string) []byte {
		return stump(t, func(m *onnx.Model, _ map[string]onnx.Attribute) {
			m.Metadata["weir.card"] = strings.Replace(m.Metadata["weir.card"], old, text, 1)
		})
	}
	set := func(name string, v int64) []byte {
		return stump(t, func(_ *onnx.Model, a map[string]onnx.Attribute) { a[name].Ints[0] = v })
	}
	whole := stump(t, unchanged)
	for want, data := range map[string][]byte{
		"not an ONNX file":        []byte("\x80\x04pickle"),
		"damaged or cut short":    whole[:len(whole)/2],
		"weir model import":       stump(t, func(m *onnx.Model, _ map[string]onnx.Attribute) { clear(m.Metadata) }),
		"card has version 2":      carded(`"version":1,"view":"windows"`, `"version":2,"view":[]`),
		"card is damaged":         carded("{", "["),
		"graph has 2 classes":     carded(`"syn"`, `"syn","udp"`),
		`names "a" twice`:         carded(`"b"`, `"a"`),
		"threshold is 7":          carded("0.5", "7"),
		"node 0 is reached twice": set("nodes_truenodeids", 0),
		"node 9 is missing":       set("nodes_falsenodeids", 9),
		"do not fit":              set("nodes_featureids", 2),
	} {
		path := write(t, data)
		if _, err := models.Load(path); err == nil || !strings.HasPrefix(err.Error(), path+": ") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	for size := range whole {
		if _, err := models.Parse(whole[:size]); err == nil {
			t.Fatalf("the first %d bytes pass for a model", size)
		}
	}
}

// zipped ends the graph in a map for each row, as LightGBM's exporter does.
func zipped(m *onnx.Model, a map[string]onnx.Attribute) {
	clear(m.Metadata)
	a["classlabels_strings"].Strings[0] = "BENIGN"
	m.Graph.Nodes = append(m.Graph.Nodes,
		onnx.Node{Op: "Identity", Inputs: []string{"probabilities"}, Outputs: []string{"same"}},
		onnx.Node{Op: "ZipMap", Domain: onnx.ML, Inputs: []string{"same"}, Outputs: []string{"maps"}})
	m.Graph.Outputs[1] = onnx.Value{Name: "maps"}
}

func TestImport(t *testing.T) {
	path, c := write(t, stump(t, zipped)), card()
	c.Classes = nil
	m, err := models.Import(path, c, models.Guess)
	if err != nil || !slices.Equal(m.Card.Classes, []string{"benign", "syn"}) || flags(t, m) != [3]bool{2: true} {
		t.Fatalf("got %+v, %v", m, err)
	}
	if again, err := models.Import(write(t, m.Bytes), c, models.Guess); err != nil || !bytes.Equal(again.Bytes, m.Bytes) {
		t.Errorf("a second import changed the file: %v", err)
	}
	for want, change := range map[string]func(*models.Card){
		"in the order":        func(c *models.Card) { c.Classes = []string{"syn", "benign"} },
		"has 2 classes":       func(c *models.Card) { c.Classes = []string{"benign", "syn", "udp"} },
		"every row would be":  func(c *models.Card) { c.Classes = []string{"udp", "syn"} },
		"reads 2 columns, bu": func(c *models.Card) { c.Columns = c.Columns[:1] },
	} {
		c := card()
		change(&c)
		if _, err := models.Import(path, c, models.Guess); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestVerdictSumsTheAttacks(t *testing.T) {
	c := models.Card{Classes: []string{"syn", "benign", "flash_crowd", "udp"}, Threshold: 0.5}
	for p, want := range map[[4]float32]models.Verdict{
		{0.1875, 0.4375, 0.0625, 0.3125}: {Score: 0.5, Attack: true, Class: 3},
		{0.375, 0.25, 0.3125, 0.0625}:    {Score: 0.4375, Class: 2},
	} {
		if got := c.Verdict(p[:]); got != want {
			t.Errorf("%v: got %+v", p, got)
		}
	}
}

// FuzzParse also runs what it accepts, since the evaluator trusts the parser.
func FuzzParse(f *testing.F) {
	f.Add(stump(f, unchanged))
	f.Add(stump(f, zipped))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := models.Parse(data); err == nil && score.Builtin(m) {
			for i := range m.Card.Columns {
				m.Card.Columns[i].Type = column.Float32
			}
			flags(t, m)
		}
		if _, err := onnx.Parse(data); err == nil {
			if amended, err := onnx.Parse(onnx.Amend(data, "k", "v")); err != nil || amended.Metadata["k"] != "v" {
				t.Errorf("amending spoils the file: %v", err)
			}
		}
	})
}
