// Package corpus reads one view of several labeled datasets as one table, the
// way that training and evaluation both see it.
package corpus

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/label"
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

// The folders that `weir dataset split` writes.
var Train, Validation, Test = datasets.Sides[0], datasets.Sides[1], datasets.Sides[2]

// Side returns the named side of the split at path. It reports false if path is
// no split or lacks that side.
func Side(path, name string) (string, bool) {
	side := filepath.Join(path, name)
	if _, err := os.Stat(filepath.Join(side, datasets.ManifestName)); err != nil {
		return path, false
	}
	return side, true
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

// Columns returns a dataset's columns. Those whose file lost their description
// get the catalogue's; those that users added have no role.
func Columns(set *datasets.Dataset, view column.View) []column.Column {
	columns, known := set.Columns(view), slices.Concat(features.Catalogue(view), label.Columns(view))
	for i, col := range columns {
		if entry, ok := find(known, col.Name); ok && col.Role == "" {
			columns[i], columns[i].Type = entry, col.Type
		}
	}
	return columns
}

// Check refuses, by name, a dataset that cannot feed a model.
func (c *Corpus) Check(card *models.Card) error {
	for _, set := range c.Sets {
		if _, err := card.Bind(Columns(set, c.View)); err != nil {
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
