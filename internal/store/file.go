package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
)

// ErrStdout is for an output named "-", where that would only make a file of that name.
var ErrStdout = errors.New("this output cannot go to stdout (-): give it a name")

// Vacant returns an error if writing a file would replace something unasked.
// Commands call it before their long work.
func Vacant(fsys FS, path string, overwrite bool) error {
	switch info, err := fsys.Stat(path); {
	case path == "-":
		return ErrStdout
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return cannotWrite(fsys.Location(path), err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file: choose another name", fsys.Location(path))
	case !overwrite:
		return fmt.Errorf("%s exists: choose another name, or replace it with --overwrite", fsys.Location(path))
	}
	return nil
}

// WriteFile makes a file appear at path once all that fill wrote is on the disk.
func WriteFile(fsys FS, path string, fill func(io.Writer) error) error {
	s, err := NewStage(fsys, Dir(path))
	if err != nil {
		return err
	}
	defer s.Discard()
	name := filepath.Base(path)
	if err := s.WriteFile(name, fill); err != nil {
		return err
	}
	if err := s.Sync(name); err != nil {
		return err
	}
	return s.Publish([]string{name}, nil)
}
