package parquetfile

import (
	"bytes"
	"testing"

	"weir/features/column"
)

// FuzzReader wants an error or whole batches from any bytes, and never a panic.
func FuzzReader(f *testing.F) {
	b := column.NewBatch([]column.Column{{Name: "t", Type: column.Time}, {Name: "s", Type: column.Text}, {Name: "l", Type: column.List}, {Name: "x", Type: column.Float32}})
	b.Len, b.Vectors = 2, []column.Vector{
		{Ints: []int64{1, 2}}, {Bytes: []byte("abc"), Ends: []int32{1, 3}}, {Ints: []int64{7}, Ends: []int32{0, 1}}, {Floats: []float32{0.5, 3}},
	}
	var file bytes.Buffer
	w := NewWriter(&file, b.Columns, nil)
	if w.Write(b) != nil || w.Close() != nil {
		f.Fatal("cannot write the seed")
	}
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := NewReader(bytes.NewReader(data), int64(len(data)))
		if err != nil {
			return
		}
		_ = r.Scan("file", column.NewBatch(r.Columns), func(b *column.Batch) error {
			for i, v := range b.Vectors {
				if len(v.Ints) != b.Len && len(v.Floats) != b.Len && len(v.Ends) != b.Len {
					t.Fatalf("column %d does not have %d rows", i, b.Len)
				}
			}
			return nil
		})
	})
}
