package datasets

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"weir/datasets/internal/parquetfile"
	"weir/features"
	"weir/features/column"
	"weir/internal/store"
	"weir/label"
)

// Open finds the rows at path: a dataset's folder, a folder of Parquet files
// such as one view's, or one file. Other programs may have written them.
func Open(path string) (*Dataset, error) {
	d := &Dataset{Path: path, Manifest: &Manifest{}, fs: store.Anywhere, tables: map[column.View]*table{}}
	info, err := d.fs.Stat(path)
	if err != nil {
		return nil, err
	}
	dir, paths := store.Dir(path), []string{path}
	if info.IsDir() {
		dir = path
		if paths, err = d.find(); err != nil {
			return nil, err
		}
	}
	if viewNamed(dir) != anyView {
		if _, err := d.fs.Stat(store.Join(dir, ManifestName)); err != nil {
			dir = store.Join(dir, "..")
		}
	}
	if m, err := readManifest(d.fs, dir); err == nil {
		d.Manifest = m
	} else if info.IsDir() && !errors.Is(err, fs.ErrNotExist) { // beside a lone file it may be anybody's
		return nil, err
	}
	if len(paths) == 0 && d.Manifest.Format == CSV {
		return nil, fmt.Errorf("%s is a CSV dataset, and Weir reads only Parquet: extract it again without --format csv", path)
	} else if len(paths) == 0 {
		return nil, fmt.Errorf("%s holds no dataset: it has no Parquet files, directly or under flows/ or windows/", path)
	}
	for _, path := range paths {
		if err := d.withFile(path, func(r *parquetfile.Reader) error { return d.add(path, r) }); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Side returns the path of one side of the split in dir: a folder, or a file such
// as train.parquet. If there is none, it returns dir and false.
func Side(dir, side string) (string, bool) {
	exists := func(path string, name ...string) bool {
		_, err := store.Anywhere.Stat(store.Join(path, name...))
		return err == nil
	}
	for _, path := range []string{store.Join(dir, side), store.Join(dir, side+".parquet")} {
		// Within a dataset only Weir's own sides count, not files saved beside its views.
		if exists(path, ManifestName) || exists(path) && !exists(dir, ManifestName) {
			return path, true
		}
	}
	return dir, false
}

// SidesIn returns the paths of the sides of a split in dir, training first, or
// nil if dir holds no split.
func SidesIn(dir string) (paths []string) {
	for _, side := range Sides {
		if path, ok := Side(dir, side); ok && (side == Train || paths != nil) {
			paths = append(paths, path)
		}
	}
	if len(paths) < 2 {
		return nil
	}
	return paths
}

// find lists the Parquet files in the views' folders, or failing that in the folder itself.
func (d *Dataset) find() ([]string, error) {
	var paths []string
	for _, view := range views {
		below, err := walk(d.fs, store.Join(d.Path, string(view)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		paths = append(paths, below...)
	}
	if len(paths) == 0 {
		// Reading a split's sides as one would train on the test rows.
		if sides := SidesIn(d.Path); sides != nil {
			return nil, fmt.Errorf("%s holds a split: name one side, such as %s", d.Path, sides[0])
		}
		all, err := walk(d.fs, d.Path)
		if err != nil {
			return nil, err
		}
		for _, path := range all {
			if dir := store.Dir(path); filepath.Base(path) == ManifestName && dir != store.Join(d.Path) {
				return nil, fmt.Errorf("%s is no dataset but holds some: name one, such as %s", d.Path, dir)
			}
		}
		paths = all
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !isParquet(path) }), nil
}

func viewNamed(dir string) column.View {
	abs, _ := filepath.Abs(dir)
	if view := column.View(filepath.Base(abs)); slices.Contains(views, view) {
		return view
	}
	return anyView
}

func (d *Dataset) add(path string, r *parquetfile.Reader) error {
	about, err := d.describe(path, r)
	if err != nil {
		return err
	}
	// Today's catalogue stands in for what the file does not describe.
	known := about.Columns
	for _, view := range views {
		if about.View == view || about.View == anyView {
			known = slices.Concat(known, features.Catalogue(view), label.Columns(view))
		}
	}
	columns := slices.Clone(r.Columns)
	for i, c := range columns {
		if at := index(known, c.Name); at >= 0 {
			columns[i] = known[at]
			columns[i].Type = c.Type
		}
	}
	t := d.tables[about.View]
	if t == nil {
		t = &table{columns: columns, settings: about.Settings}
		d.tables[about.View] = t
	}
	t.paths, t.rows = append(t.paths, path), t.rows+r.Rows()
	if t.settings == nil {
		t.settings = about.Settings
	} else if about.Settings != nil && !maps.Equal(t.settings, about.Settings) {
		return fmt.Errorf("%s and %s were extracted with different settings, so their columns mean different things", t.paths[0], path)
	}
	for _, c := range columns {
		switch at := index(t.columns, c.Name); {
		case at < 0:
		case c.Revision != t.columns[at].Revision:
			return fmt.Errorf("%s and %s have different definitions of column %q", t.paths[0], path, c.Name)
		case t.columns[at].Numeric() && (c.Type == column.Float32 || c.Type == column.Int64 && t.columns[at].Type == column.Int32):
			t.columns[at].Type = c.Type // the wider one holds both
		}
	}
	return nil
}

// describe returns a file's own metadata or, as pandas drops that, the manifest's.
func (d *Dataset) describe(path string, r *parquetfile.Reader) (fileMetadata, error) {
	var about fileMetadata
	if text := r.Metadata(metadataKey); text != "" {
		err := json.Unmarshal([]byte(text), &about)
		if err != nil && about.Version <= Version {
			return about, fmt.Errorf("%s has damaged metadata: %w", path, err)
		}
		return about, checkVersion(path, about.Version)
	}
	has := func(name string) bool { return index(r.Columns, name) >= 0 }
	switch {
	case has("start_time") || has("src_ip") || has("fwd_packets"):
		about.View = column.Flows
	case has("target") && has("time") || has("packets_1s"):
		about.View = column.Windows
	default:
		about.View = viewNamed(store.Dir(path))
	}
	if view := d.Manifest.Views[about.View]; view != nil {
		about.Settings, about.Columns = view.Settings, view.Columns
	}
	return about, nil
}

func index(columns []column.Column, name string) int {
	return slices.IndexFunc(columns, func(c column.Column) bool { return c.Name == name })
}

// Beside returns a name for something that is made from the rows at path: path
// with a suffix, but outside any view's folder, where it would count as rows.
func Beside(path, suffix string) string {
	path = store.Join(path)
	if base := filepath.Base(path); base == "." || base == ".." {
		path, _ = filepath.Abs(path)
	}
	if viewNamed(store.Dir(path)) != anyView && isParquet(path) {
		path = store.Join(path, "..", "..", filepath.Base(path))
	}
	return strings.TrimSuffix(path, ".parquet") + suffix
}
