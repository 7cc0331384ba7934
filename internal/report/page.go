// Package report writes one self-contained HTML page of text, tables and plots.
// The page has no script and loads nothing. All text is escaped.
package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"io"
	"regexp"
	"sync"

	"weir/internal/version"
)

// A Page is a whole report.
type Page struct {
	Title, Subtitle string
	Facts           []Fact // the headline figures
	Sections        []Section
}

// A Fact is a figure with its name.
type Fact struct{ Name, Value string }

// A Section shows its paragraphs and items, then its plots two to a row, then its tables.
type Section struct {
	Title  string
	Status Status // if set, the section is also listed at the top with its first paragraph
	Text   []string
	Items  []string // a list
	Plots  []Plot
	Tables []Table
}

// A Status is a section's verdict.
type Status string

// The verdicts.
const (
	Passed  Status = "passed"
	Found   Status = "found"
	Skipped Status = "not checked"
)

// A Table is rows of text. Columns of numbers are aligned to the right.
type Table struct {
	Caption  string
	Headings []string
	Rows     [][]string
}

// Numeric reports whether no cell of a column begins with a word.
// The template calls it.
func (t Table) Numeric(column int) bool {
	for _, row := range t.Rows {
		if column < len(row) && wordy().MatchString(row[column]) {
			return false
		}
	}
	return column > 0
}

var wordy = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[^\d]*\pL`) })

//go:embed page.html
var pageTemplate string

// Write renders the page.
func (p *Page) Write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"draw":    Plot.draw,
		"version": func() string { return version.Number },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	var page bytes.Buffer
	if err := t.Execute(&page, p); err != nil {
		return err
	}
	_, err = page.WriteTo(w)
	return err
}
