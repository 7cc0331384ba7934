package models

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"weir/internal/store"
	"weir/label"
	"weir/models/onnx"
)

// An Output says what a graph's scores are.
type Output string

// The kinds of output.
const (
	Guess         Output = "auto" // tell from the graph's last operator
	Probabilities Output = "probabilities"
	Logits        Output = "logits"
)

// AnyAttack is the second class of a model that only tells attacks from the rest.
const AnyAttack = "attack"

// Import gives a card to an ONNX file that another library exported. It fills in
// the card's output, and if there are no classes takes the graph's. The graph
// computes what it did before. Errors name the file.
func Import(path string, card Card, output Output) (*Model, error) {
	if output != Guess && output != Probabilities && output != Logits {
		return nil, fmt.Errorf("--graph-output is %q, and must be %s, %s or %s", output, Guess, Probabilities, Logits)
	}
	return load(path, func(data []byte) (*Model, error) {
		file, err := onnx.Parse(data)
		if err != nil {
			return nil, err
		}
		g := &file.Graph
		if g.External {
			if data, err = embed(data, store.Dir(path)); err != nil {
				return nil, err
			}
		}
		scores, mapped, err := findScores(g)
		if err != nil {
			return nil, err
		}
		if card.Classes, err = nameClasses(g, scores, card.Classes); err != nil {
			return nil, err
		}
		if output == Guess && !mapped {
			if output, err = guess(g, scores.Name); err != nil {
				return nil, err
			}
		}
		card.Output, card.Logits = scores.Name, output == Logits
		text, err := card.encode()
		if err != nil {
			return nil, err
		}
		var added []onnx.Value
		if !slices.ContainsFunc(g.Outputs, func(v onnx.Value) bool { return v.Name == scores.Name }) {
			added = []onnx.Value{{Name: scores.Name, Element: onnx.Float32, Shape: []int64{0, int64(len(card.Classes))}}}
		}
		return Parse(onnx.Amend(data, cardKey, text, added...))
	})
}

// embed takes in the weights that PyTorch by default writes beside the graph.
// A graph can name any path, so only files within its folder are read.
func embed(data []byte, dir string) ([]byte, error) {
	if store.IsRemote(dir) {
		return nil, errors.New("its weights are in other files: import it from a local folder")
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return onnx.Embed(data, root.FS(), MaxSize)
}

// findScores returns the tensor of scores. It is mapped if a ZipMap turns it into
// a map for each row, as the exporters of scikit-learn and LightGBM do by default.
func findScores(g *onnx.Graph) (scores onnx.Value, mapped bool, err error) {
	var tensors []onnx.Value
	for _, v := range g.Outputs {
		if n, _ := origin(g, v.Name); n != nil && n.Op == "ZipMap" && len(n.Inputs) == 1 {
			return onnx.Value{Name: n.Inputs[0]}, true, nil
		}
		if v.Element == onnx.Float32 {
			tensors = append(tensors, v)
		}
	}
	if len(tensors) != 1 {
		return scores, false, fmt.Errorf("the graph has %d float32 outputs; export it with one, which holds the classes' scores", len(tensors))
	}
	return tensors[0], false, nil
}

func nameClasses(g *onnx.Graph, scores onnx.Value, given []string) ([]string, error) {
	var own []string
	count := 2
	if len(scores.Shape) == 2 {
		count = max(count, int(scores.Shape[1]))
	}
	for _, n := range g.Nodes {
		if a, ok := n.Attributes[textLabels]; ok {
			own = canonical(a.Strings)
		}
		count = max(count, len(n.Attributes[intLabels].Ints), len(n.Attributes["classlabels_ints"].Ints))
	}
	given = canonical(given)
	for i, name := range given {
		if at := slices.Index(own, name); at >= 0 && at != i {
			return nil, fmt.Errorf("the graph's classes are in the order %q; give --classes in that order, or leave it out", own)
		}
	}
	switch {
	case len(given) > 0 && len(given) != count && (len(own) > 0 || count > 2) && len(given) != len(own):
		return nil, fmt.Errorf("the graph has %d classes, but %d are named", max(count, len(own)), len(given))
	case len(given) > 0:
		return given, nil
	case len(own) > 0:
		return own, nil
	case count == 2:
		return []string{label.Benign, AnyAttack}, nil
	}
	return nil, fmt.Errorf("the graph numbers its %d classes; name them in that order with --classes", count)
}

func canonical(classes []string) (names []string) {
	for _, class := range classes {
		names = append(names, label.Canonical(strings.TrimSpace(class)))
	}
	return names
}

func guess(g *onnx.Graph, name string) (Output, error) {
	n, _ := origin(g, name)
	if n != nil && len(n.Inputs) > 0 && slices.Contains([]string{"Squeeze", "Reshape", "Flatten"}, n.Op) {
		n, _ = origin(g, n.Inputs[0])
	}
	switch {
	case n == nil:
	case slices.Contains([]string{"Gemm", "MatMul", "Add", "LogSoftmax"}, n.Op):
		return Logits, nil
	case slices.Contains([]string{"Softmax", "Sigmoid", "Normalizer"}, n.Op), strings.HasSuffix(n.Op, "Classifier"):
		return Probabilities, nil
	}
	return "", errors.New("the graph does not show whether it gives probabilities or logits; say which with --graph-output")
}
