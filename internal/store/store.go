// Package store keeps files behind one small interface, and makes a set of them
// appear only when it is complete.
package store

import (
	"cmp"
	"io"
	"io/fs"
	"os"
)

// An FS is a place that holds files. Its errors are those of package os.
type FS interface {
	// Create makes a file that does not exist yet.
	Create(name string) (io.WriteCloser, error)
	Open(name string) (File, error)
	Stat(name string) (fs.FileInfo, error)
	// ReadDir lists a folder, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	MkdirAll(name string) error
	// Sync returns once a closed file would survive a power cut.
	Sync(name string) error
	// Rename replaces a file that is in its way.
	Rename(from, to string) error
	// Remove deletes a file or an empty folder.
	Remove(name string) error
	RemoveAll(name string) error
}

// A File is open for reading.
type File interface {
	io.ReadCloser
	io.ReaderAt
}

// Local is this machine's file system.
var Local FS = local{}

type local struct{}

func (local) Create(name string) (io.WriteCloser, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}
func (local) Open(name string) (File, error)             { return os.Open(name) }
func (local) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (local) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (local) MkdirAll(name string) error                 { return os.MkdirAll(name, 0o777) }
func (local) Rename(from, to string) error               { return os.Rename(from, to) }
func (local) Remove(name string) error                   { return os.Remove(name) }
func (local) RemoveAll(name string) error                { return os.RemoveAll(name) }

func (local) Sync(name string) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}

// ReadFile returns a file's content.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}
