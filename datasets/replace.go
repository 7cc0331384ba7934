package datasets

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"weir/features/column"
	"weir/internal/store"
)

var views = []column.View{column.Flows, column.Windows}

// replaceable returns the files of the dataset that the new one replaces, the
// manifest first, or why the folder must not be written to.
func (w *Writer) replaceable() ([]string, error) {
	switch w.dir {
	case "":
		return nil, errors.New("the dataset's folder has no name")
	case "-":
		return nil, store.ErrStdout
	}
	if info, err := w.fs.Stat(w.dir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file, and a dataset is a folder", w.dir)
	}
	entries, err := w.fs.ReadDir(w.dir)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !store.IsStage(e.Name()) }) {
		return nil, nil
	}
	m, err := readManifest(w.fs, w.dir)
	switch {
	case !w.options.Overwrite && err == nil:
		return nil, fmt.Errorf("%s already holds a dataset: choose another folder, or replace it with --overwrite", w.dir)
	case !w.options.Overwrite:
		return nil, fmt.Errorf("%s is not empty: choose another folder, or write into it with --overwrite", w.dir)
	case errors.Is(err, fs.ErrNotExist):
		return w.listed(&Manifest{}, nil)
	case err != nil:
		return nil, fmt.Errorf("will not overwrite: %w", err)
	}
	return w.listed(m, []string{ManifestName})
}

// listed adds to old the files that m lists and that exist. Any other file
// where the new rows will be is an error: it must be neither deleted nor read as them.
func (w *Writer) listed(m *Manifest, old []string) ([]string, error) {
	for _, view := range views {
		paths, err := walk(w.fs, store.Join(w.dir, string(view)))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, path := range paths {
			name, _ := filepath.Rel(w.dir, path)
			name = filepath.ToSlash(name)
			if v := m.Views[view]; v != nil && slices.Contains(v.Files, name) {
				old = append(old, name)
			} else if isParquet(name) || name == csvName(view) {
				return nil, fmt.Errorf("%s is not part of a dataset that Weir wrote, and would be taken for the new one's rows: move it away", path)
			}
		}
	}
	return old, nil
}

func isParquet(name string) bool { return strings.EqualFold(filepath.Ext(name), ".parquet") }

// walk lists the files under dir in order, less those that Parquet readers skip.
func walk(fsys store.FS, dir string) ([]string, error) {
	entries, err := fsys.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, e := range entries {
		switch path := store.Join(dir, e.Name()); {
		case strings.HasPrefix(e.Name(), ".") || strings.HasPrefix(e.Name(), "_"):
		case e.IsDir():
			below, err := walk(fsys, path)
			if err != nil {
				return nil, err
			}
			paths = append(paths, below...)
		default:
			paths = append(paths, path)
		}
	}
	return paths, nil
}
