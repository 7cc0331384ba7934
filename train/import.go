package train

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"weir/datasets"
	"weir/features"
	"weir/features/column"
	"weir/models"
)

// Foreign describes a model that another library trained.
type Foreign struct {
	View      column.View
	Features  []string // its columns, in the order of its input
	Classes   []string // in the order of its output; if empty, the graph's own
	Threshold float32
	Output    models.Output
	// Dataset is the one that it was trained on. If it is not named, the model
	// is taken to follow this build's columns and default settings.
	Dataset string
}

// Import binds the ONNX file at path to Weir's columns by name. It refuses a
// name that is no column, and a column that the dataset defines in another way.
func Import(path string, f Foreign) (*models.Model, error) {
	if len(f.Features) == 0 {
		return nil, errors.New("name the model's columns, in the order of its input, with --features")
	}
	card := models.Card{View: f.View, Classes: f.Classes, Threshold: f.Threshold, Settings: features.DefaultSettings().Pinned(f.View)}
	if err := models.CheckView(f.View); err != nil {
		return nil, err
	}
	known := features.Catalogue(f.View)
	source, where := known, "Weir"
	if f.Dataset != "" {
		where, _ = datasets.Side(f.Dataset, datasets.Train)
		set, err := datasets.Open(where)
		if err == nil {
			err = set.Require(f.View)
		}
		if err != nil {
			return nil, err
		}
		source = set.Columns(f.View)
		if settings := set.Settings(f.View); settings != nil {
			card.Settings = settings
		}
	}
	for _, name := range f.Features {
		name = strings.TrimSpace(name)
		at := slices.IndexFunc(source, func(c column.Column) bool { return c.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("%s has no column %q in its %s; check the name and --view", where, name, f.View)
		}
		card.Columns = append(card.Columns, source[at])
	}
	if _, err := card.Bind(known); err != nil {
		return nil, err
	}
	return models.Import(path, card, f.Output)
}
