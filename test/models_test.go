//go:build cgo

package test

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/datasets"
	"weir/features/column"
	"weir/infer/score"
	"weir/internal/testenv"
	"weir/models"
)

var importedColumns = []string{"packets_1s", "mean_size", "opening_share", "payload_share", "bytes_1s", "packets_over_usual"}

// A modelShop has a dataset d, and ONNX Runtime.
type modelShop struct {
	workshop
	library string
}

// newModelShop takes ONNX Runtime from the test interpreter's own package.
func newModelShop(t *testing.T) modelShop {
	out, err := exec.Command(testenv.Python(t), "-c",
		`import importlib.util as u, pathlib; print(next(pathlib.Path(u.find_spec("onnxruntime").origin).parent.glob("capi/libonnxruntime.*")))`).Output()
	if err != nil {
		t.Fatalf("finding ONNX Runtime: %v", err)
	}
	w := modelShop{newWorkshop(t), strings.TrimSpace(string(out))}
	w.extract("d", "--view", "windows")
	return w
}

func (w modelShop) script(python, name string, args ...string) {
	w.Helper()
	path, _ := filepath.Abs(filepath.Join("testdata", name))
	_, err := w.try(python, append([]string{"-P", path}, args...)...)
	w.must(err)
}

func (w modelShop) scan(names []string, fn func(*column.Batch) error) {
	w.Helper()
	d, err := datasets.Open(w.path("d"))
	w.must(err)
	w.must(d.Scan(w.Context(), column.Windows, names, fn))
}

// agrees holds both of our engines to the probabilities in a JSON file.
func (w modelShop) agrees(file, reference string, builtin bool) {
	w.Helper()
	var want []float64
	data, err := os.ReadFile(w.path(reference + ".json"))
	w.must(err)
	w.must(json.Unmarshal(data, &want))
	model, err := models.Load(w.path(file))
	w.must(err)
	if score.Builtin(model) != builtin {
		w.Errorf("%s: built in is %v", file, !builtin)
	}
	for engine, option := range map[string]score.Option{"its own engine": score.Library(w.library), "ONNX Runtime": score.OnRuntime()} {
		scorer, err := score.New(model, score.Library(w.library), option)
		w.must(err)
		var got []float32
		w.scan(nil, func(b *column.Batch) error {
			p, err := scorer.Score(b)
			got = append(got, p...)
			return err
		})
		w.must(scorer.Close())
		if len(got) != len(want) || len(got) < 200 {
			w.Fatalf("%s gives %d scores, and %s has %d", file, len(got), reference, len(want))
		}
		worst := 0.0
		for i, p := range got {
			worst = max(worst, math.Abs(float64(p)-want[i]))
		}
		if w.Logf("%s on %s is within %.1g", file, engine, worst); !(worst <= 1e-5) {
			w.Fail()
		}
	}
}

// imports binds NAME.onnx, whose name ends in its number of classes, and checks it.
func (w modelShop) imports(name string, builtin bool) string {
	w.Helper()
	file := name + "-weir.onnx"
	args := []string{"model", "import", name + ".onnx", "-o", file, "--dataset", "d", "--features", strings.Join(importedColumns, ",")}
	if strings.HasSuffix(name, "3") {
		args = append(args, "--classes", "benign,light,heavy")
	}
	w.weir(args...)
	w.agrees(file, name, builtin)
	return file
}

func TestOurModelsAreStandardONNX(t *testing.T) {
	w := newModelShop(t)
	w.weir("train", "d", "-o", "many.onnx")
	w.weir("train", "d", "-o", "two.onnx", "--binary")
	// ONNX Runtime reads a forest of two classes differently if no leaf is negative.
	two, err := models.Load(w.path("two.onnx"))
	w.must(err)
	two.Forest.Trees = two.Forest.Trees[:2]
	for _, tree := range two.Forest.Trees {
		for i := range tree.Values {
			tree.Values[i] += 1
		}
	}
	positive, err := models.New(two.Card, two.Forest)
	w.must(err)
	w.must(os.WriteFile(w.path("positive.onnx"), positive.Bytes, 0o666))
	files := []string{"many.onnx", "two.onnx", "positive.onnx"}
	w.script(testenv.Python(t), "models.py", append([]string{"check", "d"}, files...)...)
	for _, file := range files {
		w.agrees(file, file, true)
	}
}

