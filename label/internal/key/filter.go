package key

import "math/bits"

// A Filter is a set of hashes that may claim a few that were never added. It is
// small enough to stay in the cache, and spares most look-ups in a real table.
type Filter struct {
	words []uint64
	shift uint
}

// NewFilter returns an empty filter with room for n hashes.
func NewFilter(n int) Filter {
	width := min(bits.Len(uint(n/4)), 21)
	return Filter{make([]uint64, 1<<width), uint(63 - width)}
}

func mask(hash uint64) uint64 { return 1<<(hash>>1&63) | 1<<(hash>>7&63) }

// Add adds a hash, whose lowest bit is ignored.
func (f Filter) Add(hash uint64) { f.words[hash>>1>>(f.shift&63)] |= mask(hash) }

// Has reports whether the hash may have been added.
func (f Filter) Has(hash uint64) bool { return mask(hash)&^f.words[hash>>1>>(f.shift&63)] == 0 }
