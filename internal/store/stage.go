package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"slices"
	"strings"
)

const stagePrefix = ".weir-unfinished-"

// IsStage reports whether a folder's entry is a stage, live or left by a killed run.
func IsStage(name string) bool { return strings.HasPrefix(name, stagePrefix) }

// A Stage is a hidden folder in which files wait until all of them are complete.
// It is inside their final folder, which may be a mount point. Names are
// relative to that folder. Create and Open are safe for concurrent use.
type Stage struct {
	fs          FS
	dir, hidden string
	made        []string // folders that did not exist before, innermost first
}

// NewStage makes a stage in dir, and dir if need be.
func NewStage(fsys FS, dir string) (*Stage, error) {
	s := &Stage{fs: fsys, dir: dir, hidden: Join(dir, stagePrefix+rand.Text()[:8])}
	if err := s.mkdir(s.hidden); err != nil {
		s.Discard()
		return nil, s.Explain(err)
	}
	return s, nil
}

func (s *Stage) mkdir(dir string) error {
	var missing []string
	for d := dir; d != Dir(d); d = Dir(d) {
		if _, err := s.fs.Stat(d); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		missing = append(missing, d)
	}
	s.made = append(missing, s.made...)
	return s.fs.MkdirAll(dir)
}

// path gives a waiting file an ending that no reader's pattern matches.
func (s *Stage) path(name, ending string) string {
	return Join(s.hidden, url.PathEscape(name)+ending)
}

// Create makes a waiting file.
func (s *Stage) Create(name string) (io.WriteCloser, error) { return s.fs.Create(s.path(name, ".new")) }

// WriteFile makes a waiting file and has fill write it.
func (s *Stage) WriteFile(name string, fill func(io.Writer) error) error {
	f, err := s.Create(name)
	if err != nil {
		return s.Explain(err)
	}
	if err := fill(f); err != nil {
		_ = f.Close()
		return s.Explain(err)
	}
	return s.Explain(f.Close())
}

// Open reads a waiting file.
func (s *Stage) Open(name string) (File, error) { return s.fs.Open(s.path(name, ".new")) }

// Remove deletes a waiting file.
func (s *Stage) Remove(name string) error { return s.fs.Remove(s.path(name, ".new")) }

// Sync puts waiting files on the disk, so that a power cut after Publish cannot
// leave them short.
func (s *Stage) Sync(names ...string) error {
	for _, name := range names {
		if err := s.fs.Sync(s.path(name, ".new")); err != nil {
			return s.Explain(err)
		}
	}
	return nil
}

// Explain names the folder that the user knows in place of a hidden file.
func (s *Stage) Explain(err error) error {
	if err == nil {
		return nil
	}
	return cannotWrite(s.fs.Location(s.dir), err)
}

func cannotWrite(location string, err error) error {
	return fmt.Errorf("cannot write to %s: %w", location, cause(err))
}

// cause strips an error of its operation and path.
func cause(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// Publish takes the old files away and moves the named ones in, each in order.
// If a step fails, it puts everything back.
func (s *Stage) Publish(names, old []string) error {
	var moves [][2]string
	for _, name := range old {
		moves = append(moves, [2]string{Join(s.dir, name), s.path(name, ".old")})
	}
	for _, name := range names {
		final := Join(s.dir, name)
		if err := s.mkdir(Dir(final)); err != nil {
			return s.Explain(err)
		}
		moves = append(moves, [2]string{s.path(name, ".new"), final})
	}
	for i, m := range moves {
		if err := s.fs.Rename(m[0], m[1]); err != nil {
			for _, done := range slices.Backward(moves[:i]) {
				_ = s.fs.Rename(done[1], done[0])
			}
			return s.Explain(err)
		}
	}
	s.made = nil
	// The files are in place, so failing to tidy up is no failure.
	for _, name := range old {
		if sub := Dir(name); sub != "." {
			_ = s.fs.Remove(Join(s.dir, sub))
		}
	}
	return nil
}

// Sweep removes every stage in the folder, such as those of killed runs. It is
// for a writer that has the folder to itself.
func (s *Stage) Sweep() {
	entries, _ := s.fs.ReadDir(s.dir)
	for _, e := range entries {
		if IsStage(e.Name()) {
			_ = s.fs.RemoveAll(Join(s.dir, e.Name()))
		}
	}
}

// Discard removes the stage, and unless Publish succeeded the empty folders that it made.
func (s *Stage) Discard() {
	_ = s.fs.RemoveAll(s.hidden)
	for _, dir := range s.made {
		_ = s.fs.Remove(dir)
	}
	s.made = nil
}
