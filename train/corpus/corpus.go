// Package corpus reads one view of several labeled datasets as one table, the
// way that training and evaluation both see it.
package corpus

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"weir/datasets"
	"weir/features/column"
	"weir/models"
)

// A Corpus is a view of some datasets.
type Corpus struct {
	View column.View
	Sets []*datasets.Dataset
	// Settings are those that the rows were extracted with, or nil if no
	// dataset tells.
	Settings map[string]string
	// Classes are the labels that Scan has met so far, in that order.
	Classes []string

	classOf map[string]int
}

// Open opens datasets, and refuses those whose settings differ. They must have
// labels, unless they are also among peaceful: then their rows are benign.
func Open(paths []string, view column.View, peaceful ...string) (*Corpus, error) {
	if err := models.CheckView(view); err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, errors.New("no dataset is named")
	}
	c := &Corpus{View: view, classOf: map[string]int{}}
	for _, path := range paths {
		set, err := datasets.Open(path)
		if err == nil {
			err = set.Require(view)
		}
		if err != nil {
			return nil, err
		}
		if _, ok := find(set.Columns(view), labelColumn); !ok && !slices.Contains(peaceful, path) {
			return nil, fmt.Errorf("%s has no %q column; extract it with --labels", path, labelColumn)
		}
		if name, ok := Conflict(c.Settings, set.Settings(view)); ok {
			return nil, fmt.Errorf("%s was extracted with --%s %s, and the datasets before it with %s", path, name, set.Settings(view)[name], c.Settings[name])
		}
		if c.Settings == nil {
			c.Settings = set.Settings(view)
		}
		c.Sets = append(c.Sets, set)
	}
	return c, nil
}

// Conflict returns a setting to which a and b give different values.
func Conflict(a, b map[string]string) (name string, found bool) {
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if value, ok := b[name]; ok && value != a[name] {
			return name, true
		}
	}
	return "", false
}

// Rows returns the number of rows in all datasets.
func (c *Corpus) Rows() (rows int64) {
	for _, set := range c.Sets {
		rows += set.Rows(c.View)
	}
	return rows
}

// Check refuses, by name, a dataset that cannot feed a model.
func (c *Corpus) Check(card *models.Card) error {
	for _, set := range c.Sets {
		if _, err := card.Bind(set.Columns(c.View)); err != nil {
			return fmt.Errorf("%s: %w", set.Path, err)
		}
		if name, ok := Conflict(card.Settings, set.Settings(c.View)); ok {
			return fmt.Errorf("%s was extracted with --%s %s, and the model needs %s", set.Path, name, set.Settings(c.View)[name], card.Settings[name])
		}
	}
	return nil
}

func find(columns []column.Column, name string) (column.Column, bool) {
	at := slices.IndexFunc(columns, func(c column.Column) bool { return c.Name == name })
	if at < 0 {
		return column.Column{}, false
	}
	return columns[at], true
}