func TestModelsOfScikitLearnLightGBMAndXGBoost(t *testing.T) {
	w := newModelShop(t)
	w.script(testenv.Python(t), "models.py", append([]string{"export", "d"}, importedColumns...)...)
	check := []string{"check", "d"}
	for _, name := range []string{"lightgbm", "lightgbm-tensor", "xgboost", "forest", "boosting", "linear"} {
		check = append(check, w.imports(name+"2", name != "linear"), w.imports(name+"3", name != "linear"))
	}
	w.script(testenv.Python(t), "models.py", check...) // the amended files are still valid
	w.weir("evaluate", "d", "--model", "linear2-weir.onnx", "--onnxruntime", w.library, "-o", "linear.html")

	for want, args := range map[string][]string{
		"name its libonnxruntime with --onnxruntime": {"evaluate", "d", "--model", "linear2-weir.onnx", "--onnxruntime", "missing.so"},
		`no column "packets_2s"`:                     {"model", "import", "xgboost2.onnx", "-o", "x.onnx", "--features", "packets_2s"},
		"name them in that order with --classes":     {"model", "import", "xgboost3.onnx", "-o", "x.onnx", "--features", strings.Join(importedColumns, ",")},
	} {
		if out, err := w.try(testenv.Weir(t), args...); err == nil || !strings.Contains(out, want) || strings.Count(out, "\n") != 1 {
			t.Errorf("got %q, want one line with %q", out, want)
		}
	}
}

func TestModelsOfPyTorch(t *testing.T) {
	python, w := testenv.Var(t, "WEIR_TEST_TORCH"), newModelShop(t)
	var rows [][]float32
	w.scan(importedColumns, func(b *column.Batch) error {
		for i := range b.Len {
			row := make([]float32, len(b.Vectors))
			for c := range row {
				row[c] = b.Vectors[c].Number(i)
			}
			rows = append(rows, row)
		}
		return nil
	})
	data, _ := json.Marshal(rows)
	w.must(os.WriteFile(w.path("rows.json"), data, 0o666))
	w.script(python, "networks.py")
	for _, name := range []string{"logits3", "softmax3", "logit2"} {
		w.imports(name, false)
	}
	// By default PyTorch keeps weights in a second file, which the import took in.
	w.must(os.Remove(w.path("logits3.onnx.data")))
	w.agrees("logits3-weir.onnx", "logits3", false)
	out, err := w.try(testenv.Weir(t), "model", "import", "logits3.onnx", "-o", "x.onnx", "--features", strings.Join(importedColumns, ","))
	if err == nil || !strings.Contains(out, `"logits3.onnx.data"`) {
		t.Errorf("the missing weights are not named: %s", out)
	}
}

func TestTrainingOnWhatPandasWroteBack(t *testing.T) {
	w := newModelShop(t)
	_, err := w.try(testenv.Python(t), "-c", `import pandas
rows = pandas.read_parquet("d/windows")
rows[rows.packets_1s > 60].assign(note=1.5).to_parquet("filtered.parquet")`)
	w.must(err)
	w.weir("train", "d", "-o", "whole.onnx")
	w.weir("train", "filtered.parquet", "-o", "filtered.onnx")
	whole, err := models.Load(w.path("whole.onnx"))
	w.must(err)
	filtered, err := models.Load(w.path("filtered.onnx"))
	w.must(err)
	if !slices.Equal(whole.Card.Columns, filtered.Card.Columns) {
		t.Errorf("the columns differ:\n%v\n%v", whole.Card.Columns, filtered.Card.Columns)
	}
	if out := w.weir("evaluate", "filtered.parquet", "--model", "whole.onnx"); !strings.Contains(out, "attacks caught") {
		t.Error(out)
	}
}
