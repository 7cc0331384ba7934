// Package train fits boosted trees to labeled datasets, and makes a model of them.
package train

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/models"
	"weir/train/boost"
	"weir/train/corpus"
)

// Options are the choices of Run. Start from DefaultOptions.
type Options struct {
	View column.View
	boost.Params
	// Features names the columns to read, in place of all that have the role
	// Feature. Exclude names some to leave out.
	Features, Exclude []string
	Binary            bool               // learn only benign against models.AnyAttack
	Balance           bool               // give each class the same total weight
	ClassWeights      map[string]float64 // multiply the weights of these classes
	// Benign names more datasets, of peacetime, which need no labels.
	Benign []string
	// Validation names datasets that decide when to stop and set the threshold.
	// Without any, the share Holdout of the rows does.
	Validation []string
	Holdout    float64
	// MaxFPR, if not 0, is the share of held-out peaceful rows that may at most
	// reach the threshold.
	MaxFPR   float64
	Notes    []string  // for the card
	Progress *Progress // may be nil
}

// DefaultOptions returns the options that apply when none are given.
func DefaultOptions() Options {
	o := Options{View: column.Windows, Params: boost.DefaultParams(), Balance: true, Holdout: 0.2}
	o.Workers = runtime.GOMAXPROCS(0)
	return o
}

// Progress counts steps of work, for another goroutine to watch.
type Progress struct{ done, total atomic.Int64 }

// Poll returns the steps done, and the most that there will be.
func (p *Progress) Poll() (done, total int64) { return p.done.Load(), p.total.Load() }

func (p *Progress) step() { p.done.Add(1) }

const (
	enoughHeld = 10 // attacks, and other rows, to learn anything from holding them out
	// Up to so many rows, a held-out episode is much of what there is to learn,
	// and fitting again with it is quick.
	refitRows = 500_000
)

// Run trains a model on datasets. Of a folder that `weir dataset split` wrote
// it takes the training side, and the validation side if there is one.
func Run(ctx context.Context, paths []string, o Options) (*models.Model, *Summary, error) {
	if err := o.check(); err != nil {
		return nil, nil, err
	}
	paths, validation := slices.Clone(paths), slices.Clone(o.Validation)
	for i, path := range paths {
		paths[i], _ = datasets.Side(path, datasets.Train)
		if side, ok := datasets.Side(path, datasets.Validation); ok {
			validation = append(validation, side)
		}
	}
	paths = append(paths, o.Benign...)
	c, err := corpus.Open(slices.Concat(paths, validation), o.View, o.Benign...)
	if err != nil {
		return nil, nil, err
	}
	j := &job{Options: o, summary: &Summary{View: o.View, Notes: slices.Clone(o.Notes)}}
	if j.Progress == nil {
		j.Progress = &Progress{}
	}
	if err := j.read(ctx, c, len(paths)); err != nil {
		return nil, nil, err
	}
	result, err := j.fit(ctx, len(validation) > 0)
	if err != nil {
		return nil, nil, err
	}
	return j.finish(result)
}

func (o *Options) check() error {
	if !(o.Holdout >= 0 && o.Holdout <= 0.5) {
		return fmt.Errorf("--holdout is %v, and must be between 0 and 0.5", o.Holdout)
	}
	if !(o.MaxFPR >= 0 && o.MaxFPR < 1) {
		return fmt.Errorf("--max-fpr is %v, and must be at least 0 and below 1", o.MaxFPR)
	}
	return o.Check()
}

// A job is one run.
type job struct {
	Options
	card    models.Card
	table   *table
	data    boost.Data
	summary *Summary
}

func (j *job) note(format string, args ...any) {
	j.summary.Notes = append(j.summary.Notes, fmt.Sprintf(format, args...))
}

