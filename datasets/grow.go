package datasets

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"weir/features/column"
	"weir/internal/store"
)

// A Growing dataset is one that several processes add to. Each writes a piece,
// a small dataset that stays hidden, and joins it once its rows are there to stay.
type Growing struct {
	fs        store.FS
	dir, home string // home holds the pieces, and each share's totals
}

// Grow opens the dataset of the writers that have an id in common. Unless they have begun, it may start it.
func Grow(location, id string, begun bool) (*Growing, error) {
	fsys, dir, err := store.At(location)
	if err != nil {
		return nil, err
	}
	if location == "-" {
		return nil, store.ErrStdout
	}
	name := ".weir-" + id
	entries, err := fsys.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	switch {
	case slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }):
	case begun:
		return nil, fmt.Errorf("%s is not the dataset that this group or job has begun: name that one, or start afresh", location)
	case len(entries) > 0:
		return nil, fmt.Errorf("%s is not empty, and what it holds is not from this group or job: choose another folder", location)
	}
	g := &Growing{fsys, dir, filepath.Join(dir, name)}
	return g, fsys.MkdirAll(g.home)
}

// Create starts a piece. End it with Seal or Abort.
func (g *Growing) Create(piece string, options Options) (*Writer, error) {
	return create(g.fs, filepath.Join(g.home, piece), options)
}

// Seal commits a piece, and returns once it would survive a power cut.
func (g *Growing) Seal(w *Writer, m *Manifest) error {
	if err := w.Commit(m); err != nil {
		return err
	}
	for _, name := range append(w.files, ManifestName) {
		if err := cmp.Or(g.fs.Sync(filepath.Join(w.dir, name)), g.fs.Sync(filepath.Dir(filepath.Join(w.dir, name)))); err != nil {
			return err
		}
	}
	return g.fs.Sync(g.home)
}

// A share is the sum of one writer's pieces.
type share struct {
	Piece string `json:"last_piece"`
	Manifest
}

