package datasets

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"weir/features/column"
)

// flowLike has 100 columns. Of a flood's numbers 65 are zero, 3 are random and the rest constant.
func flowLike(r *rand.Rand, flood bool) *column.Batch {
	const rows = 1024
	b := &column.Batch{Len: rows}
	add := func(t column.Type, zero bool, row func(*column.Vector)) {
		v := column.Vector{Zero: zero}
		for range rows {
			row(&v)
		}
		b.Columns, b.Vectors = append(b.Columns, column.Column{Name: fmt.Sprint("c", len(b.Columns)), Type: t}), append(b.Vectors, v)
	}
	add(column.Text, false, func(v *column.Vector) {
		v.AppendText(fmt.Sprint(r.IntN(224), ".", r.IntN(256), ".", r.IntN(256), ".", r.IntN(256)))
	})
	add(column.Text, false, func(v *column.Vector) {
		v.AppendText("1:" + base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint64(make([]byte, 12), r.Uint64())))
	})
	for _, text := range []string{"198.51.100.20", "evicted", "syn_flood"} {
		add(column.Text, false, func(v *column.Vector) { v.AppendText(text) })
	}
	for range 2 {
		add(column.Time, false, func(v *column.Vector) { v.Ints = append(v.Ints, 1.7e15+r.Int64N(1e5)) })
	}
	for i := range 93 {
		t := []column.Type{column.Int32, column.Float32, column.Int64, column.Float32, column.Int32}[i%5]
		add(t, flood && i >= 28, func(v *column.Vector) {
			x := math.Exp(r.Float64() * float64(2+i%13))
			if flood && i >= 3 {
				x = float64(max(28-i, 0))
			}
			if t == column.Float32 {
				v.Floats = append(v.Floats, float32(x))
			} else {
				v.Ints = append(v.Ints, int64(x))
			}
		})
	}
	return b
}

func BenchmarkWrite(b *testing.B) {
	for _, format := range []Format{Parquet, CSV} {
		for _, shape := range []string{"flood", "varied"} {
			b.Run(string(format)+"/"+shape, func(b *testing.B) {
				r := rand.New(rand.NewPCG(1, 1))
				var batches [4]*column.Batch
				for i := range batches {
					batches[i] = flowLike(r, shape == "flood")
				}
				w, err := Create(b.TempDir(), Options{Format: format})
				check(b, err)
				defer w.Abort()
				part := w.Part(column.Flows, 0)
				for i := 0; b.Loop(); i++ {
					check(b, part.Write(batches[i%len(batches)]))
				}
				b.ReportMetric(float64(b.Elapsed())/float64(part.rows), "ns/row")
			})
		}
	}
}

func BenchmarkScan(b *testing.B) {
	dir, batch := b.TempDir(), flowLike(rand.New(rand.NewPCG(1, 1)), false)
	all := column.NewBatch(batch.Columns)
	for range 128 {
		collect(all, batch)
	}
	write(b, dir, Options{}, all)
	for b.Loop() {
		check(b, scanAll(dir))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*all.Len), "ns/row")
}

func BenchmarkTenRows(b *testing.B) {
	dir, batch := b.TempDir(), flowLike(rand.New(rand.NewPCG(1, 1)), false)
	ten := column.NewBatch(batch.Columns)
	batch.Len = 10
	collect(ten, batch)
	for b.Loop() {
		write(b, dir, Options{Overwrite: true}, ten)
	}
}
