package models

import (
	"math"
	"slices"

	"weir/models/onnx"
)

// A Forest is an ensemble of decision trees. A row's scores are Base plus the
// values of the leaves that it reaches. One score stands for the second of two
// classes; otherwise there is one for each class.
type Forest struct {
	Base  []float32
	Trees []Tree
	// Logits says that the scores still need a softmax, or a sigmoid if there
	// is one. Otherwise they are probabilities.
	Logits bool
}

// A Tree adds to Width scores, starting at First.
type Tree struct {
	Nodes        []Node // the root first, and children after their parent
	First, Width int
	Values       []float32 // Width for each node; only those of leaves count
}

// A Node sends a row to Left if its value in Column is at most Threshold, and
// otherwise to Left+1. In a leaf Left is 0.
type Node struct {
	Column    int32
	Threshold float32
	Left      int32
}

// Key maps a number to an integer of the same order, which is quicker to compare.
func Key(v float32) uint32 {
	bits := math.Float32bits(v + 0) // the sum turns -0 into 0
	return bits ^ (uint32(int32(bits)>>31) | 1<<31)
}

// The attributes of ONNX's TreeEnsembleClassifier, and some of their values.
const (
	classifierOp = "TreeEnsembleClassifier"

	nodeTrees, nodeIDs, nodeColumns = "nodes_treeids", "nodes_nodeids", "nodes_featureids"
	nodeModes, nodeThresholds       = "nodes_modes", "nodes_values"
	nodeYes, nodeNo                 = "nodes_truenodeids", "nodes_falsenodeids"
	leafTrees, leafIDs              = "class_treeids", "class_nodeids"
	leafClasses, leafValues         = "class_ids", "class_weights"
	textLabels, intLabels           = "classlabels_strings", "classlabels_int64s"
	baseValues, transform           = "base_values", "post_transform"

	modeLeaf, modeAtMost          = "LEAF", "BRANCH_LEQ"
	noTransform, sigmoid, softmax = "NONE", "LOGISTIC", "SOFTMAX"
)

// attributes spells the forest as a TreeEnsembleClassifier.
func (f *Forest) attributes(classes []string) map[string]onnx.Attribute {
	ints := map[string][]int64{}
	add := func(name string, v int) { ints[name] = append(ints[name], int64(v)) }
	var modes []string
	var thresholds, values []float32
	for t, tree := range f.Trees {
		for i, n := range tree.Nodes {
			mode, right := modeAtMost, int(n.Left)+1
			if n.Left == 0 {
				mode, right = modeLeaf, 0
				for k := range tree.Width {
					add(leafTrees, t)
					add(leafIDs, i)
					add(leafClasses, tree.First+k)
					values = append(values, tree.Values[i*tree.Width+k])
				}
			}
			add(nodeTrees, t)
			add(nodeIDs, i)
			add(nodeColumns, int(n.Column))
			add(nodeYes, int(n.Left))
			add(nodeNo, right)
			modes, thresholds = append(modes, mode), append(thresholds, n.Threshold)
		}
	}
	base, link := slices.Clone(f.Base), noTransform
	switch {
	case f.Logits && len(base) > 1:
		link = softmax
	case f.Logits:
		link = sigmoid
		// ONNX Runtime skips the sigmoid unless some leaf is negative.
		if len(values) > 0 && slices.Min(values) >= 0 {
			shift := values[0] + 1
			base[0] += shift
			for i := 0; i < len(values) && ints[leafTrees][i] == 0; i++ {
				values[i] -= shift
			}
		}
	}
	attributes := map[string]onnx.Attribute{
		nodeModes:      {Type: onnx.Strings, Strings: modes},
		nodeThresholds: {Type: onnx.Floats, Floats: thresholds},
		leafValues:     {Type: onnx.Floats, Floats: values},
		baseValues:     {Type: onnx.Floats, Floats: base},
		textLabels:     {Type: onnx.Strings, Strings: classes},
		transform:      {Type: onnx.String, Strings: []string{link}},
	}
	for name, list := range ints {
		attributes[name] = onnx.Attribute{Type: onnx.Ints, Ints: list}
	}
	return attributes
}
