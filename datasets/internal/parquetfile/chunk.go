package parquetfile

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"weir/features/column"
)

// A chunk is one column of the open row group.
//
// Integers and times are delta-packed, floats are plain under Snappy, and text
// has a dictionary for as long as that stays small. docs/datasets.md has the
// measurements behind these choices.
type chunk struct {
	column.Column
	pages pages

	// The values that are in no page yet: some zeros, or else one of the rest.
	zeros  int
	ints   []int32 // Int32, and the items of a List
	longs  []int64
	floats []float32
	text   text
	// A List has two levels for each item or empty row.
	repetition, definition []byte

	zeroPage    pages // a full page of zeros, once one was met
	first, last int64 // the bounds of a Time, by which readers skip row groups
}

// add takes the rows from..to of v.
func (c *chunk) add(v *column.Vector, from, to int) {
	if v.Zero && c.Numeric() && len(c.ints)+len(c.longs)+len(c.floats) == 0 {
		c.zeros += to - from
		return
	}
	c.spellZeros()
	switch c.Type {
	case column.Int32:
		c.ints = appendConverted(c.ints, v.Ints[from:to])
	case column.Int64, column.Time:
		c.longs = append(c.longs, v.Ints[from:to]...)
	case column.Float32:
		c.floats = append(c.floats, v.Floats[from:to]...)
	case column.Text:
		c.text.add(v, from, to)
	case column.List:
		for i := from; i < to; i++ {
			c.addList(v.List(i))
		}
	}
}

func (c *chunk) addList(items []int64) {
	c.ints = appendConverted(c.ints, items)
	c.repetition = append(c.repetition, 0)
	c.definition = append(c.definition, byte(min(len(items), 1)))
	for range len(items) - 1 {
		c.repetition = append(c.repetition, 1)
		c.definition = append(c.definition, 1)
	}
}

func (c *chunk) spellZeros() {
	switch c.Type {
	case column.Int32:
		c.ints = append(c.ints, make([]int32, c.zeros)...)
	case column.Int64:
		c.longs = append(c.longs, make([]int64, c.zeros)...)
	default:
		c.floats = append(c.floats, make([]float32, c.zeros)...)
	}
	c.zeros = 0
}

func (c *chunk) endPage(e *encoder, rows int) {
	if c.zeros < pageRows {
		c.encode(e, &c.pages, rows)
		return
	}
	if c.zeroPage.values == 0 {
		c.encode(e, &c.zeroPage, rows)
	}
	c.pages.add(&c.zeroPage)
	c.zeros = 0
}

func (c *chunk) encode(e *encoder, to *pages, rows int) {
	c.spellZeros()
	how := c.encodings()[0]
	switch c.Type {
	case column.Int32:
		e.body = e.must(parquet.DeltaBinaryPacked.EncodeInt32(e.body, c.ints))
	case column.Time:
		if to.values == 0 {
			c.first, c.last = c.longs[0], c.longs[0]
		}
		c.first, c.last = min(c.first, slices.Min(c.longs)), max(c.last, slices.Max(c.longs))
		fallthrough
	case column.Int64:
		e.body = e.must(parquet.DeltaBinaryPacked.EncodeInt64(e.body, c.longs))
	case column.Float32:
		e.body = e.must(parquet.Plain.EncodeFloat(e.body, c.floats))
	case column.Text:
		how = c.text.encode(e)
	case column.List:
		rows = len(c.definition)
		e.body = e.appendLevels(e.appendLevels(e.body[:0], c.repetition), c.definition)
		e.spare = e.must(parquet.DeltaBinaryPacked.EncodeInt32(e.spare, c.ints))
		e.body = append(e.body, e.spare...)
	}
	e.dataPage(to, e.body, rows, how, c.codec())
	c.ints, c.longs, c.floats = c.ints[:0], c.longs[:0], c.floats[:0]
	c.repetition, c.definition = c.repetition[:0], c.definition[:0]
}

// encodings lists those in use, the values' own first.
func (c *chunk) encodings() []format.Encoding {
	switch {
	case c.Type == column.Text && c.text.used > 0:
		return []format.Encoding{format.Plain, format.RLEDictionary}
	case c.Type == column.Text || c.Type == column.Float32:
		return []format.Encoding{format.Plain}
	}
	return []format.Encoding{format.DeltaBinaryPacked, format.RLE}
}

func (c *chunk) codec() format.CompressionCodec {
	if c.Type == column.Float32 {
		return format.Snappy
	}
	return format.Uncompressed
}

// flush writes the pages out and describes them.
func (c *chunk) flush(w *Writer) format.ColumnMetaData {
	meta := format.ColumnMetaData{
		Type: physical[c.Type], Encoding: c.encodings(), PathInSchema: []string{c.Name},
		Codec: c.codec(), NumValues: int64(c.pages.values),
	}
	start := w.offset
	switch c.Type {
	case column.Text:
		if c.text.used > 0 {
			var p pages
			w.encoder.dictionaryPage(&p, c.text.words, c.text.used, c.codec())
			meta.DictionaryPageOffset = start
			w.write(p.data...)
		}
		c.text.forget()
	case column.List:
		meta.PathInSchema = append(meta.PathInSchema, listGroup, listItem)
	case column.Time:
		meta.Statistics.MinValue = binary.LittleEndian.AppendUint64(nil, uint64(c.first))
		meta.Statistics.MaxValue = binary.LittleEndian.AppendUint64(nil, uint64(c.last))
	}
	meta.DataPageOffset = w.offset
	w.write(c.pages.data...)
	meta.TotalCompressedSize = w.offset - start
	meta.TotalUncompressedSize = meta.TotalCompressedSize + int64(c.pages.saved)
	c.pages, c.zeroPage = pages{data: c.pages.data[:0]}, pages{}
	return meta
}

type number interface {
	int32 | int64 | uint32 | float32 | float64
}

func appendConverted[To, From number](dst []To, src []From) []To {
	n := len(dst)
	dst = slices.Grow(dst, len(src))[:n+len(src)]
	tail := dst[n:][:len(src)]
	for i, x := range src {
		tail[i] = To(x)
	}
	return dst
}
