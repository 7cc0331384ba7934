// Package audit looks for the faults that have spoiled published datasets.
package audit

import (
	"context"
	"fmt"
	"sync/atomic"

	"weir/datasets"
	"weir/datasets/internal/origin"
	"weir/features/column"
	"weir/internal/report"
)

// A Report is the outcome of an audit.
type Report struct {
	Sources  []string  `json:"sources"`
	Classes  []Class   `json:"classes"`
	Checks   []*Check  `json:"checks"`
	Findings []Finding `json:"findings"` // empty if the data is clean

	sizes, timelines []report.Plot
}

// A Class counts the rows of one label in one view.
type Class struct {
	View     column.View `json:"view"`
	Label    string      `json:"label"`
	Rows     int         `json:"rows"`
	Distinct int         `json:"distinct"` // by their features
	Episodes int         `json:"episodes"`
}

// A Check is one search, in one view.
type Check struct {
	Name   string        `json:"name"`
	View   column.View   `json:"view"`
	Status report.Status `json:"status"`
	Reason string        `json:"reason,omitempty"` // why it could not be made

	findings []Finding
	plots    []report.Plot
	tables   []report.Table
}

// A Finding is one fault.
type Finding struct {
	Check   string      `json:"check"`
	View    column.View `json:"view"`
	Label   string      `json:"label"`
	Column  string      `json:"column,omitempty"`
	Rows    int         `json:"rows"`
	Message string      `json:"message"`
}

func (c *Check) found(class string, rows int, format string, args ...any) *Finding {
	c.Status = report.Found
	c.findings = append(c.findings, Finding{Check: c.Name, View: c.View, Label: class, Rows: rows, Message: fmt.Sprintf(format, args...)})
	return &c.findings[len(c.findings)-1]
}

func (c *Check) skip(reason string) { c.Status, c.Reason = report.Skipped, reason }

var checks = []struct {
	name, title, advice string
	run                 func(*table, *Check)
}{
	{"duplicates", "Duplicates", "Copies count twice in training and leak across a split. Look for a capture that was read twice, or replayed. " +
		"A flood's rows are alike by nature, which is no fault, but a model learns only from the distinct ones.", duplicates},
	{"overlap", "Train/test overlap", "A model that is tested on relatives of its training rows scores too well. " +
		"Split with weir dataset split, and never at random.", overlap},
	{"separating_columns", "Columns that separate a class alone", "A model will lean on such a column and learn little else. " +
		"If it shows the tool or the testbed more than the attack, leave it out with train --exclude, or add more varied traffic.", separatingColumns},
	{"conflicting_labels", "Conflicting labels", "No model can tell rows apart that have the same features. " +
		"Check the rules' times and addresses.", conflictingLabels},
	{"attack_like_benign", "Attack-like benign rows", "These are often an attack that the schedule misses, or one that began early or ended late. " +
		"Add a rule, or label them unknown.", attackLikeBenign},
	{"never_landed", "Attacks that never landed", "An attack on a closed port or a dead host teaches a model what failure looks like. " +
		"Mark its rule as attempted, or record it again.", neverLanded},
}

// Open opens what is to be audited: one dataset, the folder of a split, or
// training data followed by the data that is held out from it.
func Open(paths ...string) ([]*datasets.Dataset, error) {
	if len(paths) == 1 {
		if sides := datasets.SidesIn(paths[0]); len(sides) > 0 {
			paths = sides
		}
	}
	var sets []*datasets.Dataset
	for _, path := range paths {
		d, err := datasets.Open(path)
		if err != nil {
			return nil, err
		}
		sets = append(sets, d)
	}
	return sets, nil
}

// Run audits up to three datasets as one. If there are several, they are the
// sides of a split, training first. Each row is read twice, and counted in done.
func Run(ctx context.Context, sets []*datasets.Dataset, done *atomic.Int64) (*Report, error) {
	if len(sets) == 0 || len(sets) > len(datasets.Sides) {
		return nil, fmt.Errorf("an audit takes 1 to %d datasets, and got %d", len(datasets.Sides), len(sets))
	}
	r := &Report{Findings: []Finding{}}
	for _, d := range sets {
		r.Sources = append(r.Sources, d.Path)
	}
	progress := func(rows int) { done.Add(int64(rows)) }
	index := new(origin.Index)
	var tables []*table
	for _, view := range sets[0].Views() {
		t := &table{Index: index, view: view, sets: sets}
		if err := t.readOrigins(ctx, progress); err != nil {
			return nil, err
		}
		if len(t.Span) > 0 {
			tables = append(tables, t)
		}
	}
	if len(tables) == 0 {
		return nil, fmt.Errorf("%s has no rows to audit", sets[0].Path)
	}
	episodes, ofSpan := index.Episodes()
	for _, t := range tables {
		t.episodes, t.ofSpan = episodes, ofSpan
		if err := t.readValues(ctx, progress); err != nil {
			return nil, err
		}
		r.add(t)
	}
	return r, ctx.Err()
}

func (r *Report) add(t *table) {
	t.compareFeatures()
	for _, check := range checks {
		c := &Check{Name: check.name, View: t.view, Status: report.Passed}
		check.run(t, c)
		r.Checks, r.Findings = append(r.Checks, c), append(r.Findings, c.findings...)
	}
	for _, c := range t.classes {
		r.Classes = append(r.Classes, Class{t.view, c.label, c.rows, c.distinct, len(c.episodes)})
	}
	r.sizes = append(r.sizes, t.bars("rows", 0, func(c *class) float64 { return float64(c.rows) }))
	r.timelines = append(r.timelines, t.timeline())
}
