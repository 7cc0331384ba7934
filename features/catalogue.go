package features

import (
	"fmt"
	"slices"
	"strings"

	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
)

// Catalogue returns all columns of a view, or nil if there is no such view.
func Catalogue(view column.View) []column.Column {
	switch view {
	case column.Flows:
		return flow.Select(nil).Columns()
	case column.Windows:
		return window.Columns()
	}
	return nil
}

// Choose resolves a choice of sets and columns to each view's column names.
// Besides the catalogue's sets there are "default" and "all". A view always has
// its core set, and one that the choice does not touch has its defaults.
func Choose(views []column.View, choice []string) (map[column.View][]string, error) {
	chosen, known := map[column.View][]string{}, map[string]bool{}
	var sets []string
	for _, view := range views {
		catalogue := Catalogue(view)
		touched := slices.ContainsFunc(catalogue, func(c column.Column) bool { return slices.Contains(choice, c.Name) || slices.Contains(choice, c.Set) })
		for _, c := range catalogue {
			usual := view == column.Windows || slices.Contains(flow.DefaultSets, c.Set)
			wanted := func(word string) bool {
				return word == c.Name || word == c.Set || word == "all" || word == "default" && usual
			}
			if c.Set == "core" || usual && !touched || slices.ContainsFunc(choice, wanted) {
				chosen[view] = append(chosen[view], c.Name)
			}
			if !known[c.Set] {
				sets = append(sets, c.Set)
			}
			known[c.Name], known[c.Set] = true, true
		}
	}
	for _, word := range choice {
		if !known[word] && word != "all" && word != "default" {
			return nil, fmt.Errorf("%q is no column and none of the sets default, all, %s", word, strings.Join(sets, ", "))
		}
	}
	return chosen, nil
}
