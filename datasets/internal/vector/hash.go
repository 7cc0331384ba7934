package vector

import (
	"math"

	"weir/features/column"
)

// Mix adds x to the hash h. It is the same in every process, so that a seed
// gives one result. The steps are SplitMix64's.
func Mix(h, x uint64) uint64 {
	h = (h ^ x) + 0x9e3779b97f4a7c15
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}

// HashText is FNV-1a.
func HashText[T string | []byte](text T) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(text) {
		h = (h ^ uint64(text[i])) * 1099511628211
	}
	return h
}

// HashInto mixes each row of a column into that row's hash. A whole number
// hashes alike as an integer and as a float, since pandas turns one into the other.
func HashInto(hashes []uint64, v *column.Vector, t column.Type) {
	switch t {
	case column.Float32:
		for i, x := range v.Floats {
			bits := uint64(int64(x))
			if float32(int64(x)) != x {
				bits = math.Float64bits(float64(x))
			}
			hashes[i] = Mix(hashes[i], bits)
		}
	case column.Text:
		for i := range hashes {
			hashes[i] = Mix(hashes[i], HashText(v.Text(i)))
		}
	case column.List:
		for i := range hashes {
			h := Mix(hashes[i], uint64(len(v.List(i))))
			for _, x := range v.List(i) {
				h = Mix(h, uint64(x))
			}
			hashes[i] = h
		}
	default:
		for i, x := range v.Ints {
			hashes[i] = Mix(hashes[i], uint64(x))
		}
	}
}
