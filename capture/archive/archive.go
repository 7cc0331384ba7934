// Package archive stores a packet stream as ordinary pcap files, one for each
// minute, probe run and partition, and reads them back as the same stream.
// docs/archive.md describes the layout.
package archive

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"weir/capture"
	"weir/internal/store"
)

// Version is that of the layout and of the segments' notes. Newer ones are refused.
const Version = 1

const marker = ".weir-archive.json"

// An Archive is a folder of segments, which only its owner may read.
type Archive struct {
	fs    store.FS
	root  string
	below string // the day or hour that was opened, if not all
	guard func() error
}

// Guarded returns the archive for a writer that may be replaced. Guard is called
// right before each change to a segment, which its error prevents.
func (a *Archive) Guarded(guard func() error) *Archive { return &Archive{a.fs, a.root, a.below, guard} }

func (a *Archive) permit() error {
	if a.guard == nil {
		return nil
	}
	return a.guard()
}

// ErrNone says that a location is not in an archive.
var ErrNone = errors.New("it is not an archive")

// Open takes an archive's folder, or that of a day or an hour in it.
func Open(location string) (*Archive, error) {
	fsys, dir, err := store.At(location)
	if err != nil {
		return nil, err
	}
	a := &Archive{fs: fsys.Private(), root: dir}
	if info, err := fsys.Stat(dir); err != nil || !info.IsDir() {
		return nil, ErrNone
	}
	for range 3 {
		err := a.readJSON(filepath.Join(a.root, marker), &struct{}{})
		if !errors.Is(err, fs.ErrNotExist) {
			return a, err
		}
		if !dayOrHour.MatchString(filepath.Base(a.root)) {
			break
		}
		a.root, a.below = filepath.Join(a.root, ".."), filepath.Join(filepath.Base(a.root), a.below)
	}
	return nil, ErrNone
}

// Create opens an archive to add to, and makes it if its folder is new or empty.
func Create(location string) (*Archive, error) {
	fsys, dir, err := store.At(location)
	if err != nil || location == "-" {
		return nil, cmp.Or(err, store.ErrStdout)
	}
	// In this order, as another process may be making it.
	entries, err := fsys.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	a := &Archive{fs: fsys.Private(), root: dir}
	if err := a.readJSON(filepath.Join(dir, marker), &struct{}{}); !errors.Is(err, fs.ErrNotExist) {
		return a, err
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !strings.HasPrefix(e.Name(), ".") && e.Name() != "lost+found" }) {
		return nil, fmt.Errorf("%s is neither empty nor an archive: choose another folder", location)
	}
	return a, a.writeJSON(filepath.Join(dir, marker), versioned{Version})
}

func (a *Archive) String() string { return a.fs.Location(filepath.Join(a.root, a.below)) }

// Same reports whether both are one archive, or parts of it.
func (a *Archive) Same(other *Archive) bool {
	place := func(a *Archive) string {
		abs, _ := filepath.Abs(a.root)
		return a.fs.Location(abs)
	}
	return place(a) == place(other)
}

type versioned struct {
	Version int `json:"version"`
}

func (a *Archive) readJSON(path string, into any) error {
	data, err := store.ReadFile(a.fs, path)
	if err != nil {
		return err
	}
	var v versioned
	if err = json.Unmarshal(data, &v); v.Version > Version {
		return fmt.Errorf("%s has format version %d, and this Weir reads up to %d: use a newer Weir", a.fs.Location(path), v.Version, Version)
	}
	if err = cmp.Or(err, json.Unmarshal(data, into)); err != nil {
		return fmt.Errorf("%s is damaged: %w", a.fs.Location(path), err)
	}
	return nil
}

func (a *Archive) writeJSON(path string, value any) error {
	return store.WriteFile(a.fs, path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// A Segment is a file as it was when it was listed.
type Segment struct {
	Name
	Size    int64
	Written time.Time
	Sealed  bool // it is complete, and has its notes
}

// List returns the segments that overlap a time, oldest first. It looks only
// into the folders that do. A zero time sets no limit.
func (a *Archive) List(from, until time.Time) (segments []Segment, err error) {
	overlaps := func(start time.Time, length time.Duration) bool {
		return start.Add(length).After(from) && (until.IsZero() || start.Before(until))
	}
	var walk func(dir string) error
	walk = func(dir string) error {
		entries, err := a.fs.ReadDir(filepath.Join(a.root, dir))
		if errors.Is(err, fs.ErrNotExist) && dir != a.below { // it has just expired
			return nil
		}
		for _, e := range entries {
			path := filepath.Join(dir, e.Name())
			if start, length, ok := folderTime(path); ok && overlaps(start, length) {
				err = cmp.Or(err, walk(path))
			} else if name, ok := parseName(path); ok && overlaps(name.start(), time.Minute) {
				_, sealed := slices.BinarySearchFunc(entries, filepath.Base(notesPath(path)), func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
				if info, err := e.Info(); err == nil {
					segments = append(segments, Segment{name, info.Size(), info.ModTime(), sealed})
				}
			}
		}
		return err
	}
	err = walk(a.below)
	slices.SortStableFunc(segments, func(a, b Segment) int {
		return cmp.Or(cmp.Compare(a.Minute, b.Minute), cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Index, b.Index))
	})
	return segments, err
}

// notes lie beside a sealed segment. With its steps, a packet whose timestamp
// is late or wild is read back in the step that it came in.
type notes struct {
	versioned
	Packets int64 `json:"packets"`
	// Steps holds the index of each step's first packet, and the step.
	Steps [][2]int64 `json:"steps"`
	// Lost counts the messages that were missing from the topic before or within
	// the segment, and Drops the packets that the probe had dropped so far.
	Lost  int64 `json:"lost_messages,omitempty"`
	Drops int64 `json:"probe_drops,omitempty"`
}

func (n *notes) check(minute int64) bool {
	last := [2]int64{-1, minute*stepsPerMinute - 1}
	for _, s := range n.Steps {
		if s[0] <= last[0] || s[1] <= last[1] {
			return false
		}
		last = s
	}
	return len(n.Steps) > 0 && n.Steps[0][0] == 0 && last[0] < n.Packets && last[1] < (minute+1)*stepsPerMinute
}

const stepsPerMinute = int64(time.Minute / capture.Step)
