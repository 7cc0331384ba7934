// Package vector copies and compares the rows of column vectors.
package vector

import (
	"bytes"

	"weir/features/column"
)

// Run returns how many rows of a Text column, from the given one on, are known
// to equal it: at least one. Under a flood that is most columns' every row.
func Run(v *column.Vector, row int) int {
	const most = 256 // bounds the work that a failed comparison wastes
	word := v.Text(row)
	ends := v.Ends[row:min(row+most, len(v.Ends))]
	if len(ends) == 1 || !bytes.Equal(word, v.Text(row+1)) {
		return 1
	}
	size, n := int32(len(word)), 2
	for n < len(ends) && ends[n]-ends[n-1] == size {
		n++
	}
	// Rows of one size are equal if their bytes equal themselves shifted by a row.
	all := v.Bytes[ends[0]-size : ends[n-1]]
	if bytes.Equal(all[size:], all[:len(all)-len(word)]) {
		return n
	}
	for n = 2; bytes.Equal(word, v.Text(row+n)); {
		n++
	}
	return n
}

// AppendRange appends the rows from..to of src to dst.
func AppendRange(dst, src *column.Vector, t column.Type, from, to int) {
	switch t {
	case column.Float32:
		dst.Floats = append(dst.Floats, src.Floats[from:to]...)
	case column.Text:
		dst.Bytes, dst.Ends = appendRagged(dst.Bytes, dst.Ends, src.Bytes, src.Ends, from, to)
	case column.List:
		dst.Ints, dst.Ends = appendRagged(dst.Ints, dst.Ends, src.Ints, src.Ends, from, to)
	default:
		dst.Ints = append(dst.Ints, src.Ints[from:to]...)
	}
}

func appendRagged[T any](items []T, ends []int32, srcItems []T, srcEnds []int32, from, to int) ([]T, []int32) {
	var start int32
	if from > 0 {
		start = srcEnds[from-1]
	}
	shift, n := int32(len(items))-start, len(ends)
	ends = append(ends, srcEnds[from:to]...)
	if shift != 0 {
		for i := n; i < len(ends); i++ {
			ends[i] += shift
		}
	}
	return append(items, srcItems[start:srcEnds[to-1]]...), ends
}

// AppendRows appends the given rows of src to dst.
func AppendRows(dst, src *column.Vector, t column.Type, rows []int32) {
	switch t {
	case column.Float32:
		dst.Floats = gather(dst.Floats, src.Floats, rows)
	case column.Text:
		for _, row := range rows {
			dst.Bytes = append(dst.Bytes, src.Text(int(row))...)
			dst.Ends = append(dst.Ends, int32(len(dst.Bytes)))
		}
	case column.List:
		for _, row := range rows {
			dst.Ints = append(dst.Ints, src.List(int(row))...)
			dst.Ends = append(dst.Ends, int32(len(dst.Ints)))
		}
	default:
		dst.Ints = gather(dst.Ints, src.Ints, rows)
	}
}

func gather[T any](dst, src []T, rows []int32) []T {
	for _, row := range rows {
		dst = append(dst, src[row])
	}
	return dst
}
