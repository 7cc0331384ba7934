// Package store keeps files behind one small interface, and makes a set of them
// appear only when it is complete.
package store

import (
	"io"
	"io/fs"
)

// An FS is a place that holds files. Its errors are those of package os.
type FS interface {
	// Create makes a file that does not exist yet.
	Create(name string) (Writer, error)
	Open(name string) (File, error)
	Stat(name string) (fs.FileInfo, error)
	// ReadDir lists a folder, sorted by name.
	ReadDir(name string) ([]fs.DirEntry, error)
	MkdirAll(name string) error
	// Sync returns once a closed file, or the names in a folder, would survive a power cut.
	Sync(name string) error
	// Rename replaces a file that is in its way. If a folder that holds something
	// is, it fails with fs.ErrExist, so of two that race one wins.
	Rename(from, to string) error
	// Remove deletes a file or an empty folder.
	Remove(name string) error
	RemoveAll(name string) error
	// Seize takes a file from a writer that may have died, so that its size is final.
	Seize(name string) error
	Truncate(name string, size int64) error
	// Private returns the same place, where new files and folders are their owner's alone.
	Private() FS
	// Location returns a name as users write it, which At understands.
	Location(name string) string
}

// A File is open for reading. ReadAt is safe for concurrent use. On HDFS it does
// not see what is added after it was opened.
type File interface {
	io.ReadCloser
	io.ReaderAt
}

// A Writer is a new file. After an error, Close it and Seize the file: that then
// holds what was synced, and perhaps the start of what followed.
type Writer interface {
	io.WriteCloser
	// Sync returns once what was written would survive a power cut, and readers see it.
	Sync() error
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
