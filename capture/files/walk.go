package files

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"weir/capture/pcap"
	"weir/internal/store"
)

// An Entry is a file that a path stands for.
type Entry struct {
	Name     string
	Identity string      // the same for every name of the file
	Info     fs.FileInfo // nil for standard input
	Listed   bool        // it was found in a directory, and need not be a capture
}

// Identity returns a file's absolute location, without links.
func Identity(location string) string {
	if store.IsRemote(location) {
		return store.Join(location)
	}
	absolute, _ := filepath.Abs(location)
	if real, err := filepath.EvalSymlinks(absolute); err == nil {
		return real
	}
	return absolute
}

// Pipe reports whether the file can be read only once.
func (e Entry) Pipe() bool { return e.Info == nil || !e.Info.Mode().IsRegular() }

// LeftOut returns a warning if err only says that a listed file is no capture.
func (e Entry) LeftOut(err error) (warning string, ok bool) {
	if e.Listed && errors.Is(err, pcap.ErrFormat) {
		return err.Error() + "; left out", true
	}
	return "", false
}

// Walk calls visit once for each file that paths stand for, and opens none. A
// directory stands for the files in it and below it, but for hidden ones.
func Walk(paths []string, visit func(Entry) error) (warnings []string, err error) {
	w := &walk{visit: visit, seen: map[string]bool{}}
	for _, path := range paths {
		if err := w.path(path); err != nil {
			return nil, err
		}
	}
	return w.warnings, nil
}

type walk struct {
	visit    func(Entry) error
	seen     map[string]bool
	captures int // found so far, with those named twice
	warnings []string
}

func (w *walk) path(path string) error {
	if path == Stdin {
		return w.file(Entry{Name: path})
	}
	info, err := store.Anywhere.Stat(path)
	if err != nil {
		return Named(path, err)
	}
	if !info.IsDir() {
		return w.file(Entry{Name: path, Info: info})
	}
	before := w.captures
	if err := w.dir(path); err != nil {
		return err
	}
	if w.captures == before {
		return fmt.Errorf("%s: the directory holds no pcap or pcapng capture", path)
	}
	return nil
}

func (w *walk) dir(dir string) error {
	entries, err := store.Anywhere.ReadDir(dir)
	if err != nil {
		return Named(dir, err)
	}
	for _, entry := range entries {
		switch path := store.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			err = w.dir(path)
		default:
			err = w.listed(path, entry)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) listed(path string, entry fs.DirEntry) error {
	info, err := entry.Info() // on HDFS it came with the listing
	if errors.Is(err, fs.ErrNotExist) {
		w.warnings = append(w.warnings, path+": removed meanwhile; left out")
		return nil
	}
	if err == nil && !info.Mode().IsRegular() {
		info, err = store.Anywhere.Stat(path) // it may be a link
	}
	if err != nil {
		return Named(path, err)
	}
	if !info.Mode().IsRegular() {
		w.warnings = append(w.warnings, path+": not a regular file; left out")
		return nil
	}
	return w.file(Entry{Name: path, Info: info, Listed: true})
}

func (w *walk) file(e Entry) error {
	if e.Identity = e.Name; !e.Pipe() {
		e.Identity = Identity(e.Name)
	}
	if w.seen[e.Identity] {
		w.captures, w.warnings = w.captures+1, append(w.warnings, e.Name+": named twice, and read once")
		return nil
	}
	err := w.visit(e)
	if warning, ok := e.LeftOut(err); ok {
		w.warnings = append(w.warnings, warning)
		return nil
	}
	w.seen[e.Identity], w.captures = true, w.captures+1
	return err
}
