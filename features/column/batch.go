package column

import (
	"slices"

	"weir/features/tag"
)

// A Batch holds rows column by column. Its maker reuses it, so it is valid only
// during the call that it is passed to.
type Batch struct {
	Columns []Column
	Vectors []Vector // one for each column
	Len     int
	// Tags holds each row's tag counts if the packets were tagged. A flow has
	// one count, for its lowest tag. A window counts the packets of its last
	// second, tag.None included.
	Tags [][]tag.Count
}

// NewBatch returns an empty batch of the given columns.
func NewBatch(columns []Column) *Batch {
	return &Batch{Columns: columns, Vectors: make([]Vector, len(columns))}
}

// Index returns the position of the named column, or -1.
func (b *Batch) Index(name string) int {
	return slices.IndexFunc(b.Columns, func(c Column) bool { return c.Name == name })
}

// Reset empties the batch and keeps its memory.
func (b *Batch) Reset() {
	for i := range b.Vectors {
		b.Vectors[i].Reset()
	}
	b.Len, b.Tags = 0, b.Tags[:0]
}

// A Vector holds one column's values, in the fields that its type uses.
type Vector struct {
	Ints   []int64   // Int32, Int64, Time, and the items of a List
	Floats []float32 // Float32
	Bytes  []byte    // Text
	Ends   []int32   // where each row ends in Bytes (Text) or Ints (List)
	// Zero promises that all values of a numeric column are 0. They are there
	// all the same, so it is only a shortcut: a flood's rows are mostly zeros.
	Zero bool
}

// Reset empties the vector and keeps its memory.
func (v *Vector) Reset() {
	*v = Vector{Ints: v.Ints[:0], Floats: v.Floats[:0], Bytes: v.Bytes[:0], Ends: v.Ends[:0]}
}

// Text returns row i of a Text column.
func (v *Vector) Text(i int) []byte { return v.Bytes[v.start(i):v.Ends[i]] }

// List returns row i of a List column.
func (v *Vector) List(i int) []int64 { return v.Ints[v.start(i):v.Ends[i]] }

// Number returns row i of a numeric column as a model sees it.
func (v *Vector) Number(i int) float32 {
	if len(v.Floats) > 0 {
		return v.Floats[i]
	}
	return float32(v.Ints[i])
}

// AppendText adds a row to a Text column.
func (v *Vector) AppendText(s string) {
	v.Bytes = append(v.Bytes, s...)
	v.Ends = append(v.Ends, int32(len(v.Bytes)))
}

func (v *Vector) start(i int) int32 {
	if i == 0 {
		return 0
	}
	return v.Ends[i-1]
}