// Join moves a sealed piece's files into a folder of each view, which may be "",
// and adds it to a share of the manifest. It may be repeated, also after a crash
// within it. A share's pieces must have rising names.
func (g *Growing) Join(shareName, piece, folder string) error {
	from := filepath.Join(g.home, piece)
	m, err := readManifest(g.fs, from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for name, view := range m.Views {
		to := filepath.Join(g.dir, string(name), folder)
		if err := g.fs.MkdirAll(to); err != nil {
			return err
		}
		for _, file := range view.Files { // a piece has one part
			err := g.fs.Rename(filepath.Join(from, file), filepath.Join(to, "part-"+piece+path.Ext(file)))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		if err := g.fs.Sync(to); err != nil {
			return err
		}
	}
	if err := g.count(filepath.Join(g.home, shareName+".json"), share{piece, *m}); err != nil {
		return err
	}
	return cmp.Or(g.describe(), g.fs.RemoveAll(from))
}

// count adds a piece to its share. A piece's inputs and warnings cover all before it.
func (g *Growing) count(file string, piece share) error {
	old, err := g.readShare(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) || old.Piece >= piece.Piece {
		return err
	}
	old.Inputs, old.Warnings = nil, nil
	piece.add(&old.Manifest)
	return store.WriteFile(g.fs, file, func(w io.Writer) error { return json.NewEncoder(w).Encode(piece) })
}

func (g *Growing) readShare(file string) (s share, err error) {
	data, err := store.ReadFile(g.fs, file)
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	return s, cmp.Or(checkVersion(file, s.Version), err)
}

// describe writes the sum of all shares as the manifest, until no other writer has got in between.
func (g *Growing) describe() error {
	for written := []byte(nil); ; {
		entries, err := g.fs.ReadDir(g.home)
		if err != nil {
			return err
		}
		var sum *Manifest
		for _, e := range entries {
			if !strings.HasSuffix(e.Name(), ".json") {
				continue
			}
			if s, err := g.readShare(filepath.Join(g.home, e.Name())); err != nil {
				return err
			} else if sum == nil {
				sum = &s.Manifest
			} else {
				sum.add(&s.Manifest)
			}
		}
		var text bytes.Buffer
		if err := sum.write(&text); err != nil || bytes.Equal(text.Bytes(), written) {
			return err
		}
		written = text.Bytes()
		if err := store.WriteFile(g.fs, filepath.Join(g.dir, ManifestName), sum.write); err != nil {
			return err
		}
	}
}

// Scratch returns the location of a file for the writers' own use.
func (g *Growing) Scratch(name string) string { return g.fs.Location(filepath.Join(g.home, name)) }

// Clear deletes all pieces and scratch files. It fails if a piece has been joined.
func (g *Growing) Clear() error {
	if entries, err := g.fs.ReadDir(g.dir); err != nil || len(entries) > 1 {
		return cmp.Or(err, fmt.Errorf("%s already holds rows: choose another folder", g.fs.Location(g.dir)))
	}
	return cmp.Or(g.fs.RemoveAll(g.home), g.fs.MkdirAll(g.home))
}

// Finish lists the files in the manifest, once all pieces are joined.
func (g *Growing) Finish() (*Manifest, error) {
	m, err := readManifest(g.fs, g.dir)
	if err != nil {
		return nil, err
	}
	for name, view := range m.Views {
		entries, err := g.fs.ReadDir(filepath.Join(g.dir, string(name)))
		if err != nil {
			return nil, err
		}
		view.Files = nil
		for _, e := range entries {
			view.Files = append(view.Files, path.Join(string(name), e.Name()))
		}
	}
	return m, store.WriteFile(g.fs, filepath.Join(g.dir, ManifestName), m.write)
}

// Sweep deletes the pieces and scratch files that are of no more use.
func (g *Growing) Sweep(abandoned func(name string) bool) {
	entries, _ := g.fs.ReadDir(g.home) // what stays is in nobody's way
	for _, e := range entries {
		if abandoned(e.Name()) {
			_ = g.fs.RemoveAll(filepath.Join(g.home, e.Name()))
		}
	}
}

// add takes in the account of other rows. It lists no files, as there is no end to them.
func (m *Manifest) add(other *Manifest) {
	m.Packets = m.Packets.Plus(other.Packets, 1)
	m.Clock.Restarts = max(m.Clock.Restarts, other.Clock.Restarts) // every share has them all
	for _, in := range other.Inputs {
		if i := slices.IndexFunc(m.Inputs, func(own Input) bool { return own.Name == in.Name }); i >= 0 {
			m.Inputs[i].Packets += in.Packets
		} else {
			m.Inputs = append(m.Inputs, in)
		}
	}
	for _, warning := range other.Warnings {
		if !slices.Contains(m.Warnings, warning) {
			m.Warnings = append(m.Warnings, warning)
		}
	}
	views := map[column.View]*View{}
	for _, part := range []*Manifest{m, other} {
		for name, v := range part.Views {
			if views[name] == nil {
				views[name] = &View{Classes: map[string]int64{}, Files: []string{}, Settings: v.Settings, Columns: v.Columns}
			}
			views[name].Rows += v.Rows
			for class, rows := range v.Classes {
				views[name].Classes[class] += rows
			}
		}
	}
	m.Views = views
}

// Plus returns the counts with a multiple of others added.
func (p Packets) Plus(other Packets, times int64) Packets {
	sum := Packets{p.Read + times*other.Read, p.Used + times*other.Used, map[string]int64{}}
	maps.Copy(sum.Skipped, p.Skipped)
	for reason, n := range other.Skipped {
		if sum.Skipped[reason] += times * n; sum.Skipped[reason] == 0 {
			delete(sum.Skipped, reason)
		}
	}
	return sum
}
