package datasets

import (
	"context"
	"fmt"
	"slices"

	"weir/datasets/internal/parquetfile"
	"weir/features/column"
	"weir/internal/store"
)

// A Dataset is a set of Parquet files that is open for reading. It holds no
// file open, and is safe for concurrent use.
type Dataset struct {
	Path string
	// Manifest is empty, with Version 0, if there is none. The files may have
	// been filtered since it was written, so only the methods tell what they hold.
	Manifest *Manifest
	fs       store.FS
	tables   map[column.View]*table
}

// A table is the files of one view.
type table struct {
	paths    []string
	rows     int64
	columns  []column.Column
	settings map[string]string
}

// anyView holds files that give no sign of their view. They serve as either.
const anyView column.View = ""

func (d *Dataset) table(view column.View) *table {
	if t := d.tables[view]; t != nil {
		return t
	}
	if t := d.tables[anyView]; t != nil {
		return t
	}
	return &table{}
}

// Views returns the views that are there. Files of no known view count as flows.
func (d *Dataset) Views() []column.View {
	present := slices.DeleteFunc(slices.Clone(views), func(v column.View) bool { return d.tables[v] == nil })
	if len(present) == 0 {
		return []column.View{column.Flows}
	}
	return present
}

// Require returns an error that says what is there, if the view is not.
func (d *Dataset) Require(view column.View) error {
	if len(d.table(view).paths) == 0 {
		return fmt.Errorf("%s has no %s view, only %s", d.Path, view, d.Views()[0])
	}
	return nil
}

// Columns returns a view's columns, or nil if it is not there. A column that
// the user added has no role.
func (d *Dataset) Columns(view column.View) []column.Column {
	return slices.Clone(d.table(view).columns)
}

// Rows returns the number of rows in a view's files.
func (d *Dataset) Rows(view column.View) int64 { return d.table(view).rows }

// Settings returns the settings that a view was extracted with, or nil if
// neither its files nor a manifest tell.
func (d *Dataset) Settings(view column.View) map[string]string { return d.table(view).settings }

// Scan calls fn with batches of all of a view's rows, always in the same order.
// They hold the named columns in that order, or all columns if names is nil.
func (d *Dataset) Scan(ctx context.Context, view column.View, names []string, fn func(*column.Batch) error) error {
	if err := d.Require(view); err != nil {
		return err
	}
	t := d.table(view)
	b := column.NewBatch(t.columns)
	if names != nil {
		columns := make([]column.Column, len(names))
		for i, name := range names {
			at := b.Index(name)
			if at < 0 {
				return fmt.Errorf("%s has no column %q in its %s", d.Path, name, view)
			}
			columns[i] = t.columns[at]
		}
		b = column.NewBatch(columns)
	}
	for _, path := range t.paths {
		err := d.withFile(path, func(r *parquetfile.Reader) error {
			return r.Scan(path, b, func(b *column.Batch) error {
				if err := ctx.Err(); err != nil {
					return err
				}
				return fn(b)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *Dataset) withFile(path string, fn func(*parquetfile.Reader) error) error {
	info, err := d.fs.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, which Parquet needs", path)
	}
	f, err := d.fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	r, err := parquetfile.NewReader(f, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return fn(r)
}
