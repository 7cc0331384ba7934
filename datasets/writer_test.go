package datasets

import (
	"context"
	"encoding/csv"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"weir/features/column"
	"weir/internal/store"
	"weir/internal/testenv"
)

func rows(n int) *column.Batch { return randomBatch(rand.New(rand.NewPCG(uint64(n), 0)), n, 5, false) }

func tree(t *testing.T, dir string) (names []string) {
	t.Helper()
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	}))
	return names[1:]
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Errorf("got error %v, want one line with %q", err, text)
	}
}

func TestNothingIsOverwrittenUnasked(t *testing.T) {
	dir := t.TempDir()
	late, err := Create(dir, Options{})
	check(t, err)
	write(t, dir, Options{}, rows(3))
	_, err = Create(dir, Options{})
	wantError(t, err, "already holds a dataset")
	_, err = Create(filepath.Join(dir, "flows"), Options{})
	wantError(t, err, "is not empty")
	_, err = Create(filepath.Join(dir, ManifestName), Options{Overwrite: true})
	wantError(t, err, "is a file")
	if late.Commit(&Manifest{}) == nil {
		t.Error("a run that began earlier replaced the dataset")
	}
	if _, got := read(t, dir); got.Len != 3 {
		t.Errorf("%d rows are left", got.Len)
	}
}

func TestOverwriteReplacesOnlyTheDataset(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, rows(3), rows(4))
	check(t, os.WriteFile(filepath.Join(dir, "flows", "notes.txt"), nil, 0o600))
	write(t, dir, Options{Overwrite: true, Format: CSV}, rows(5))
	if diff := cmp.Diff([]string{"flows", "flows/flows.csv", "flows/notes.txt", ManifestName}, tree(t, dir)); diff != "" {
		t.Error(diff)
	}
	check(t, os.WriteFile(filepath.Join(dir, "flows", "mine.parquet"), nil, 0o600))
	_, err := Create(dir, Options{Overwrite: true})
	wantError(t, err, "mine.parquet is not part of a dataset")
	check(t, os.WriteFile(filepath.Join(dir, ManifestName), []byte(`{"name": "a web app"}`), 0o600))
	_, err = Create(dir, Options{Overwrite: true})
	wantError(t, err, "is not a Weir manifest")
}

// faulty is a disk with little room, or on which the new manifest cannot be moved in.
type faulty struct {
	store.FS
	room  int
	stuck bool
	late  bool
}

type faultyFile struct {
	store.Writer
	disk *faulty
}

func (f *faulty) Create(name string) (store.Writer, error) {
	file, err := f.FS.Create(name)
	return faultyFile{file, f}, err
}

func (f *faulty) Rename(from, to string) error {
	if f.stuck && strings.HasSuffix(from, ManifestName+".new") {
		return syscall.ENOSPC
	}
	return f.FS.Rename(from, to)
}

// Some file systems tell only now that the disk is full.
func (f *faulty) Sync(name string) error {
	if f.late {
		return syscall.ENOSPC
	}
	return f.FS.Sync(name)
}

func (f faultyFile) Write(b []byte) (int, error) {
	if f.disk.room -= len(b); f.disk.room < 0 {
		return 0, &fs.PathError{Op: "write", Path: "hidden", Err: syscall.ENOSPC}
	}
	return f.Writer.Write(b)
}

func TestOldDatasetSurvivesAFullDisk(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, rows(3))
	before := tree(t, dir)
	for _, format := range []Format{Parquet, CSV} {
		for _, disk := range []faulty{{FS: store.Local}, {FS: store.Local, room: 3000}, {store.Local, 1e9, true, false}, {store.Local, 1e9, false, true}} {
			w, err := create(&disk, dir, Options{Overwrite: true, Format: format})
			check(t, err)
			_ = w.Part(column.Windows, 0).Write(rows(50)) // Commit must know even so
			err = w.Commit(&Manifest{})
			wantError(t, err, "cannot write to "+dir)
			if _, got := read(t, dir); !errors.Is(err, syscall.ENOSPC) || !sameRows(got, rows(3)) || !slices.Equal(before, tree(t, dir)) {
				t.Errorf("%s: after %v the folder holds %v", format, err, tree(t, dir))
			}
		}
	}
}

