package services_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"weir/internal/store"
)

// A place is an empty folder in some file system.
type place struct {
	store.FS
	dir string
}

func placeAt(t testing.TB, location string) place {
	t.Helper()
	fsys, dir, err := store.At(location)
	check(t, err)
	check(t, fsys.MkdirAll(dir))
	t.Cleanup(func() { check(t, fsys.RemoveAll(dir)) })
	return place{fsys, dir}
}

func (p place) path(name string) string { return filepath.Join(p.dir, name) }

// begin returns a file that is synced and still open.
func (p place) begin(t testing.TB, name string, data []byte) store.Writer {
	t.Helper()
	check(t, p.MkdirAll(filepath.Dir(p.path(name))))
	w, err := p.Create(p.path(name))
	check(t, err)
	_, err = w.Write(data)
	check(t, errors.Join(err, w.Sync()))
	return w
}

func (p place) write(t testing.TB, name string, data []byte) {
	t.Helper()
	check(t, p.begin(t, name, data).Close())
}

func (p place) holds(t testing.TB, name string, want []byte) {
	t.Helper()
	got, err := store.ReadFile(p, p.path(name))
	check(t, err)
	info, err := p.Stat(p.path(name))
	check(t, err)
	if !bytes.Equal(got, want) || info.Size() != int64(len(want)) {
		t.Fatalf("%s has size %d and %d bytes, which are not the %d expected", name, info.Size(), len(got), len(want))
	}
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("the error is %v, want %v", err, want)
	}
}

func wantText(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("the error is %v, want %q in it", err, part)
		}
	}
}

func TestStore(t *testing.T) {
	for name, dir := range map[string]func(testing.TB) string{
		"local": testing.TB.TempDir, "hdfs": hdfsDir, "encrypted": encryptedDir, "secure": secureDir,
	} {
		t.Run(name, func(t *testing.T) {
			root := dir(t)
			for name, test := range map[string]func(*testing.T, place){
				"errors": testErrors, "folders": testFolders, "sync": testSync, "rename": testRename,
				"seize": testSeize, "private": testPrivate, "read at": testReadAt,
			} {
				t.Run(name, func(t *testing.T) { test(t, placeAt(t, root+"/"+name)) })
			}
		})
	}
}

func testErrors(t *testing.T, p place) {
	missing := p.path("missing")
	_, open := p.Open(missing)
	_, stat := p.Stat(missing)
	_, list := p.ReadDir(missing)
	_, create := p.Create(missing + "/file")
	for _, err := range []error{open, stat, list, create, p.Remove(missing), p.Sync(missing), p.Truncate(missing, 0), p.Rename(missing, p.path("other"))} {
		wantIs(t, err, fs.ErrNotExist)
		wantText(t, err, p.Location(missing))
	}
	check(t, p.RemoveAll(missing))

	w := p.begin(t, "file", []byte("mine"))
	_, err := p.Create(p.path("file"))
	wantIs(t, err, fs.ErrExist)
	check(t, w.Close())
	_, err = p.Create(p.path("file"))
	wantIs(t, err, fs.ErrExist)
	_, err = w.Write([]byte("late"))
	wantIs(t, err, fs.ErrClosed)
	p.holds(t, "file", []byte("mine"))
	_, err = p.ReadDir(p.path("file"))
	wantText(t, err, "not a directory")
	_, err = store.ReadFile(p, p.dir)
	wantText(t, err, "is a directory")
	wantText(t, p.MkdirAll(p.path("file/below")), "file")
	wantText(t, store.Vacant(p, p.path("file"), false), p.Location(p.path("file"))+" exists")
}

