// Package boost fits gradient-boosted trees to binned rows, by log loss. The
// result depends on the rows, the parameters and the seed, and not on the
// number of workers.
package boost

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"weir/models"
)

// Params shape the trees. Errors name them as `weir train` does.
type Params struct {
	Rounds       int // each adds one tree, or one for each class if there are more than two
	LearningRate float64
	Leaves       int
	Depth        int
	MinLeafRows  int
	L2           float64 // penalty on leaf values
	ColumnShare  float64 // of the columns, drawn anew for each tree
	// Patience is how many rounds may pass with no better held-out loss before
	// training goes back to the best one. With 0 it never stops early.
	Patience int
	Seed     uint64
	Workers  int
}

// DefaultParams returns the parameters that apply when none are given.
func DefaultParams() Params {
	return Params{Rounds: 200, LearningRate: 0.1, Leaves: 31, Depth: 8, MinLeafRows: 20, L2: 1, ColumnShare: 0.8, Patience: 20, Seed: 1, Workers: 1}
}

// Check returns an error that names a parameter which is out of range.
func (p Params) Check() error {
	for _, limit := range []struct {
		name             string
		value, low, high float64
	}{
		{"rounds", float64(p.Rounds), 1, 100_000}, {"learning-rate", p.LearningRate, 0.001, 1},
		{"leaves", float64(p.Leaves), 2, 4096}, {"depth", float64(p.Depth), 1, 64},
		{"min-leaf-rows", float64(p.MinLeafRows), 1, 100_000}, {"l2", p.L2, 0, 100_000},
		{"column-share", p.ColumnShare, 0.01, 1}, {"patience", float64(p.Patience), 0, 100_000},
	} {
		if !(limit.value >= limit.low && limit.value <= limit.high) {
			return fmt.Errorf("--%s is %v, and must be between %v and %v", limit.name, limit.value, limit.low, limit.high)
		}
	}
	return nil
}

// Data is what a forest is fitted to.
type Data struct {
	Matrix  *Matrix
	Labels  []uint8   // each row's class
	Weights []float64 // each class's weight, of two or more
	// Rows are fitted, and Held only watched. Both are in rising order.
	Rows, Held []int32
}

// A Result is a fitted forest.
type Result struct {
	Forest *models.Forest
	Rounds int
	Gains  []float64 // by column, over all its splits
	// Held has the probabilities of the held-out rows' classes, row after row.
	Held []float32
}

type booster struct {
	grower
	data        Data
	margin      *margin
	items, held []item
}

// Fit grows a forest. It calls done, if not nil, after each round.
func Fit(ctx context.Context, data Data, params Params, done func()) (*Result, error) {
	if err := params.Check(); err != nil {
		return nil, err
	}
	forest := &models.Forest{Base: data.prior(), Logits: true}
	b := newBooster(data, params, forest.Base)
	result := &Result{Forest: forest}
	gains := make([]float64, len(data.Matrix.cuts))
	// Before this many rounds even a plain case has a timid probability.
	earliest := min(params.Rounds, int(math.Ceil(5/params.LearningRate)))
	watching, lowest := len(data.Held) > 0 && params.Patience > 0, math.Inf(1)
	for round := 1; round <= params.Rounds; round++ {
		for k := range forest.Base {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			forest.Trees = append(forest.Trees, b.addTree(k, gains))
		}
		b.margin.normalize(b.team)
		if done != nil {
			done()
		}
		keep := round == params.Rounds
		if watching && round >= earliest {
			const progress = 2e-4 // less is not worth the trees
			loss := b.heldLoss()
			if keep = loss < lowest-progress; keep {
				lowest = loss
			} else if round-result.Rounds >= params.Patience {
				break
			}
		}
		if keep {
			result.Rounds, result.Gains, result.Held = round, slices.Clone(gains), b.heldProbabilities(result.Held[:0])
		}
	}
	// A class that is learnt gets trees of one leaf, which only shift its score.
	forest.Trees = slices.DeleteFunc(forest.Trees[:result.Rounds*len(forest.Base)], func(t models.Tree) bool {
		if len(t.Nodes) == 1 {
			forest.Base[t.First] += t.Values[0]
		}
		return len(t.Nodes) == 1
	})
	return result, nil
}

// prior returns the scores that fit best with no tree.
func (d Data) prior() []float32 {
	counts := make([]int, len(d.Weights))
	for _, row := range d.Rows {
		counts[d.Labels[row]]++
	}
	base := make([]float32, len(counts))
	for k, n := range counts {
		base[k] = float32(math.Log(max(float64(n), 0.5) * d.Weights[k] / float64(len(d.Rows))))
	}
	if len(base) == 2 {
		return []float32{base[1] - base[0]}
	}
	return base
}

func newBooster(data Data, params Params, base []float32) *booster {
	columns, heaviest := len(data.Matrix.cuts), slices.Max(data.Weights)
	b := &booster{
		grower: grower{
			m: data.Matrix, params: params, team: team(max(1, params.Workers)), random: rand.New(rand.NewPCG(params.Seed, 0)),
			splits:  [2][]split{make([]split, columns), make([]split, columns)},
			scratch: make([]item, max(len(data.Rows), len(data.Held))),
		},
		data: data, margin: newMargin(data.Matrix.rows, base),
		items: make([]item, len(data.Rows)), held: make([]item, len(data.Held)),
	}
	b.gradientScale, b.hessianScale = gradientUnits/heaviest, hessianUnits/(heaviest*b.curvature()/4)
	b.margin.normalize(b.team)
	return b
}

// addTree grows a tree for one score, and adds it to the margin and to gains.
func (b *booster) addTree(score int, gains []float64) models.Tree {
	class, scores := score, b.margin.scores[score]
	if len(b.margin.scores) == 1 {
		class = 1
	}
	for i, row := range b.data.Held {
		b.held[i] = newItem(row, 0, 0)
	}
	tree, nodeGains, leaves := b.grow(b.items, b.held, b.gradients(class, b.random.Uint64()))
	tree.First = score
	for i, n := range tree.Nodes {
		gains[n.Column] += nodeGains[i]
	}
	// By ranges of rows and not by leaf, or threads would share cache lines.
	b.team.ranges(len(scores), func(_, start, end int) {
		for _, l := range leaves {
			for _, items := range [][]item{l.items, l.held} {
				value := tree.Values[l.node]
				for _, it := range within(items, start, end) {
					scores[it.row()] += value
				}
			}
		}
	})
	return tree
}

// within returns the items of the rows from start up to end.
func within(items []item, start, end int) []item {
	from, _ := slices.BinarySearch(items, newItem(int32(start), 0, 0))
	to, _ := slices.BinarySearch(items, newItem(int32(end), 0, 0))
	return items[from:to]
}

func (b *booster) heldProbabilities(out []float32) []float32 {
	for _, row := range b.data.Held {
		for class := range b.data.Weights {
			out = append(out, float32(b.margin.probability(row, class)))
		}
	}
	return out
}
