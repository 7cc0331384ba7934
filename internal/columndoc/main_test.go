package main

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"weir/features"
	"weir/features/column"
)

func TestThePageIsCurrent(t *testing.T) {
	if saved, err := os.ReadFile(path); err != nil || strings.ReplaceAll(string(saved), "\r", "") != page() {
		t.Errorf("run go generate ./internal/columndoc (%v)", err)
	}
}

func TestEachColumnIsDefinedOnce(t *testing.T) {
	for _, view := range []column.View{column.Flows, column.Windows} {
		seen := map[string]bool{}
		for _, c := range features.Catalogue(view) {
			if seen[c.Name] || c.Doc == "" || c.Set == "" {
				t.Errorf("%s: %+v", view, c)
			}
			seen[c.Name] = true
		}
	}
}

// The last cell of each table row on that page names our columns, with * for any text.
func TestOtherMetersMapToColumnsThatExist(t *testing.T) {
	text, err := os.ReadFile("../../docs/other-meters.md")
	if err != nil {
		t.Fatal(err)
	}
	_, tables, _ := strings.Cut(string(text), "## NFStream")
	names := regexp.MustCompile("`([a-z_*0-9]+)`").FindAllStringSubmatch(regexp.MustCompile(`(?m)^(\|[^|]*\||[^|\n].*)`).ReplaceAllString(tables, ""), -1)
	for _, name := range names {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(name[1], "*", ".*") + "$")
		if !slices.ContainsFunc(features.Catalogue(column.Flows), func(c column.Column) bool { return pattern.MatchString(c.Name) }) {
			t.Errorf("no column is %s", name[1])
		}
	}
	if len(names) < 50 {
		t.Errorf("found only %d names", len(names))
	}
}
