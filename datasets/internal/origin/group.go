package origin

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

// Groups yields the rows that share a hash, in the order of the hashes. Rows
// for which keep returns false take no part; it is called for all rows before
// the first group, and twice. It needs 4 bytes a row, a tenth of what a map would.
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
		var pile []keyed
		start := 0
		for _, end := range ends[:len(ends)-1] {
			if pile = sortPile(pile[:0], rows[start:end], hashes); !yieldRuns(rows[start:end], pile, yield) {
				return
			}
			start = end
		}
	}
}

type keyed struct {
	hash uint64
	row  int32
}

func sortPile(pile []keyed, rows []int32, hashes []uint64) []keyed {
	for _, row := range rows {
		pile = append(pile, keyed{hashes[row], row})
	}
	slices.SortFunc(pile, func(a, b keyed) int { return cmp.Compare(a.hash, b.hash) })
	for i, k := range pile {
		rows[i] = k.row
	}
	return pile
}

func yieldRuns(rows []int32, pile []keyed, yield func([]int32) bool) bool {
	for start, end := 0, 1; start < len(rows); end++ {
		if end == len(rows) || pile[end].hash != pile[start].hash {
			if !yield(rows[start:end]) {
				return false
			}
			start = end
		}
	}
	return true
}
