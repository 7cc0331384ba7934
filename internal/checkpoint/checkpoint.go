// Package checkpoint keeps the saved states of a piece of work that passes from
// one process to another, and makes sure that only its latest owner adds to them.
//
// Entries are numbered folders that appear by rename, which fails if the number
// is taken. A new owner takes the next number, so an old one that has not yet
// heard of it cannot.
package checkpoint

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/s2"

	"weir/internal/store"
)

// Version covers all that is in a checkpoint. Newer ones are refused.
const Version = 1

const heading, stateFile, claimFile = "weir checkpoint %d\n", "state", "claim"

// ErrFenced says that the work has a newer owner.
var ErrFenced = errors.New("another process has taken over")

// A Log is one owner's hold on a folder of checkpoints. One goroutine commits at a time.
type Log struct {
	fs    store.FS
	dir   string
	claim int64

	mu   sync.Mutex // held while last and the folder disagree
	last int64
}

// Claim takes a folder from whoever had it.
func Claim(fsys store.FS, dir string) (*Log, error) {
	l := &Log{fs: fsys, dir: dir}
	if err := fsys.MkdirAll(dir); err != nil {
		return nil, err
	}
	for {
		numbers, err := l.numbers()
		if err != nil {
			return nil, err
		}
		l.last = slices.Max(append(numbers, 0))
		if err := l.add(claimFile, func(io.Writer) error { return nil }); !errors.Is(err, ErrFenced) {
			l.claim = l.last
			return l, err
		}
	}
}

// Owner is higher than that of all earlier claims.
func (l *Log) Owner() int64 { return l.claim }

// Load calls read with the newest checkpoint, if there is one.
func (l *Log) Load(read func(io.Reader) error) error {
	numbers, err := l.numbers()
	if err != nil {
		return err
	}
	for _, n := range slices.Backward(numbers) {
		path := filepath.Join(l.path(n), stateFile)
		f, err := l.fs.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		defer f.Close()
		if err := l.Held(); err != nil { // or the one that was passed over may have been deleted
			return err
		}
		if err := parse(bufio.NewReader(f), read); err != nil {
			return fmt.Errorf("checkpoint %s: %w", path, err)
		}
		return nil
	}
	return l.Held()
}

func parse(in *bufio.Reader, read func(io.Reader) error) error {
	var version int
	if _, err := fmt.Fscanf(in, heading, &version); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	}
	if version > Version {
		return fmt.Errorf("it has format version %d, and this Weir reads up to %d: use a newer Weir", version, Version)
	}
	return read(s2.NewReader(in))
}

// Commit adds a checkpoint and deletes the older ones. After an error the
// checkpoint may or may not stand: claim again to find out.
func (l *Log) Commit(write func(io.Writer) error) error {
	err := l.add(stateFile, func(out io.Writer) error {
		_, err := fmt.Fprintf(out, heading, Version)
		packed := s2.NewWriter(out, s2.WriterConcurrency(1)) // it also has checksums
		return cmp.Or(err, write(packed), packed.Close())
	})
	if err != nil {
		return err
	}
	entries, _ := l.fs.ReadDir(l.dir) // what stays is deleted the next time
	for _, e := range entries {
		number, _, _ := strings.Cut(e.Name(), ".")
		if n, err := strconv.ParseInt(number, 10, 64); err == nil && n < l.last {
			_ = l.fs.RemoveAll(filepath.Join(l.dir, e.Name()))
		}
	}
	return nil
}

// Held returns ErrFenced if there is a newer owner.
func (l *Log) Held() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers, err := l.numbers()
	if err == nil && slices.Max(append(numbers, 0)) != l.last {
		return ErrFenced
	}
	return err
}

func (l *Log) add(name string, write func(io.Writer) error) error {
	final := l.path(l.last + 1)
	draft := final + "." + rand.Text()[:8]
	err := l.draft(draft, name, write)
	if err == nil {
		l.mu.Lock()
		if err = l.fs.Rename(draft, final); err == nil {
			l.last++
		}
		l.mu.Unlock()
	}
	if err != nil {
		_ = l.fs.RemoveAll(draft)
		if errors.Is(err, fs.ErrExist) || errors.Is(l.Held(), ErrFenced) {
			return ErrFenced
		}
		return err
	}
	// The number may have been free only because a newer owner has deleted it.
	return cmp.Or(l.fs.Sync(l.dir), l.Held())
}

func (l *Log) draft(dir, name string, write func(io.Writer) error) error {
	if err := l.fs.MkdirAll(dir); err != nil {
		return err
	}
	f, err := l.fs.Create(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	return cmp.Or(write(f), f.Sync(), f.Close(), l.fs.Sync(dir))
}

func (l *Log) path(n int64) string { return filepath.Join(l.dir, fmt.Sprintf("%012d", n)) }

// numbers lists the entries, oldest first.
func (l *Log) numbers() (numbers []int64, err error) {
	entries, err := l.fs.ReadDir(l.dir)
	for _, e := range entries {
		if n, err := strconv.ParseInt(e.Name(), 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}
