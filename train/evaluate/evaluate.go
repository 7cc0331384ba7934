// Package evaluate measures a model against labeled datasets.
package evaluate

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"weir/datasets"
	"weir/features/column"
	"weir/infer/score"
	"weir/models"
	"weir/train/corpus"
)

// Options are the choices of Run.
type Options struct {
	Library     string    // ONNX Runtime's, for a model that needs it
	Importances bool      // measure how much the model leans on each column
	Scores      io.Writer // if not nil, gets a CSV line for every row, in order
	Progress    func(rows, total int64)
}

// A Report is a model's results.
type Report struct {
	Datasets  []string         `json:"datasets"`
	View      column.View      `json:"view"`
	Threshold float32          `json:"threshold"`
	Rows      int64            `json:"rows"`
	LeftOut   map[string]int64 `json:"left_out"` // by reason
	Attack    Metrics          `json:"attack"`   // any attack against the rest
	Classes   []Metrics        `json:"classes"`  // the model's
	// Labels are the datasets' own, which the model need not know.
	Labels []Label `json:"labels"`
	// Incidents is there for windows that have their time and target.
	Incidents   *Incidents         `json:"incidents,omitempty"`
	Importances map[string]float64 `json:"importances,omitempty"`

	card *models.Card
}

// A Label says what the model made of the rows that carry it.
type Label struct {
	Name     string           `json:"name"`
	Rows     int64            `json:"rows"`
	Flagged  int64            `json:"flagged"`  // as an attack of any class
	Verdicts map[string]int64 `json:"verdicts"` // rows by the model's class

	class int // the model's class that is right for it, or -1
}

// Run scores datasets. Of a folder that `weir dataset split` wrote it takes the
// test side.
func Run(ctx context.Context, model *models.Model, paths []string, o Options) (*Report, error) {
	card := &model.Card
	paths = slices.Clone(paths)
	for i, path := range paths {
		paths[i], _ = datasets.Side(path, datasets.Test)
	}
	c, err := corpus.Open(paths, card.View)
	if err != nil {
		return nil, err
	}
	if err := c.Check(card); err != nil {
		return nil, err
	}
	scorer, err := score.New(model, score.Library(o.Library))
	if err != nil {
		return nil, err
	}
	defer scorer.Close()
	t := &tally{report: Report{Datasets: paths, View: card.View, Threshold: card.Threshold, card: card}}
	if err := t.prepare(ctx, c); err != nil {
		return nil, err
	}
	if err := t.scan(ctx, c, scorer, o); err != nil {
		return nil, err
	}
	if o.Importances {
		if t.report.Importances, err = t.sample.importances(ctx, scorer, card); err != nil {
			return nil, err
		}
	}
	return t.finish(), nil
}

// A tally is a report in the making.
type tally struct {
	report  Report
	census  corpus.Census
	attack  curve
	classes []curve
	marks   *marks // nil if there can be no incidents
	sample  sample
}

// prepare reads the labels, to learn which rows count.
func (t *tally) prepare(ctx context.Context, c *corpus.Corpus) error {
	r, placed := &t.report, c.View == column.Windows
	err := c.Scan(ctx, nil, func(p corpus.Part) error {
		for _, row := range p.Rows {
			t.census.Add(row.Class, row.Standing)
		}
		placed = placed && p.Placed
		return nil
	})
	if err != nil {
		return err
	}
	for class, name := range c.Classes {
		rows := t.census.Used(class)
		r.Labels = append(r.Labels, Label{Name: name, Rows: rows, Verdicts: map[string]int64{}, class: match(r.card.Classes, name)})
		r.Rows += rows
	}
	if r.LeftOut = t.census.LeftOut(); r.Rows == 0 {
		return fmt.Errorf("there are no labeled %s to evaluate in %s", c.View, strings.Join(r.Datasets, ", "))
	}
	if placed {
		t.marks = &marks{attacks: map[victim][]mark{}, alarms: map[victim][]mark{}}
	}
	t.classes, t.sample.random = make([]curve, len(r.card.Classes)), rand.New(rand.NewPCG(0, 0))
	return nil
}

// match returns the class that is the right answer for a label: its namesake,
// or else the model's only attack class or only peaceful one.
func match(classes []string, name string) int {
	if at := slices.Index(classes, name); at >= 0 {
		return at
	}
	alike := func(class string) bool { return models.IsAttack(class) == models.IsAttack(name) }
	if at := slices.IndexFunc(classes, alike); !slices.ContainsFunc(classes[at+1:], alike) {
		return at
	}
	return -1
}

func (t *tally) scan(ctx context.Context, c *corpus.Corpus, scorer *score.Scorer, o Options) (err error) {
	card := t.report.card
	names := card.Names()
	var file *scoreFile
	if o.Scores != nil {
		kept := identifiers(c)
		for _, col := range kept {
			if !slices.Contains(names, col.Name) {
				names = append(names, col.Name)
			}
		}
		if file, err = newScoreFile(o.Scores, card, kept); err != nil {
			return err
		}
	}
	var done int64
	return c.Scan(ctx, names, func(p corpus.Part) error {
		probabilities, err := scorer.Score(p.Batch)
		if err != nil {
			return err
		}
		for i, row := range p.Rows {
			if row.Class >= len(t.report.Labels) {
				return fmt.Errorf("%s changed while it was read", c.Sets[p.Set].Path)
			} else if row.Standing != corpus.Unknown {
				t.add(p, i, probabilities[i*len(card.Classes):][:len(card.Classes)])
			}
		}
		if done += int64(len(p.Rows)); o.Progress != nil {
			o.Progress(done, c.Rows())
		}
		if file == nil {
			return nil
		}
		return file.add(p.Batch, probabilities)
	})
}

func (t *tally) add(p corpus.Part, i int, probabilities []float32) {
	row, card := &p.Rows[i], t.report.card
	label, verdict := &t.report.Labels[row.Class], card.Verdict(probabilities)
	attack := models.IsAttack(label.Name)
	// Faint windows count here, or an attack would seem to start when it shows.
	if t.marks != nil && (attack || verdict.Attack) {
		into, class := t.marks.attacks, label.Name
		if !attack {
			into, class = t.marks.alarms, card.Classes[verdict.Class]
		}
		v := victim{p.Set, string(row.Target)}
		into[v] = append(into[v], mark{row.Time, class, verdict.Score, row.AttackPackets, verdict.Attack})
	}
	if !t.census.Counts(row.Class, row.Standing) {
		return
	}
	label.Verdicts[card.Classes[verdict.Class]]++
	label.Flagged += int64(index(verdict.Attack))
	t.attack.add(verdict.Score, attack, verdict.Attack)
	for k, probability := range probabilities {
		t.classes[k].add(probability, k == label.class, k == verdict.Class)
	}
	t.sample.offer(p.Batch, i, len(card.Columns), attack)
}

func (t *tally) finish() *Report {
	r := &t.report
	r.Attack = t.attack.metrics("any attack")
	for k, name := range r.card.Classes {
		r.Classes = append(r.Classes, t.classes[k].metrics(name))
	}
	r.Labels = slices.DeleteFunc(r.Labels, func(l Label) bool { return l.Rows == 0 })
	slices.SortFunc(r.Labels, func(a, b Label) int { return models.CompareClasses(a.Name, b.Name) })
	if t.marks != nil {
		r.Incidents = t.marks.incidents()
	}
	return r
}
