package corpus

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"

	"weir/features/column"
	"weir/features/window"
	"weir/infer/score"
	"weir/label"
	"weir/models"
	"weir/train/boost"
)

// A Stage adds the rows of more networks, and fits a model to all rows so far.
// It keeps a sample of the rows, and most on which the last model was unsure or
// wrong: those are a few in a thousand, and they decide the false alarms.
type Stage struct {
	Networks int
	Sample   [Unclear]float64 // by class
	Rounds   int
}

// Stages are those of the default model. Their networks take the seeds from 1 up.
var Stages = []Stage{
	{Networks: 200, Sample: [...]float64{0.1, 0.6, 0.4}, Rounds: 80},
	{Networks: 700, Sample: [...]float64{0.02, 0.3, 0.15}, Rounds: 130},
	{Networks: 1300, Sample: [...]float64{0.005, 0.1, 0.04}, Rounds: 200},
	{Networks: 2800, Sample: [...]float64{0.003, 0.05, 0.025}, Rounds: 260},
	{Networks: 2800, Sample: [...]float64{0.002, 0.03, 0.015}, Rounds: 380},
}

const (
	threshold   = 0.91
	crowdRounds = 30
	// Scores of a benign row, and of an attack's best, that are nearly mistakes.
	alarming, doubtful = 0.3, 0.97
	// A row that is scored so far from its class is kept, and one that is nearer in proportion.
	unsure     = 0.1
	mostAlarms = 6 // rows of one target that are varied
)

// A table holds rows one after the other.
type table struct {
	values  []float32
	classes []Class
}

// inputs returns the catalogue's features, and where each is among all columns.
func inputs() (columns []column.Column, at []int) {
	for i, c := range window.Columns() {
		if c.Role == column.Feature {
			columns, at = append(columns, c), append(at, i)
		}
	}
	return columns, at
}

// Fit builds a model, and logs each stage. The result does not depend on workers.
func Fit(ctx context.Context, stages []Stage, workers int, log func(string)) (model *models.Model, err error) {
	var all table
	seed := uint64(1)
	for _, stage := range stages {
		tables := make([]table, stage.Networks)
		tasks, tasksCtx := errgroup.WithContext(ctx)
		tasks.SetLimit(workers)
		for i := range tables {
			tasks.Go(func() error { return tables[i].gather(tasksCtx, seed+uint64(i), stage.Sample, model) })
		}
		if err := tasks.Wait(); err != nil {
			return nil, err
		}
		seed += uint64(stage.Networks)
		for _, t := range tables {
			all.values, all.classes = append(all.values, t.values...), append(all.classes, t.classes...)
		}
		if model, err = all.fit(ctx, stage.Rounds, workers, seed-1); err != nil {
			return nil, err
		}
		log(fmt.Sprintf("%d networks, rows %v: %d trees, %d bytes", seed-1, model.Card.Training.Rows, len(model.Forest.Trees), len(model.Bytes)))
	}
	return model, nil
}

func (t *table) gather(ctx context.Context, seed uint64, sample [Unclear]float64, last *models.Model) error {
	all, err := examples(ctx, seed)
	if err != nil || len(all) == 0 {
		return err
	}
	random := rand.New(rand.NewPCG(seed, 0))
	seen, faint := len(all), slices.Concat(trickles(all, random), slowings(all, random), drownings(all, random))
	all = append(all, disguises(all, random)...)
	all = slices.Concat(all, blends(all, random), enlargements(all, random), faint)
	scores, err := attackScores(last, all)
	if err != nil {
		return err
	}
	best := map[netip.Prefix]float64{} // one row is enough to catch an attack
	for i, e := range all[:seen] {
		if e.class == DDoS {
			best[e.Target] = max(best[e.Target], float64(scores[i]))
		}
	}
	var kept []*example
	// The rarest mistakes are learnt in several sizes, which keeps the boundary at a distance.
	vary := func(e *example, times int, least, most float64) {
		for range times {
			kept = append(kept, e.times(between(random, least, most)))
		}
	}
	caught, alarms := map[netip.Prefix]bool{}, map[netip.Prefix]int{}
	for i, e := range all {
		p, keep := float64(scores[i]), sample[e.class]
		doubt := min((1-p)/unsure, 1)
		switch {
		case last == nil:
		case e.class != DDoS:
			keep = max(keep, p/unsure)
			if e.attack == 0 && p > alarming {
				if alarms[e.Target]++; alarms[e.Target] <= mostAlarms {
					vary(e, 6, 0.7, 1.6)
				}
			}
		case i >= len(all)-len(faint):
			keep = max(2*keep, doubt)
		case i >= seen: // many of these hide their attack too well
			keep = max(2*keep, 0.3*doubt)
		case caught[e.Target]:
			keep = max(3*keep, 0.5*doubt)
		default: // the rows up to the first alert matter most
			keep = max(0.5, doubt)
			if caught[e.Target] = p > doubtful; best[e.Target] < doubtful {
				vary(e, 2, 1, 3)
			}
		}
		if random.Float64() < keep {
			kept = append(kept, e)
		}
	}
	batch := values(kept)
	_, at := inputs()
	for row, e := range kept {
		for _, c := range at {
			t.values = append(t.values, batch.Vectors[c].Number(row))
		}
		t.classes = append(t.classes, e.class)
	}
	return nil
}

