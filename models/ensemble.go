package models

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"weir/models/onnx"
)

// errUnusual says that a valid ensemble uses something that a Forest cannot
// hold, such as a test for equality. ONNX Runtime runs those.
var errUnusual = errors.New("unusual tree ensemble")

// maxValues bounds a forest's leaf values, which are dense where a file's may
// be sparse.
const maxValues = 1 << 27

// An ensemble is a TreeEnsembleClassifier's attributes: parallel lists with an
// entry for each node, and others with an entry for each value of a leaf.
type ensemble struct {
	trees, ids, columns, yes, no    []int64
	modes                           []string
	thresholds                      []float32
	leafTrees, leafIDs, leafClasses []int64
	leafValues                      []float32
}

// readForest returns the forest that a TreeEnsembleClassifier node describes.
func readForest(node *onnx.Node, columns, classes int) (*Forest, error) {
	a := node.Attributes
	for _, double := range []string{nodeThresholds, leafValues, baseValues} {
		if _, ok := a[double+"_as_tensor"]; ok {
			return nil, errUnusual
		}
	}
	e := ensemble{
		a[nodeTrees].Ints, a[nodeIDs].Ints, a[nodeColumns].Ints, a[nodeYes].Ints, a[nodeNo].Ints,
		a[nodeModes].Strings, a[nodeThresholds].Floats,
		a[leafTrees].Ints, a[leafIDs].Ints, a[leafClasses].Ints, a[leafValues].Floats,
	}
	if !e.consistent(columns, classes) || !finite(a[baseValues].Floats) {
		return nil, errors.New("its lists of nodes and leaves do not fit each other or the card")
	}
	scores := classes
	if classes == 2 && slices.Max(e.leafClasses) == 0 {
		scores = 1
	}
	f := &Forest{Base: make([]float32, scores)}
	// With two classes, runtimes differ on all but the usual spellings.
	base := a[baseValues].Floats
	if len(base) != 0 && (len(base) != scores || scores == 2) || scores == 2 && slices.Min(e.leafClasses) == 1 {
		return nil, errUnusual
	}
	copy(f.Base, base)
	link := noTransform
	if given := a[transform].Strings; len(given) > 0 {
		link = given[0]
	}
	f.Logits = link == sigmoid && scores == 1 || link == softmax && scores > 1
	if !f.Logits && (link != noTransform || slices.Min(e.leafValues) < 0) {
		return nil, errUnusual
	}
	return f, e.readTrees(f)
}

func (e *ensemble) consistent(columns, classes int) bool {
	equal := func(sizes ...int) bool { return sizes[0] > 0 && slices.Min(sizes) == slices.Max(sizes) }
	below := func(list []int64, limit int) bool { return slices.Min(list) >= 0 && slices.Max(list) < int64(limit) }
	return equal(len(e.trees), len(e.ids), len(e.columns), len(e.yes), len(e.no), len(e.modes), len(e.thresholds)) &&
		equal(len(e.leafTrees), len(e.leafIDs), len(e.leafClasses), len(e.leafValues)) &&
		below(e.columns, columns) && below(e.leafClasses, classes) && finite(e.leafValues)
}

func finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(v float32) bool { return v-v != 0 })
}

// A numbering finds a tree's nodes by their ids in the file. It holds each
// one's position plus 1, so that 0 is none.
type numbering []int32

func (n numbering) find(id int64) int {
	if id < 0 || id >= int64(len(n)) {
		return -1
	}
	return int(n[id]) - 1
}

func (e *ensemble) readTrees(f *Forest) error {
	byID := map[int64]int{}
	var numberings []numbering
	for start, end := 0, 0; start < len(e.trees); start = end {
		for end < len(e.trees) && e.trees[end] == e.trees[start] {
			end++
		}
		if _, again := byID[e.trees[start]]; again {
			return errUnusual
		}
		nodes, placed, err := e.readNodes(start, end)
		if err != nil {
			return fmt.Errorf("tree %d: %w", e.trees[start], err)
		}
		byID[e.trees[start]] = len(f.Trees)
		f.Trees, numberings = append(f.Trees, Tree{Nodes: nodes}), append(numberings, placed)
	}
	owners := make([]int, len(e.leafTrees))
	for i, id := range e.leafTrees {
		t, ok := byID[id]
		if !ok || numberings[t].find(e.leafIDs[i]) < 0 {
			return fmt.Errorf("tree %d has no node %d", id, e.leafIDs[i])
		}
		owners[i] = t
		f.Trees[t].cover(int(e.leafClasses[i]))
	}
	total := 0
	for t := range f.Trees {
		tree := &f.Trees[t]
		if total += len(tree.Nodes) * tree.Width; total > maxValues {
			return errUnusual
		}
		tree.Values = make([]float32, len(tree.Nodes)*tree.Width)
	}
	for i, t := range owners {
		tree := &f.Trees[t]
		tree.Values[numberings[t].find(e.leafIDs[i])*tree.Width+int(e.leafClasses[i])-tree.First] += e.leafValues[i]
	}
	return nil
}

// cover widens the tree so that it adds to the given score.
func (t *Tree) cover(score int) {
	if t.Width == 0 {
		t.First = score
	}
	end := max(t.First+t.Width, score+1)
	t.First = min(t.First, score)
	t.Width = end - t.First
}

// readNodes lays out one tree breadth first, from its entries, the root first.
func (e *ensemble) readNodes(start, end int) ([]Node, numbering, error) {
	size := end - start
	if ids := e.ids[start:end]; slices.Min(ids) < 0 || slices.Max(ids) > 8*int64(size) {
		return nil, nil, errUnusual
	}
	listed := make(numbering, slices.Max(e.ids[start:end])+1)
	for i := start; i < end; i++ {
		listed[e.ids[i]] = int32(i) + 1
	}
	nodes, placed := make([]Node, 0, size), make(numbering, len(listed))
	queue := append(make([]int64, 0, size), e.ids[start])
	for len(nodes) < len(queue) {
		id := queue[len(nodes)]
		i := listed.find(id)
		if i < 0 {
			return nil, nil, fmt.Errorf("node %d is missing", id)
		}
		if placed[id] != 0 {
			return nil, nil, fmt.Errorf("node %d is reached twice", id)
		}
		var n Node
		if e.modes[i] != modeLeaf {
			threshold, left, right, ok := e.test(i)
			if !ok {
				return nil, nil, errUnusual
			}
			n = Node{Column: int32(e.columns[i]), Threshold: threshold, Left: int32(len(queue))}
			queue = append(queue, left, right)
		}
		nodes = append(nodes, n)
		placed[id] = int32(len(nodes))
	}
	return nodes, placed, nil
}

// test restates a node's comparison as "at most". Where a missing value would
// go does not matter, since no column holds NaN.
func (e *ensemble) test(i int) (threshold float32, left, right int64, ok bool) {
	threshold, left, right = e.thresholds[i], e.yes[i], e.no[i]
	under := math.Nextafter32(threshold, float32(math.Inf(-1)))
	switch e.modes[i] {
	case modeAtMost:
	case "BRANCH_LT":
		threshold = under
	case "BRANCH_GT":
		left, right = right, left
	case "BRANCH_GTE":
		threshold, left, right = under, right, left
	default:
		return 0, 0, 0, false
	}
	return threshold, left, right, !math.IsNaN(float64(threshold))
}
