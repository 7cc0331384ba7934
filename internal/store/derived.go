package store

import (
	"io"
	"path/filepath"
)

// WriteDerived is WriteFile for what can be made again, and so does not wait for the disk.
func WriteDerived(fsys FS, path string, fill func(io.Writer) error) error {
	s, err := NewStage(fsys, Dir(path))
	if err != nil {
		return err
	}
	defer s.Discard()
	if err := s.WriteFile(filepath.Base(path), fill); err != nil {
		return err
	}
	return s.Publish([]string{filepath.Base(path)}, nil)
}
