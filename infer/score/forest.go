package score

import (
	"slices"

	"weir/features/column"
	"weir/models"
)

// A node is one word: its left child's index in the top 16 bits, the
// complement of its threshold's key in the next 32, and where its column's keys
// start in the low 16. Adding a row's key carries into the index exactly when
// the value is above the threshold, so a step is two loads, an add and a shift,
// with no branch. A leaf has itself as its child, and never carries.
const (
	keyShift   = 16
	childShift = 48
	reach      = 1 << 16 // of a 16-bit index; arrays this long need no bounds checks

	block = 64 // rows whose keys are held at once, to stay in the first cache
	lanes = 8  // rows that walk a tree together, to hide the loads' latency
)

type (
	nodeArray = [reach]uint64
	keyArray  = [reach + lanes]uint64
)

// A forest is the built-in evaluator.
type forest struct {
	model   *models.Forest
	classes int
	trees   []tree
	columns []int32   // the card's columns that some node tests
	keys    []uint64  // a block for each of those columns
	sums    []float64 // a block for each score
	row     []float64
}

type tree struct {
	nodes        *nodeArray
	values       []float32
	first, width int
	depth        int
}

// Builtin reports whether a model runs without ONNX Runtime.
func Builtin(model *models.Model) bool {
	if model.Forest == nil || len(model.Card.Columns) > reach/block {
		return false
	}
	for _, t := range model.Forest.Trees {
		if len(t.Nodes) > reach {
			return false
		}
	}
	return true
}

func newForest(model *models.Forest, classes int) *forest {
	scores, total := len(model.Base), 0
	for _, t := range model.Trees {
		total += len(t.Nodes)
	}
	f := &forest{
		model: model, classes: classes,
		keys: make([]uint64, len(keyArray{})+block), sums: make([]float64, scores*block), row: make([]float64, scores),
	}
	// The trees' arrays overlap; each uses only its start.
	words, depths := make([]uint64, total+reach), make([]int, total)
	var slots [reach / block]int // by column, counted from 1
	for _, t := range model.Trees {
		for i, n := range t.Nodes {
			if n.Left == 0 {
				words[i] = uint64(i) << childShift
				continue
			}
			if slots[n.Column] == 0 {
				f.columns = append(f.columns, n.Column)
				slots[n.Column] = len(f.columns)
			}
			words[i] = uint64(n.Left)<<childShift | uint64(^models.Key(n.Threshold))<<keyShift | uint64(slots[n.Column]-1)*block
			depths[n.Left], depths[n.Left+1] = depths[i]+1, depths[i]+1
		}
		// Parsed trees are laid out breadth first, so the last node is deepest.
		f.trees = append(f.trees, tree{(*nodeArray)(words), t.Values, t.First, t.Width, depths[len(t.Nodes)-1]})
		words, depths = words[len(t.Nodes):], depths[len(t.Nodes):]
	}
	return f
}

func (f *forest) close() error { return nil }

func (f *forest) run(inputs []*column.Vector, rows int, out []float32) error {
	for start := 0; start < rows; start += block {
		n := min(block, rows-start)
		f.load(inputs, start, n)
		clear(f.sums)
		// A few rows left over are quicker alone than with idle lanes.
		together := min(n, (n+lanes/2)/lanes*lanes)
		for i := 0; i < len(f.trees) && together > 0; i++ {
			f.addTree(&f.trees[i], together)
		}
		for r := together; r < n; r++ {
			f.addRow(r)
		}
		for r := range n {
			for k, base := range f.model.Base {
				f.row[k] = float64(base) + f.sums[k*block+r]
			}
			probabilities(out[(start+r)*f.classes:], f.row, f.model.Logits)
		}
	}
	return nil
}

func (f *forest) load(inputs []*column.Vector, start, n int) {
	for slot, c := range f.columns {
		keys, v := f.keys[slot*block:][:n], inputs[c]
		if len(v.Floats) > 0 {
			for r, x := range v.Floats[start:][:n] {
				keys[r] = uint64(models.Key(x)) << keyShift
			}
			continue
		}
		for r, x := range v.Ints[start:][:n] {
			keys[r] = uint64(models.Key(float32(x))) << keyShift
		}
	}
}

// addTree walks the block's first n rows down a tree, and adds their leaves.
func (f *forest) addTree(t *tree, n int) {
	var leaves [block]uint16
	for r := 0; r < n; r += lanes {
		walkLanes(t.nodes, (*keyArray)(f.keys[r:]), t.depth, (*[lanes]uint16)(leaves[r:]))
	}
	for k := range t.width {
		sums, values, width := f.sums[(t.first+k)*block:][:n], t.values[k:], t.width
		for r, leaf := range leaves[:n] {
			sums[r] += float64(values[int(leaf)*width])
		}
	}
}

// addRow walks one row down all trees, four at a time, and adds its leaves.
func (f *forest) addRow(r int) {
	keys, sums := (*keyArray)(f.keys[r:]), f.sums[r:]
	for trees := range slices.Chunk(f.trees, 4) {
		last := len(trees) - 1
		leaves := walkTrees(&trees[0], &trees[min(1, last)], &trees[min(2, last)], &trees[last], keys)
		for i := range trees {
			t := &trees[i]
			for k, v := range t.values[int(leaves[i])*t.width:][:t.width] {
				sums[(t.first+k)*block] += float64(v)
			}
		}
	}
}

func walkTrees(s, t, u, v *tree, keys *keyArray) [4]uint64 {
	var a, b, c, d uint64
	sn, tn, un, vn := s.nodes, t.nodes, u.nodes, v.nodes
	for range max(s.depth, t.depth, u.depth, v.depth) {
		a, b, c, d = step(sn, keys, a, 0), step(tn, keys, b, 0), step(un, keys, c, 0), step(vn, keys, d, 0)
	}
	return [4]uint64{a, b, c, d}
}

func step(nodes *nodeArray, keys *keyArray, at uint64, lane int) uint64 {
	n := nodes[uint16(at)]
	return (n + keys[int(uint16(n))+lane]) >> childShift
}

func walkLanes(nodes *nodeArray, keys *keyArray, depth int, leaves *[lanes]uint16) {
	var a, b, c, d, e, f, g, h uint64
	for ; depth > 0; depth-- {
		a, b, c, d = step(nodes, keys, a, 0), step(nodes, keys, b, 1), step(nodes, keys, c, 2), step(nodes, keys, d, 3)
		e, f, g, h = step(nodes, keys, e, 4), step(nodes, keys, f, 5), step(nodes, keys, g, 6), step(nodes, keys, h, 7)
	}
	*leaves = [lanes]uint16{uint16(a), uint16(b), uint16(c), uint16(d), uint16(e), uint16(f), uint16(g), uint16(h)}
}
