package store

import (
	"cmp"
	"io/fs"
	"os"
	"runtime"
)

// Local is this machine's file system.
var Local FS = local{0o777}

type local struct{ mode fs.FileMode } // of folders

func (l local) Create(name string) (Writer, error) {
	return os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, l.mode&0o666)
}
func (local) Open(name string) (File, error)             { return os.Open(name) }
func (local) Stat(name string) (fs.FileInfo, error)      { return os.Stat(name) }
func (local) ReadDir(name string) ([]fs.DirEntry, error) { return os.ReadDir(name) }
func (l local) MkdirAll(name string) error               { return os.MkdirAll(name, l.mode) }
func (local) Rename(from, to string) error               { return os.Rename(from, to) }
func (local) Remove(name string) error                   { return os.Remove(name) }
func (local) RemoveAll(name string) error                { return os.RemoveAll(name) }
func (local) Seize(string) error                         { return nil }
func (local) Truncate(name string, size int64) error     { return os.Truncate(name, size) }
func (local) Location(name string) string                { return name }
func (local) Private() FS                                { return local{0o700} }

func (local) Sync(name string) error {
	mode := os.O_WRONLY
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		if mode = os.O_RDONLY; runtime.GOOS == "windows" { // it has no such call
			return nil
		}
	}
	f, err := os.OpenFile(name, mode, 0)
	if err != nil {
		return err
	}
	return cmp.Or(f.Sync(), f.Close())
}
