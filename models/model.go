// Package models reads and writes Weir's models: standard ONNX files whose
// metadata holds a card.
package models

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"weir/internal/store"
	"weir/internal/version"
	"weir/models/onnx"
)

// MaxSize is the largest model file that is read.
const MaxSize = 512 << 20

// A Model is an ONNX file with its card. Scorers only read it, so they can
// share one.
type Model struct {
	Card Card
	// Forest is the graph if that is a plain tree ensemble. It is nil for a
	// graph that needs ONNX Runtime.
	Forest   *Forest
	Input    onnx.Value // rows by columns
	Producer string     // the program that wrote the graph
	Bytes    []byte     // the file
}

// New returns the model of a forest.
func New(card Card, forest *Forest) (*Model, error) {
	const input, label = "features", "label"
	card.Output = "probabilities"
	text, err := card.encode()
	if err != nil {
		return nil, err
	}
	// Old versions, so that every runtime since 2021 reads the file.
	file := onnx.Model{
		IRVersion: 7, Opsets: map[string]int64{"": 13, onnx.ML: 1},
		Producer: "weir", Version: version.Number, Metadata: map[string]string{cardKey: text},
		Graph: onnx.Graph{
			Name:   "weir",
			Inputs: []onnx.Value{{Name: input, Element: onnx.Float32, Shape: []int64{0, int64(len(card.Columns))}}},
			Outputs: []onnx.Value{
				{Name: label, Element: onnx.Text, Shape: []int64{0}},
				{Name: card.Output, Element: onnx.Float32, Shape: []int64{0, int64(len(card.Classes))}},
			},
			Nodes: []onnx.Node{{
				Op: classifierOp, Domain: onnx.ML, Inputs: []string{input}, Outputs: []string{label, card.Output},
				Attributes: forest.attributes(card.Classes),
			}},
		},
	}
	return Parse(file.Bytes())
}

// Load reads a model's file. Errors name it.
func Load(path string) (*Model, error) { return load(path, Parse) }

func load(path string, parse func([]byte) (*Model, error)) (m *Model, err error) {
	data, err := read(path)
	if err == nil {
		m, err = parse(data)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func read(path string) ([]byte, error) {
	f, err := store.Anywhere.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxSize+1))
	if len(data) > MaxSize {
		return nil, fmt.Errorf("larger than %d MiB, the limit for a model", MaxSize>>20)
	}
	return data, err
}

// Parse reads a model, and keeps data.
func Parse(data []byte) (*Model, error) {
	file, err := onnx.Parse(data)
	if err != nil {
		return nil, err
	}
	text, ok := file.Metadata[cardKey]
	if !ok {
		return nil, errors.New("the ONNX file has no card that names its columns; add one with `weir model import`")
	}
	m := &Model{Producer: file.Producer + " " + file.Version, Bytes: data}
	if m.Card, err = decodeCard(text); err != nil {
		return nil, err
	}
	g := &file.Graph
	if err := m.Card.fits(g); err != nil {
		return nil, err
	}
	m.Input = g.Inputs[0]
	node, name := origin(g, m.Card.Output)
	if node == nil || node.Op != classifierOp || len(node.Inputs) != 1 || slices.Index(node.Outputs, name) != 1 {
		return m, nil
	}
	if labels := len(node.Attributes[textLabels].Strings) + len(node.Attributes[intLabels].Ints); labels != len(m.Card.Classes) {
		return nil, fmt.Errorf("the graph has %d classes, but %d are named", labels, len(m.Card.Classes))
	}
	if _, source := origin(g, node.Inputs[0]); source != m.Input.Name || m.Card.Logits {
		return m, nil
	}
	switch forest, err := readForest(node, len(m.Card.Columns), len(m.Card.Classes)); {
	case err == nil:
		m.Forest = forest
	case !errors.Is(err, errUnusual):
		return nil, fmt.Errorf("the tree ensemble is damaged: %w", err)
	}
	return m, nil
}

// fits checks a graph's input and output against the card.
func (c *Card) fits(g *onnx.Graph) error {
	if g.External {
		return errors.New("the graph keeps its weights in another file; `weir model import` makes one of them")
	}
	if len(g.Inputs) != 1 || g.Inputs[0].Element != onnx.Float32 || len(g.Inputs[0].Shape) != 2 {
		return errors.New("the graph must have one input, a float32 matrix of rows by columns; export it with that")
	}
	if width := g.Inputs[0].Shape[1]; width != 0 && width != int64(len(c.Columns)) {
		return fmt.Errorf("the graph reads %d columns, but %d are named", width, len(c.Columns))
	}
	at := slices.IndexFunc(g.Outputs, func(v onnx.Value) bool { return v.Name == c.Output && v.Element == onnx.Float32 })
	if at < 0 {
		return fmt.Errorf("the graph has no float32 output %q", c.Output)
	}
	if shape := g.Outputs[at].Shape; len(shape) == 2 && shape[1] != 0 && max(shape[1], 2) != int64(len(c.Classes)) {
		return fmt.Errorf("the graph has %d classes, but %d are named", max(shape[1], 2), len(c.Classes))
	}
	return nil
}

// origin follows a float32 value back through nodes that leave it as it is. It
// returns the node that computes it, nil for an input, and its name there.
func origin(g *onnx.Graph, name string) (*onnx.Node, string) {
	const longest = 64 // a damaged graph may loop
	for range longest {
		n := g.Producer(name)
		switch {
		case n == nil:
			return nil, name
		case n.Op == "Identity" && len(n.Inputs) == 1:
		case n.Op == "Cast" && len(n.Inputs) == 1 && slices.Equal(n.Attributes["to"].Ints, []int64{int64(onnx.Float32)}):
		case n.Op == "Mul" && len(n.Inputs) == 2 && g.Scalars[n.Inputs[1]] == 1: // LightGBM's stand-in for a ZipMap
		default:
			return n, name
		}
		name = n.Inputs[0]
	}
	return nil, name
}
