package datasets

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"weir/datasets/internal/vector"
	"weir/features/column"
	"weir/internal/testenv"
)

var everyType = []column.Column{
	{Name: "start_time", Type: column.Time, Role: column.Identifier},
	{Name: "src_ip", Type: column.Text, Role: column.Identifier},
	{Name: "small", Type: column.Int32, Role: column.Feature, Unit: "packets", Revision: 2},
	{Name: "large", Type: column.Int64, Role: column.Feature},
	{Name: "mean", Type: column.Float32, Role: column.Feature},
	{Name: "sizes", Type: column.List, Role: column.Feature},
	{Name: "label", Type: column.Text, Role: column.Label},
}

// randomBatch has numbers over their whole range, or else zeros, and sources from a pool.
func randomBatch(r *rand.Rand, rows, sources int, zero bool) *column.Batch {
	b := column.NewBatch(everyType)
	b.Len = rows
	v, scale := b.Vectors, int64(1)
	if zero {
		scale, v[2].Zero, v[3].Zero, v[4].Zero = 0, true, true, true
	}
	for range rows {
		v[0].Ints = append(v[0].Ints, 1.7e15+r.Int64N(1e9))
		v[1].AppendText(fmt.Sprint("host", r.IntN(sources)))
		v[2].Ints = append(v[2].Ints, scale*int64(int32(r.Uint32())))
		v[3].Ints = append(v[3].Ints, scale*int64(r.Uint64()))
		v[4].Floats = append(v[4].Floats, float32(scale)*r.Float32())
		for range r.IntN(4) * int(scale) {
			v[5].Ints = append(v[5].Ints, r.Int64N(3000)-1500)
		}
		v[5].Ends = append(v[5].Ends, int32(len(v[5].Ints)))
		v[6].AppendText([]string{"benign", "attack", ""}[r.IntN(40)/19])
	}
	return b
}

func collect(all, b *column.Batch) {
	for i, c := range b.Columns {
		if b.Len > 0 {
			vector.AppendRange(&all.Vectors[i], &b.Vectors[i], c.Type, 0, b.Len)
		}
	}
	all.Len += b.Len
}

func TestSidesWithinADataset(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, Options{}, rows(3))
	write(t, filepath.Join(dir, Train), Options{}, rows(2))
	check(t, os.WriteFile(filepath.Join(dir, "test.parquet"), nil, 0o600))
	for side, want := range map[string]string{Train: filepath.Join(dir, Train), Test: dir} {
		if got, _ := Side(dir, side); got != want {
			t.Errorf("%s is %s", side, got)
		}
	}
}

type fataler interface {
	Helper()
	Fatal(...any)
}

func check(t fataler, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write puts each batch in a part of its own.
func write(t fataler, dir string, options Options, batches ...*column.Batch) {
	t.Helper()
	w, err := Create(dir, options)
	check(t, err)
	for i, b := range batches {
		check(t, w.Part(column.Flows, i).Write(b))
	}
	check(t, w.Commit(&Manifest{}))
}

func read(t fataler, path string) (*Dataset, *column.Batch) {
	t.Helper()
	d, err := Open(path)
	check(t, err)
	all := column.NewBatch(d.Columns(column.Flows))
	check(t, d.Scan(context.Background(), column.Flows, nil, func(b *column.Batch) error {
		collect(all, b)
		return nil
	}))
	return d, all
}

func sameRows(a, b *column.Batch) bool {
	return a.Len == b.Len && slices.Equal(a.Columns, b.Columns) && slices.EqualFunc(a.Vectors, b.Vectors, func(x, y column.Vector) bool {
		return slices.Equal(x.Ints, y.Ints) && slices.Equal(x.Floats, y.Floats) && slices.Equal(x.Bytes, y.Bytes) && slices.Equal(x.Ends, y.Ends)
	})
}

func TestRowsComeBackAsWritten(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "d")
	testenv.Check(t, func(t *rapid.T) {
		check(t, os.RemoveAll(dir))
		r := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		w, err := Create(dir, Options{})
		check(t, err)
		want, batches := column.NewBatch(everyType), rapid.IntRange(1, 5).Draw(t, "batches")
		for i := range batches {
			rows := rapid.SampledFrom([]int{0, 1, 9, 300, 4096, 5000}).Draw(t, "rows")
			b := randomBatch(r, rows, rapid.SampledFrom([]int{1, 3, 1e6}).Draw(t, "sources"), rapid.Bool().Draw(t, "zero"))
			check(t, w.Part(column.Flows, i/4).Write(b))
			collect(want, b)
		}
		check(t, w.Commit(&Manifest{}))
		d, got := read(t, dir)
		if !sameRows(want, got) {
			t.Fatal("the rows differ")
		}
		classes := map[string]int64{}
		for i := range want.Len {
			classes[string(want.Vectors[6].Text(i))]++
		}
		view := d.Manifest.Views[column.Flows]
		if diff := cmp.Diff(classes, view.Classes, cmpopts.EquateEmpty()); diff != "" || view.Rows != int64(want.Len) {
			t.Fatalf("the manifest has %d of %d rows; classes: %s", view.Rows, want.Len, diff)
		}
	})
}

func TestSeveralRowGroups(t *testing.T) {
	dir, r := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	want := randomBatch(r, 300_000, 1e6, false)
	collect(want, randomBatch(r, 20_000, 2, true))
	write(t, dir, Options{}, want)
	if _, got := read(t, dir); !sameRows(want, got) {
		t.Error("the rows differ")
	}
}