func TestUnfinishedRunsLeaveNoDataset(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "a", "b")
	start := func() *Writer {
		w, err := Create(dir, Options{})
		check(t, err)
		check(t, w.Part(column.Flows, 7).Write(rows(9)))
		return w
	}
	start().Abort()
	if left := tree(t, root); len(left) > 0 {
		t.Errorf("Abort left %v", left)
	}
	check(t, start().Part(column.Flows, 7).Close()) // and then killed
	_, err := Open(dir)
	wantError(t, err, "holds no dataset")
	write(t, dir, Options{}, rows(0))
	if diff := cmp.Diff([]string{"flows", "flows/part-00000.parquet", ManifestName}, tree(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestCSV(t *testing.T) {
	batch := func(label string, micros int64) *column.Batch {
		b := column.NewBatch([]column.Column{
			{Name: " Timestamp", Type: column.Time}, {Name: "x", Type: column.Float32}, {Name: "l", Type: column.List}, {Name: " Label", Type: column.Text},
		})
		b.Len, b.Vectors[0].Ints, b.Vectors[1].Floats = 1, []int64{micros}, []float32{-0.1}
		b.Vectors[2] = column.Vector{Ints: []int64{-1, 20}, Ends: []int32{2}}
		b.Vectors[3].AppendText(label)
		return b
	}
	dir := t.TempDir()
	write(t, dir, Options{Format: CSV}, batch("=1+1", 1499256000000042), batch(`a "b", c`, -1), batch(" @x", 0))
	got, err := os.ReadFile(filepath.Join(dir, "flows", "flows.csv"))
	check(t, err)
	want := ` Timestamp,x,l, Label
2017-07-05T12:00:00.000042Z,-0.1,"[-1,20]",'=1+1
1969-12-31T23:59:59.999999Z,-0.1,"[-1,20]","a ""b"", c"
1970-01-01T00:00:00.000000Z,-0.1,"[-1,20]",' @x
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
	m, err := readManifest(store.Local, dir)
	if check(t, err); m.Views[column.Flows].Classes["=1+1"] != 1 {
		t.Errorf("classes: %v", m.Views[column.Flows].Classes)
	}
	_, err = Open(dir)
	wantError(t, err, "is a CSV dataset")
}

func TestCSVValuesReadBack(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		x, text := rapid.Float32().Draw(t, "x"), rapid.StringMatching(`[a-z",;\n ]*`).Draw(t, "text")
		line := appendText(append(appendFloat(nil, x), ','), []byte("a"+text))
		fields, err := csv.NewReader(strings.NewReader(string(line))).Read()
		check(t, err)
		if y, _ := strconv.ParseFloat(fields[0], 32); float32(y) != x || fields[1] != "a"+text {
			t.Fatalf("%v and %q became %q", x, text, fields)
		}
	})
}

func TestOpenTakesEachLevel(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{Pinned: func(v column.View) map[string]string { return map[string]string{"of": string(v)} }}, rows(3), rows(4))
	alone := filepath.Join(t.TempDir(), "alone.parquet")
	check(t, os.Link(filepath.Join(dir, "flows", "part-00001.parquet"), alone))
	for path, want := range map[string]int64{dir: 7, filepath.Join(dir, "flows"): 7, alone: 4} {
		d, _ := read(t, path)
		if d.Rows(column.Flows) != want || d.Settings(column.Flows)["of"] != "flows" || !slices.Equal(d.Columns(column.Flows), everyType) {
			t.Errorf("%s: %d rows, settings %v, columns %v", path, d.Rows(column.Flows), d.Settings(column.Flows), d.Columns(column.Flows))
		}
		wantError(t, d.Require(column.Windows), "has no windows view, only flows")
		wantError(t, d.Scan(t.Context(), column.Flows, []string{"absent"}, nil), `no column "absent"`)
	}
}

func scanAll(path string) error {
	d, err := Open(path)
	if err != nil {
		return err
	}
	return d.Scan(context.Background(), d.Views()[0], nil, func(*column.Batch) error { return nil })
}

func TestBadDataIsRefusedByName(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "d")
	part := filepath.Join(dir, "flows", "part-00000.parquet")
	for text, x := range map[string]float64{"null or NaN": math.NaN(), "infinite": math.Inf(1)} {
		b := rows(10)
		b.Vectors[4].Floats[7] = float32(x)
		write(t, dir, Options{Overwrite: true}, b)
		wantError(t, scanAll(dir), text)
	}
	write(t, dir, Options{Overwrite: true}, rows(10))
	wantError(t, scanAll(root), "holds some: name one")
	data, err := os.ReadFile(part)
	check(t, err)
	data[50] ^= 1
	check(t, os.WriteFile(part, data, 0o600))
	wantError(t, scanAll(dir), part+`: column "start_time"`)
	check(t, os.Truncate(part, 100))
	wantError(t, scanAll(dir), part+": not a complete Parquet file")
	check(t, os.WriteFile(filepath.Join(dir, ManifestName), []byte(`{"manifest_version": 2, "views": 1}`), 0o600))
	wantError(t, scanAll(dir), "use a newer Weir")
}

func TestHash(t *testing.T) {
	hash := func(content string) Input {
		in := Input{Name: filepath.Join(t.TempDir(), "f")}
		check(t, os.WriteFile(in.Name, []byte(content), 0o600))
		check(t, in.Hash(t.Context(), true))
		return in
	}
	if in := hash("abc"); in.Size != 3 || in.SHA256 != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" {
		t.Errorf("%+v", in)
	}
	long := strings.Repeat("x", 1<<20)
	if a := hash(long + "a").SampledHash; a != hash(long+"a").SampledHash || a == hash(long+"b").SampledHash || a == hash("").SampledHash {
		t.Error("the sampled hash does not follow the content")
	}
}
