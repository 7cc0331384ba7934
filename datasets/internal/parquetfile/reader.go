package parquetfile

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"weir/features/column"
)

// A Reader reads one file, whichever program wrote it.
type Reader struct {
	// Columns has the name and type of each column that a batch can hold.
	Columns []column.Column
	file    *parquet.File
	leaves  []*parquet.Column
}

// NewReader reads a file's footer.
func NewReader(in io.ReaderAt, size int64) (_ *Reader, err error) {
	defer survive(&err)
	file, err := parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, fmt.Errorf("not a complete Parquet file: %w", err)
	}
	r := &Reader{file: file}
	for _, top := range file.Root().Columns() {
		leaf := top
		for len(leaf.Columns()) == 1 {
			leaf = leaf.Columns()[0]
		}
		// pandas stores a filtered frame's row numbers under this name.
		if t := typeOf(leaf); t != "" && !strings.HasPrefix(top.Name(), "__index_level_") {
			r.Columns = append(r.Columns, column.Column{Name: top.Name(), Type: t})
			r.leaves = append(r.leaves, leaf)
		}
	}
	return r, nil
}

// survive turns a decoder's panic on damaged data into an error.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("damaged Parquet data: %v", cause)
	}
}

func typeOf(leaf *parquet.Column) column.Type {
	if !leaf.Leaf() {
		return ""
	}
	kind := leaf.Type().Kind()
	if leaf.MaxRepetitionLevel() > 0 {
		if leaf.MaxRepetitionLevel() == 1 && (kind == parquet.Int32 || kind == parquet.Int64) {
			return column.List
		}
		return ""
	}
	switch t := logical(leaf).(type) {
	case *format.TimestampType:
		return column.Time
	case *format.DecimalType, *format.NullType:
		return ""
	case *format.IntType:
		if !t.IsSigned && t.BitWidth == 32 {
			return column.Int64
		}
	}
	return map[parquet.Kind]column.Type{
		parquet.Boolean: column.Int32, parquet.Int32: column.Int32, parquet.Int64: column.Int64, parquet.Int96: column.Time,
		parquet.Float: column.Float32, parquet.Double: column.Float32, parquet.ByteArray: column.Text,
	}[kind]
}

func logical(leaf *parquet.Column) any {
	if t := leaf.Type().LogicalType(); t != nil {
		return t.Value
	}
	return nil
}

// Rows returns the number of rows.
func (r *Reader) Rows() int64 { return r.file.NumRows() }

// Metadata returns the value of a key, or "".
func (r *Reader) Metadata(key string) string {
	value, _ := r.file.Lookup(key)
	return value
}

// Scan fills b with the file's rows, in b's columns, and calls fn each time.
// Integers are converted where b asks for floats. The errors of fn come back
// unchanged, and the file's own begin with its name.
func (r *Reader) Scan(name string, b *column.Batch, fn func(*column.Batch) error) error {
	cursors := make([]*cursor, len(b.Columns))
	for i, want := range b.Columns {
		at := slices.IndexFunc(r.Columns, func(c column.Column) bool { return c.Name == want.Name })
		if at < 0 {
			return fmt.Errorf("%s has no column %q", name, want.Name)
		}
		have := r.Columns[at]
		if have.Type != want.Type && (!have.Numeric() || !want.Numeric() || have.Type == column.Float32) {
			return fmt.Errorf("%s: column %q is %s, but %s in the other files", name, want.Name, have.Type, want.Type)
		}
		cursors[i] = newCursor(r.leaves[at], have.Type, want.Type)
		defer cursors[i].pages.Close()
	}
	for left := r.Rows(); left > 0; left -= int64(b.Len) {
		b.Reset()
		b.Len = int(min(left, pageRows))
		for i, c := range cursors {
			if err := c.read(&b.Vectors[i], b.Len); errors.Is(err, io.EOF) {
				return fmt.Errorf("%s: column %q ends before the last row", name, b.Columns[i].Name)
			} else if err != nil {
				return fmt.Errorf("%s: column %q: %w", name, b.Columns[i].Name, err)
			}
		}
		if err := fn(b); err != nil {
			return err
		}
	}
	return nil
}