func (j *job) read(ctx context.Context, c *corpus.Corpus, firstValidation int) error {
	columns, notes, err := chooseColumns(c, &j.Options)
	if err != nil {
		return err
	}
	j.summary.Notes = append(j.summary.Notes, notes...)
	j.card = models.Card{View: j.View, Columns: columns, Settings: c.Settings, Threshold: evenOdds}
	if c.Settings == nil {
		if j.card.Settings = features.DefaultSettings().Pinned(j.View); len(j.card.Settings) > 0 {
			j.note("the files do not say which settings they were extracted with, so the card has the defaults")
		}
	}
	if err := c.Check(&j.card); err != nil {
		return err
	}
	j.Progress.total.Store(int64(len(columns) + j.Rounds))
	if j.table, err = readTable(ctx, c, firstValidation, j.Binary); err != nil {
		return err
	}
	j.card.Classes, j.data.Labels = j.table.classes, j.table.labels
	if j.data.Weights, err = j.table.weights(&j.Options); err != nil {
		return err
	}
	j.data.Matrix, err = j.table.matrix(ctx, j.card.Names(), j.Workers, j.Progress.step)
	return err
}

func (j *job) fit(ctx context.Context, validated bool) (*boost.Result, error) {
	t, params := j.table, j.Params
	// A small class must be able to fill a leaf.
	params.MinLeafRows = max(1, min(params.MinLeafRows, int(slices.Min(t.counts))/2))
	var byTime []string
	if !validated && j.Holdout > 0 {
		byTime = t.grid.holdOut(t.corpus.Classes, j.Holdout, j.Seed)
	}
	j.data.Rows, j.data.Held = t.sides()
	if !t.mixed(j.data.Held, enoughHeld) || !t.mixed(j.data.Rows, 1) {
		if j.MaxFPR > 0 {
			return nil, fmt.Errorf("--max-fpr needs at least %d held-out attacks and as many other rows; add data or drop it", enoughHeld)
		}
		if validated || j.Holdout > 0 {
			j.note("too few rows can be held out to test the model or tune its threshold; evaluate it on other traffic")
		}
		j.data.Rows, j.data.Held = t.own(), nil
		return boost.Fit(ctx, j.data, params, j.Progress.step)
	}
	if len(byTime) > 0 {
		j.note("classes with one episode were split by time, which flatters the held-out figures: %q", byTime)
	}
	result, err := boost.Fit(ctx, j.data, params, j.Progress.step)
	if err != nil {
		return nil, err
	}
	j.judge(result.Held)
	// A promised false-positive rate holds only for the forest that was measured.
	if validated || j.MaxFPR > 0 || len(t.labels) > refitRows {
		return result, nil
	}
	j.summary.Held.Refitted = true
	j.data.Rows, j.data.Held, params.Rounds = t.own(), nil, result.Rounds
	return boost.Fit(ctx, j.data, params, j.Progress.step)
}

// judge sets the threshold from the held-out rows' probabilities.
func (j *job) judge(probabilities []float32) {
	var attacks, others []float32
	classes := j.card.Classes
	for i, row := range j.data.Held {
		score := j.card.Verdict(probabilities[i*len(classes):][:len(classes)]).Score
		if models.IsAttack(classes[j.data.Labels[row]]) {
			attacks = append(attacks, score)
		} else {
			others = append(others, score)
		}
	}
	j.card.Threshold = threshold(attacks, others, j.MaxFPR)
	reaching := func(sorted []float32) float64 {
		below, _ := slices.BinarySearch(sorted, j.card.Threshold)
		return float64(len(sorted)-below) / float64(len(sorted))
	}
	j.summary.Held = &Held{Rows: len(j.data.Held), Recall: reaching(attacks), FPR: reaching(others)}
}

func (j *job) finish(result *boost.Result) (*models.Model, *Summary, error) {
	s := j.summary
	training := &models.Training{Rows: map[string]int64{}, Rounds: result.Rounds, Seed: j.Seed, Importance: map[string]float32{}, Notes: s.Notes}
	for class, n := range j.table.counts {
		training.Rows[j.card.Classes[class]] = n
	}
	var total float64
	for _, gain := range result.Gains {
		total += gain
	}
	if total == 0 {
		return nil, nil, fmt.Errorf("no column tells the classes apart (%s); check the labels, or lower --min-leaf-rows", corpus.Tell(training.Rows))
	}
	for c, gain := range result.Gains {
		if gain > 0 {
			training.Importance[j.card.Columns[c].Name] = float32(gain / total)
		}
	}
	j.card.Training = training
	s.Rows, s.LeftOut, s.Columns = training.Rows, j.table.census.LeftOut(), len(j.card.Columns)
	s.Rounds, s.Trees, s.Threshold = result.Rounds, len(result.Forest.Trees), j.card.Threshold
	model, err := models.New(j.card, result.Forest)
	return model, s, err
}