func values(all []*example) *column.Batch {
	rows := make([]*window.Row, len(all))
	for i, e := range all {
		rows[i] = &e.Row
	}
	return window.Values(rows)
}

// attackScores returns a model's probabilities of DDoS, or zeros without a model.
func attackScores(model *models.Model, all []*example) ([]float32, error) {
	scores := make([]float32, len(all))
	if model == nil {
		return scores, nil
	}
	scorer, err := score.New(model)
	if err != nil {
		return nil, err
	}
	probabilities, err := scorer.Score(values(all))
	for i := range len(probabilities) / int(Unclear) {
		scores[i] = probabilities[i*int(Unclear)+int(DDoS)]
	}
	return scores, err
}

// fit makes two forests and joins them: a large one for DDoS against the rest,
// and a small one for crowds among that rest. That takes a third of the trees
// of one forest for three classes.
func (t *table) fit(ctx context.Context, rounds, workers int, networks uint64) (*models.Model, error) {
	columns, _ := inputs()
	card := models.Card{
		View: column.Windows, Classes: []string{label.Benign, label.FlashCrowd, "ddos"}, Threshold: threshold,
		Training: &models.Training{
			Rows: map[string]int64{}, Rounds: rounds, Seed: 1, Importance: map[string]float32{},
			Notes: []string{fmt.Sprintf("Learnt from simulated traffic alone: seeds 1 to %d.", networks)},
		},
	}
	labels := make([]uint8, len(t.classes))
	for i, class := range t.classes {
		labels[i] = uint8(class)
		card.Training.Rows[card.Classes[class]]++
	}
	matrix, err := boost.NewMatrix(labels, len(columns), workers, func(c int, values []float32) error {
		for row := range values {
			values[row] = t.values[row*len(columns)+c]
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	joined := &models.Forest{Base: make([]float32, Unclear), Logits: true}
	gains, total := make([]float64, len(columns)), 0.0
	for _, class := range []Class{FlashCrowd, DDoS} {
		data := boost.Data{Matrix: matrix, Labels: make([]uint8, len(labels)), Weights: []float64{1, 1}}
		for row, c := range t.classes {
			if c == class {
				data.Labels[row] = 1
			}
			if c <= class {
				data.Rows = append(data.Rows, int32(row))
			}
		}
		params := boost.Params{Rounds: rounds, LearningRate: 0.16, Leaves: 48, Depth: 8, MinLeafRows: 20, L2: 2, ColumnShare: 0.4, Seed: 1, Workers: workers}
		if class == FlashCrowd {
			params.Rounds, params.LearningRate, params.Leaves, params.Depth, params.ColumnShare = crowdRounds, 0.25, 20, 6, 0.8
		}
		result, err := boost.Fit(ctx, data, params, nil)
		if err != nil {
			return nil, err
		}
		joined.Base[class] = result.Forest.Base[0]
		for _, tree := range result.Forest.Trees {
			tree.First = int(class)
			joined.Trees = append(joined.Trees, tree)
		}
		for c, gain := range result.Gains {
			gains[c], total = gains[c]+gain, total+gain
		}
	}
	// Only the columns that a tree reads are computed when the model runs.
	var used []int32
	for c, gain := range gains {
		if gain > 0 {
			used, card.Columns = append(used, int32(c)), append(card.Columns, columns[c])
			card.Training.Importance[columns[c].Name] = float32(gain / total)
		}
	}
	for _, tree := range joined.Trees {
		for i, n := range tree.Nodes {
			tree.Nodes[i].Column = int32(max(slices.Index(used, n.Column), 0))
		}
	}
	return models.New(card, joined)
}
