package schedule

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"weir/capture/match"
	"weir/label/internal/class"
)

// maxTitle is the most lines that may stand above the header.
const maxTitle = 50

func newReader(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord = separator, -1
	r.TrimLeadingSpace = separator != '\t'
	return r
}

// findHeader returns the index and separator of the line that names the most
// fields, the label among them, or -1.
func findHeader(lines []string) (at int, separator rune) {
	at = -1
	most := 0
	for i, line := range lines[:min(len(lines), maxTitle)] {
		for _, candidate := range ",;\t| " {
			names, _ := newReader(strings.TrimLeft(line, "#"), candidate).Read()
			var seen [fields]bool
			count := 0
			for _, name := range names {
				if f, _ := fieldOf(name); f != fieldNote && !seen[f] {
					seen[f] = true
					count++
				}
			}
			// A comment or a sentence is a header only if it is nothing else.
			plain := candidate != ' ' && !strings.HasPrefix(line, "#")
			if seen[fieldLabel] && count > most && (plain || count == len(names)) {
				at, separator, most = i, candidate, count
			}
		}
		if most >= 3 { // more than a title would name
			break
		}
	}
	return at, separator
}

func readCSV(file string, lines []string) ([]draft, error) {
	at, separator := findHeader(lines)
	if at < 0 {
		return nil, fmt.Errorf("%s has no header with a label column; a CSV schedule starts with %s",
			file, strings.Join(fieldNames[:fieldName], ","))
	}
	body := slices.Clone(lines[at:])
	for i, line := range body {
		if line = strings.TrimRight(line, " "); i == 0 {
			line = strings.TrimLeft(line, "#")
		} else if strings.HasPrefix(strings.TrimSpace(line), "#") {
			line = ""
		}
		body[i] = line
	}
	r := newReader(strings.Join(body, "\n"), separator)
	var (
		header []string
		order  []field
		drafts = make([]draft, 0, min(len(body), 1<<16))
	)
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return drafts, nil
		}
		if parse, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("%s:%d: %w; put the whole value in quotes, and double those inside it", file, at+parse.StartLine, parse.Err)
		}
		line, _ := r.FieldPos(0)
		d := draft{line: at + line}
		switch {
		case header == nil:
			header = cells
			order, err = readHeader(cells)
		case slices.Equal(cells, header), strings.Trim(strings.Join(cells, ""), "-: \t") == "":
		default:
			if err = d.readRow(order, cells); !strings.EqualFold(d.cells[fieldLabel], "total") {
				drafts = append(drafts, d)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", file, d.line, err)
		}
	}
}

func readHeader(names []string) ([]field, error) {
	var order []field
	for _, name := range names {
		f, ok := fieldOf(name)
		if !ok {
			return nil, errUnknown("column", name)
		}
		if i := slices.Index(order, f); i >= 0 && f != fieldNote {
			return nil, fmt.Errorf("columns %q and %q both give the %s; keep one", names[i], name, fieldNames[f])
		}
		order = append(order, f)
	}
	return order, nil
}

func (d *draft) readRow(order []field, cells []string) error {
	for i, cell := range cells {
		if cell = strings.TrimSpace(cell); i < len(order) {
			d.cells[order[i]] = cell
		} else if cell != "" {
			return fmt.Errorf("the row has %d values and the header %d; put a value that holds the separator in quotes", len(cells), len(order))
		}
	}
	// A footnote would otherwise be a rule that calls all traffic an attack.
	label := d.cells[fieldLabel]
	if prose := len(cells) == 1 || strings.Contains(label, ":") || strings.Count(label, " ") > 1; prose && len(order) > 1 &&
		d.cells == ([fields]string{fieldLabel: label}) && class.Of(label) == class.Attack {
		return fmt.Errorf("is %q a note? Start a note with #; for a rule that matches everything, write \"any\" in another column", label)
	}
	return nil
}

// Write writes rules as a CSV schedule.
func Write(w io.Writer, rules []Rule) error {
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.Format(time.RFC3339Nano)
	}
	rows := [][]string{fieldNames[:fieldDate]}
	for _, r := range rules {
		rows = append(rows, []string{
			r.Label, when(r.Start), when(r.End), match.FormatPrefixes(r.Src), match.FormatPrefixes(r.Dst), r.Protocols.String(),
			match.FormatRanges(r.SrcPorts), match.FormatRanges(r.DstPorts), r.Name, string(r.Attempted),
		})
	}
	return csv.NewWriter(w).WriteAll(rows)
}
