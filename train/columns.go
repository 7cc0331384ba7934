package train

import (
	"fmt"
	"slices"
	"strings"

	"weir/features/column"
	"weir/train/corpus"
)

// chooseColumns returns the columns that the model reads, and notes on those
// that it leaves out although they are numbers.
func chooseColumns(c *corpus.Corpus, o *Options) (chosen []column.Column, notes []string, err error) {
	all, path := c.Sets[0].Columns(c.View), c.Sets[0].Path
	for _, name := range slices.Concat(o.Features, o.Exclude) {
		at := slices.IndexFunc(all, func(c column.Column) bool { return c.Name == name })
		switch {
		case at < 0:
			return nil, nil, fmt.Errorf("%s has no column %q in its %s", path, name, c.View)
		case !slices.Contains(o.Features, name):
		case !all[at].Numeric():
			return nil, nil, fmt.Errorf("column %q holds %s values, and a model needs numbers", name, all[at].Type)
		case all[at].Role == column.Label:
			return nil, nil, fmt.Errorf("column %q is part of the label, so a model must not read it", name)
		}
	}
	var foreign []column.Column
	for _, col := range all {
		switch {
		case !col.Numeric() || slices.Contains(o.Exclude, col.Name):
		case len(o.Features) > 0:
			if slices.Contains(o.Features, col.Name) {
				chosen = append(chosen, col)
			}
		case col.Role == column.Feature:
			chosen = append(chosen, col)
		case col.Role == "" && !strings.HasPrefix(col.Name, "__index_level_"): // pandas' row numbers
			foreign = append(foreign, col)
		}
	}
	switch {
	case len(chosen) == 0 && len(foreign) == 0:
		return nil, nil, fmt.Errorf("%s has no feature columns in its %s", path, c.View)
	case len(chosen) == 0:
		chosen = foreign
	case len(foreign) > 0:
		notes = append(notes, "left out columns that are not Weir's (--features names the ones to use): "+list(foreign))
	}
	if own := slices.DeleteFunc(slices.Clone(chosen), func(c column.Column) bool { return c.Role != "" }); len(own) > 0 {
		notes = append(notes, "detect cannot run this model, since Weir does not compute "+list(own))
	}
	return chosen, notes, nil
}

func list(columns []column.Column) string {
	const most = 5
	var names []string
	for _, c := range columns[:min(most, len(columns))] {
		names = append(names, c.Name)
	}
	if len(columns) > most {
		return fmt.Sprintf("%q and %d more", names, len(columns)-most)
	}
	return fmt.Sprintf("%q", names)
}
