// Package datasets writes and reads folders of labeled rows: Parquet or CSV
// files for each view, and a manifest.
package datasets

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"weir/features/column"
	"weir/internal/store"
	"weir/internal/version"
)

// A Format is the kind of file that holds the rows.
type Format string

// The formats.
const (
	Parquet Format = "parquet"
	CSV     Format = "csv"
)

// Options are the choices of Create.
type Options struct {
	Format Format // Parquet if empty
	// Overwrite allows a folder that is not empty, and replaces the dataset in it.
	Overwrite bool
	// Pinned returns the settings that change what a view's columns mean, for
	// the manifest and each file's metadata. It may be nil.
	Pinned func(column.View) map[string]string
}

// A Writer writes one dataset. Nothing of it shows until Commit.
type Writer struct {
	fs      store.FS
	dir     string
	options Options
	stage   *store.Stage
	files   []string // those that are prepared

	mu    sync.Mutex
	parts map[column.View]map[int]*Part
}

// Create starts a dataset in dir. End it with Commit or Abort.
func Create(dir string, options Options) (*Writer, error) {
	return create(store.Anywhere, dir, options)
}

func create(fsys store.FS, dir string, options Options) (*Writer, error) {
	switch options.Format {
	case "":
		options.Format = Parquet
	case Parquet, CSV:
	default:
		return nil, fmt.Errorf("unknown format %q: use %s or %s", options.Format, Parquet, CSV)
	}
	if options.Pinned == nil {
		options.Pinned = func(column.View) map[string]string { return map[string]string{} }
	}
	w := &Writer{fs: fsys, dir: dir, options: options, parts: map[column.View]map[int]*Part{}}
	_, err := w.replaceable()
	if err != nil {
		return nil, err
	}
	if w.stage, err = store.NewStage(fsys, dir); err != nil {
		return nil, err
	}
	return w, nil
}

// Part returns a view's part number n. It is safe for concurrent use.
func (w *Writer) Part(view column.View, n int) *Part {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.parts[view] == nil {
		w.parts[view] = map[int]*Part{}
	}
	if w.parts[view][n] == nil {
		w.parts[view][n] = &Part{writer: w, view: view, name: fmt.Sprintf("%s/part-%05d.%s", view, n, w.options.Format)}
	}
	return w.parts[view][n]
}

// Commit closes the parts, completes m and makes the dataset appear. If it
// fails, it aborts. No part may still be in use.
func (w *Writer) Commit(m *Manifest) error {
	defer w.Abort()
	if err := w.Prepare(m); err != nil {
		return err
	}
	return w.Publish()
}

// Prepare is the first half of Commit, for datasets that must appear together.
// It does all that needs room on the disk.
func (w *Writer) Prepare(m *Manifest) error {
	m.Version, m.Weir, m.Format = Version, version.Number, w.options.Format
	if m.Packets.Skipped == nil {
		m.Packets.Skipped = map[string]int64{}
	}
	m.Views = map[column.View]*View{}
	for _, name := range slices.Sorted(maps.Keys(w.parts)) {
		view, err := w.finish(name)
		if err != nil {
			return err
		}
		if len(view.Files) > 0 {
			m.Views[name] = view
			w.files = append(w.files, view.Files...)
		}
	}
	return w.stage.WriteFile(ManifestName, m.write)
}

// Publish is the second half of Commit.
func (w *Writer) Publish() error {
	// Look again: a long run gives others time to write here.
	old, err := w.replaceable()
	if err != nil {
		return err
	}
	files := append(w.files, ManifestName)
	// Only a replacement waits for the disk, since a power cut could take both
	// datasets. A first one would be refused as cut short, and can be made again.
	if len(old) > 0 {
		if err := w.stage.Sync(files...); err != nil {
			return err
		}
	}
	if err := w.stage.Publish(files, old); err != nil {
		return err
	}
	w.stage.Sweep()
	return nil
}

// finish closes a view's parts and sums them up.
func (w *Writer) finish(name column.View) (*View, error) {
	view := &View{Settings: w.options.Pinned(name), Classes: map[string]int64{}}
	for _, n := range slices.Sorted(maps.Keys(w.parts[name])) {
		p := w.parts[name][n]
		if err := p.Close(); err != nil {
			return nil, err
		}
		if p.columns == nil {
			continue
		}
		view.Columns, view.Files = p.columns, append(view.Files, p.name)
		view.Rows += p.rows
		for class, rows := range p.classes {
			view.Classes[class] += *rows
		}
	}
	if w.options.Format == CSV && len(view.Files) > 0 {
		return view, w.joinCSV(name, view)
	}
	return view, nil
}

// Abort removes all that was written. After Commit it does nothing, so it can
// be deferred. No part may still be in use.
func (w *Writer) Abort() {
	for _, parts := range w.parts {
		for _, p := range parts {
			if p.file != nil {
				_ = p.file.Close()
				p.file = nil
			}
		}
	}
	w.stage.Discard()
}