func testFolders(t *testing.T, p place) {
	want := []string{"B", "a b%2F?#", "c", "é"}
	for _, name := range []string{"é", "c/d/e", "B", "a b%2F?#"} {
		p.write(t, name, nil)
	}
	entries, err := p.ReadDir(p.dir)
	check(t, err)
	var got []string
	for _, e := range entries {
		if got = append(got, e.Name()); e.IsDir() != (e.Name() == "c") {
			t.Errorf("%s: IsDir is %v", e.Name(), e.IsDir())
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the folder lists %q, want %q", got, want)
	}
	p.holds(t, "B", nil)
	check(t, errors.Join(p.Sync(p.dir), p.Sync(p.path("B"))))
	wantText(t, p.Remove(p.path("c/d")), "not empty")
	check(t, errors.Join(p.Remove(p.path("c/d/e")), p.Remove(p.path("c/d")), p.Remove(p.path("c"))))
}

// The sizes cross the ends of HDFS's chunks, packets and, on the secure cluster, blocks.
func testSync(t *testing.T, p place) {
	data, w, size := noise(2<<20+700), p.begin(t, "file", nil), 0
	for _, next := range []int{0, 1, 511, 513, 513, 64 << 10, 1 << 20, 1<<20 + 1, len(data)} {
		_, err := w.Write(data[size:next])
		check(t, errors.Join(err, w.Sync()))
		size = next
		p.holds(t, "file", data[:size])
	}
	check(t, w.Close())
	p.holds(t, "file", data)
}

func testRename(t *testing.T, p place) {
	p.write(t, "new", []byte("new"))
	p.write(t, "old", []byte("older"))
	check(t, p.Rename(p.path("new"), p.path("old")))
	p.holds(t, "old", []byte("new"))

	racers := []string{"a", "b", "c", "d"}
	for _, name := range racers {
		p.write(t, name+"/who", []byte(name))
	}
	var winners atomic.Int32
	var winner string
	var race sync.WaitGroup
	for _, name := range racers {
		race.Go(func() {
			if err := p.Rename(p.path(name), p.path("prize")); err != nil {
				wantIs(t, err, fs.ErrExist)
			} else if winners.Add(1) == 1 {
				winner = name
			}
		})
	}
	if race.Wait(); winners.Load() != 1 {
		t.Fatalf("%d renames won", winners.Load())
	}
	p.holds(t, "prize/who", []byte(winner))
}

func testSeize(t *testing.T, p place) {
	data := noise(100_000)
	w := p.begin(t, "file", data)
	defer w.Close()
	for range 2 {
		check(t, p.Seize(p.path("file")))
		p.holds(t, "file", data)
	}
	if store.IsRemote(p.Location(p.dir)) { // only HDFS can shut out a writer that lives
		if _, err := w.Write([]byte("more")); errors.Join(err, w.Sync()) == nil {
			t.Error("the writer went on")
		}
	}
	for _, size := range []int{len(data), 70_001, 0} {
		check(t, p.Truncate(p.path("file"), int64(size)))
		p.holds(t, "file", data[:size])
	}
}

func testPrivate(t *testing.T, p place) {
	p.FS = p.Private()
	p.write(t, "a/b/file", []byte("secret"))
	for name, want := range map[string]fs.FileMode{"a": 0o700, "a/b": 0o700, "a/b/file": 0o600} {
		info, err := p.Stat(p.path(name))
		if check(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode().Perm(), want)
		}
	}
}

func testReadAt(t *testing.T, p place) {
	data := noise(2<<20 + 12345)
	p.write(t, "file", data)
	f, err := p.Open(p.path("file"))
	check(t, err)
	defer f.Close()
	readAt := func(at, size int) {
		got, want := make([]byte, size), data[min(at, len(data)):min(at+size, len(data))]
		n, err := f.ReadAt(got, int64(at))
		if !bytes.Equal(got[:n], want) || n < size && !errors.Is(err, io.EOF) || n == size && err != nil {
			t.Errorf("%d bytes at %d: got %d, %v; want the right %d", size, at, n, err, len(want))
		}
	}
	// Back by one block, less a little: the library's own Seek goes astray there.
	readAt(1<<20, 300_000)
	readAt(300_100, 300_000)
	readAt(len(data), 1)
	readAt(len(data)+1<<20, 1)
	var readers sync.WaitGroup
	for i := range uint64(4) {
		readers.Go(func() {
			dice := rand.New(rand.NewPCG(i, 0))
			for range 12 {
				readAt(dice.IntN(len(data)), 1+dice.IntN(400_000))
			}
		})
	}
	readers.Wait()
	if all, err := io.ReadAll(f); err != nil || !bytes.Equal(all, data) {
		t.Errorf("Read then gave %d bytes, %v", len(all), err)
	}
}

func BenchmarkStore(b *testing.B) {
	const size = 512 << 20
	piece := noise(512 << 10)
	for name, dir := range map[string]func(testing.TB) string{"hdfs": hdfsDir, "encrypted": encryptedDir} {
		p := placeAt(b, dir(b))
		b.Run(name+"/write", func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				check(b, p.RemoveAll(p.path("file")))
				w := p.begin(b, "file", nil)
				for range size / len(piece) {
					_, err := w.Write(piece)
					check(b, err)
				}
				check(b, w.Close())
			}
		})
		b.Run(name+"/read", func(b *testing.B) {
			b.SetBytes(size)
			for b.Loop() {
				f, err := p.Open(p.path("file"))
				check(b, err)
				for err == nil {
					_, err = f.Read(piece)
				}
				wantIs(b, errors.Join(err, f.Close()), io.EOF)
			}
		})
	}
}
