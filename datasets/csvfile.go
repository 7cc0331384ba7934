package datasets

import (
	"io"

	"weir/features/column"
)

// NewCSV writes the heading of a CSV file that stands alone, and returns a
// function that writes its rows.
func NewCSV(out io.Writer, columns []column.Column) (func(*column.Batch) error, error) {
	heading := &column.Batch{Columns: make([]column.Column, len(columns)), Vectors: make([]column.Vector, len(columns)), Len: 1}
	for i, c := range columns {
		heading.Columns[i].Type = column.Text
		heading.Vectors[i].AppendText(c.Name)
	}
	w := &csvWriter{out: out}
	return w.Write, w.Write(heading)
}
