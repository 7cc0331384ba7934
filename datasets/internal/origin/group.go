package origin

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

// Groups yields the rows that share a hash, in the order of the hashes. Rows
// for which keep returns false take no part; it is called for all rows before
// the first group, and twice. A group's hashes may be changed once it is yielded.
// It needs 4 bytes a row, far less than a map would.
func Groups(hashes []uint64, keep func(row int) bool) iter.Seq[[]int32] {
	return func(yield func([]int32) bool) {
		// Hashes are even, so their top bits deal the rows into piles that sort in the cache.
		shift := 64 - min(bits.Len(uint(len(hashes)/64)), 14)
		ends := make([]int, 1<<(64-shift)+1)
		for row, h := range hashes {
			if keep(row) {
				ends[h>>shift+1]++
			}
		}
		for i := range ends[1:] {
			ends[i+1] += ends[i]
		}
		rows := make([]int32, ends[len(ends)-1])
		for row, h := range hashes {
			if keep(row) {
				rows[ends[h>>shift]] = int32(row)
				ends[h>>shift]++
			}
		}
		start := 0
		for _, end := range ends[:len(ends)-1] {
			slices.SortFunc(rows[start:end], func(a, b int32) int { return cmp.Compare(hashes[a], hashes[b]) })
			for next := start + 1; start < end; next++ {
				if next == end || hashes[rows[next]] != hashes[rows[start]] {
					if !yield(rows[start:next]) {
						return
					}
					start = next
				}
			}
		}
	}
}
