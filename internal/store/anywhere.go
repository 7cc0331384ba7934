package store

import (
	"errors"
	"io/fs"
	"strings"
)

// Anywhere is all places as one: its names are locations, to be put together
// with Join and Dir.
var Anywhere FS = anywhere{}

type anywhere struct{ private bool }

func (a anywhere) at(location string) (FS, string, error) {
	fsys, name, err := At(location)
	if err == nil && a.private {
		fsys = fsys.Private()
	}
	return fsys, name, err
}

func get[T any](a anywhere, method func(FS, string) (T, error), location string) (none T, _ error) {
	fsys, name, err := a.at(location)
	if err != nil {
		return none, err
	}
	return method(fsys, name)
}

func (a anywhere) do(method func(FS, string) error, location string) error {
	fsys, name, err := a.at(location)
	if err != nil {
		return err
	}
	return method(fsys, name)
}

func (a anywhere) Create(name string) (Writer, error)         { return get(a, FS.Create, name) }
func (a anywhere) Open(name string) (File, error)             { return get(a, FS.Open, name) }
func (a anywhere) Stat(name string) (fs.FileInfo, error)      { return get(a, FS.Stat, name) }
func (a anywhere) ReadDir(name string) ([]fs.DirEntry, error) { return get(a, FS.ReadDir, name) }
func (a anywhere) MkdirAll(name string) error                 { return a.do(FS.MkdirAll, name) }
func (a anywhere) Sync(name string) error                     { return a.do(FS.Sync, name) }
func (a anywhere) Remove(name string) error                   { return a.do(FS.Remove, name) }
func (a anywhere) RemoveAll(name string) error                { return a.do(FS.RemoveAll, name) }
func (a anywhere) Seize(name string) error                    { return a.do(FS.Seize, name) }
func (anywhere) Private() FS                                  { return anywhere{private: true} }

// Location leaves out most of one that At refuses, since that may hold a password.
func (anywhere) Location(name string) string {
	if m := remote.FindStringSubmatch(name); m != nil && (!strings.EqualFold(m[1], "hdfs") || strings.Contains(m[2], "@")) {
		return m[1] + "://..."
	}
	return name
}

func (a anywhere) Truncate(name string, size int64) error {
	return a.do(func(fsys FS, name string) error { return fsys.Truncate(name, size) }, name)
}

func (a anywhere) Rename(from, to string) error {
	return a.do(func(fsys FS, name string) error {
		other, to, err := a.at(to)
		if err != nil {
			return err
		} else if other != fsys {
			return &fs.PathError{Op: "rename", Path: from, Err: errors.New("the new name is on another file system")}
		}
		return fsys.Rename(name, to)
	}, from)
}
