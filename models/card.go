package models

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"weir/features/column"
	"weir/label"
)

const (
	// CardVersion is the newest card format that this build reads.
	CardVersion = 1
	// MaxClasses is the most classes that a model may tell apart.
	MaxClasses = 250

	cardKey = "weir.card"
)

// A Card says what a model reads and what its answer means. It is stored as
// JSON in the ONNX file's metadata.
type Card struct {
	Version int             `json:"version"`
	View    column.View     `json:"view"`
	Columns []column.Column `json:"columns"` // in the order of the graph's input
	// Settings are those that the columns' meaning depends on, as
	// features.Settings.Pinned gives them.
	Settings map[string]string `json:"settings,omitempty"`
	Classes  []string          `json:"classes"` // in the order of the graph's output
	// Threshold is the summed probability of the attack classes from which a
	// row is an attack.
	Threshold float32 `json:"threshold"`
	Output    string  `json:"output"`           // the graph's output that holds the scores
	Logits    bool    `json:"logits,omitempty"` // the scores still need a softmax, or a sigmoid if there is one
	// Training is there if Weir trained the model.
	Training *Training `json:"training,omitempty"`
}

// Training records how a model was made.
type Training struct {
	Rows   map[string]int64 `json:"rows"` // by class
	Rounds int              `json:"rounds"`
	Seed   uint64           `json:"seed"`
	// Importance is each column's share of the gain of all splits.
	Importance map[string]float32 `json:"importance,omitempty"`
	Notes      []string           `json:"notes,omitempty"`
}

// Names returns the names of the model's columns.
func (c *Card) Names() []string {
	names := make([]string, len(c.Columns))
	for i, col := range c.Columns {
		names[i] = col.Name
	}
	return names
}

// Bind returns where each of the model's columns is among the given ones. It
// refuses, by name, a column that is missing or defined in another way.
func (c *Card) Bind(columns []column.Column) ([]int, error) {
	positions := make([]int, len(c.Columns))
	for i, want := range c.Columns {
		at := slices.IndexFunc(columns, func(have column.Column) bool { return have.Name == want.Name })
		if at < 0 {
			return nil, fmt.Errorf("the model needs column %q, which these %s lack", want.Name, c.View)
		}
		if err := sameDefinition(want, columns[at]); err != nil {
			return nil, fmt.Errorf("%w; train or import the model again", err)
		}
		positions[i] = at
	}
	return positions, nil
}

// sameDefinition returns an error that says how a column differs from the one
// that a model learns or has learnt from. How numbers are stored does not count.
func sameDefinition(want, have column.Column) error {
	switch {
	case !have.Numeric():
		return fmt.Errorf("column %q holds %s values, and the model needs numbers", have.Name, have.Type)
	case have.Unit != want.Unit:
		return fmt.Errorf("column %q has the unit %q here, and %q in the model", have.Name, have.Unit, want.Unit)
	case have.Revision != want.Revision:
		return fmt.Errorf("column %q has revision %d of its definition here, and %d in the model", have.Name, have.Revision, want.Revision)
	}
	return nil
}

// CheckView refuses a view that does not exist.
func CheckView(view column.View) error {
	if view != column.Flows && view != column.Windows {
		return fmt.Errorf("the view is %q, and must be %s or %s", view, column.Flows, column.Windows)
	}
	return nil
}

func (c *Card) check() error {
	if err := CheckView(c.View); err != nil {
		return err
	}
	switch {
	case len(c.Columns) == 0:
		return errors.New("the model names no columns")
	case len(c.Classes) < 2 || len(c.Classes) > MaxClasses:
		return fmt.Errorf("the model names %d classes, and must have between 2 and %d", len(c.Classes), MaxClasses)
	case !(c.Threshold > 0 && c.Threshold <= 1):
		return fmt.Errorf("the threshold is %v, and must be above 0 and at most 1", c.Threshold)
	case !slices.ContainsFunc(c.Classes, IsAttack):
		return fmt.Errorf("none of the classes %q is an attack", c.Classes)
	case !slices.ContainsFunc(c.Classes, func(class string) bool { return !IsAttack(class) }):
		return fmt.Errorf("none of the classes %q is %q, so every row would be an attack; `weir model import --classes` renames them", c.Classes, label.Benign)
	}
	for _, names := range [][]string{c.Names(), c.Classes} {
		seen := map[string]bool{}
		for _, name := range names {
			if seen[name] {
				return fmt.Errorf("the model names %q twice", name)
			}
			seen[name] = true
		}
	}
	return nil
}

func (c *Card) encode() (string, error) {
	if err := c.check(); err != nil {
		return "", err
	}
	c.Version = CardVersion
	text, err := json.Marshal(c)
	return string(text), err
}

func decodeCard(text string) (Card, error) {
	var c Card
	// A newer card may not decode, but the version is filled in all the same.
	err := json.Unmarshal([]byte(text), &c)
	switch {
	case c.Version > CardVersion:
		return c, fmt.Errorf("the model's card has version %d, and this Weir reads up to %d; upgrade Weir", c.Version, CardVersion)
	case err != nil:
		return c, fmt.Errorf("the model's card is damaged: %w", err)
	}
	return c, c.check()
}
