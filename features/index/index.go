// Package index is an open-addressed hash table from a hash to small numbers.
// The keys stay with the caller, who compares them, so a slot is eight bytes and
// a lookup inlines. It is several times as fast as a map with such keys.
package index

const minSlots = 256

// An Index maps hashes to references. The zero value is not ready: use New.
type Index struct {
	slots []uint64 // hash<<32 | reference+1, or 0
	mask  uint32
	used  int
}

// New returns an empty index.
func New() Index { return Index{slots: make([]uint64, minSlots), mask: minSlots - 1} }

// A Slot is a position in an index. It is valid until the next Insert or Delete.
type Slot uint32

// Find returns the first reference with the hash at or after a slot. Start at
// Slot(hash), and after a wrong key go on at the returned slot plus one.
func (x *Index) Find(hash uint32, from Slot) (ref uint32, at Slot, ok bool) {
	for i := uint32(from); ; i++ {
		s := x.slots[i&x.mask]
		if s == 0 || uint32(s>>32) == hash {
			return uint32(s) - 1, Slot(i), s != 0
		}
	}
}

// Touch reads the first slot of a hash. Touching a run of hashes before looking
// any of them up lets their cache misses overlap.
func (x *Index) Touch(hash uint32) uint64 { return x.slots[hash&x.mask] }

// Guess is Find for the first few slots, with no branch to mispredict. It
// returns the reference plus one, or 0.
func (x *Index) Guess(hash uint32) uint32 {
	slots, mask, key := x.slots, x.mask, uint64(hash)<<32
	// A slot with the hash is less than 1<<32 once the hash is taken out.
	least := min(slots[hash&mask]^key, slots[(hash+1)&mask]^key, slots[(hash+2)&mask]^key, slots[(hash+3)&mask]^key)
	return uint32(least) & uint32((least>>32-1)>>32)
}

// Replace changes the reference in a slot that Find returned.
func (x *Index) Replace(at Slot, ref uint32) {
	s := &x.slots[uint32(at)&x.mask]
	*s = *s>>32<<32 | uint64(ref+1)
}

// Insert adds a reference.
func (x *Index) Insert(hash, ref uint32) {
	if x.used++; 2*x.used > len(x.slots) {
		old := x.slots
		x.slots, x.mask = make([]uint64, 2*len(old)), 2*x.mask+1
		for _, s := range old {
			if s != 0 {
				x.put(s)
			}
		}
	}
	x.put(uint64(hash)<<32 | uint64(ref+1))
}

func (x *Index) put(s uint64) {
	i := uint32(s>>32) & x.mask
	for x.slots[i] != 0 {
		i = (i + 1) & x.mask
	}
	x.slots[i] = s
}

// Delete removes a reference, which must be present.
func (x *Index) Delete(hash, ref uint32) {
	hole := hash & x.mask
	for x.slots[hole] != uint64(hash)<<32|uint64(ref+1) {
		hole = (hole + 1) & x.mask
	}
	// Close the hole with each later entry whose home is not after it.
	for i := (hole + 1) & x.mask; x.slots[i] != 0; i = (i + 1) & x.mask {
		if home := uint32(x.slots[i] >> 32); (i-home)&x.mask >= (i-hole)&x.mask {
			x.slots[hole], hole = x.slots[i], i
		}
	}
	x.slots[hole] = 0
	x.used--
}

// Len returns the number of references.
func (x *Index) Len() int { return x.used }

// Clear removes all references. It gives up memory that they did not need, so
// that one burst does not make every later Clear slow.
func (x *Index) Clear() {
	if len(x.slots) > minSlots && 16*x.used < len(x.slots) {
		x.slots, x.mask = make([]uint64, len(x.slots)/2), x.mask/2
	} else if x.used > 0 {
		clear(x.slots)
	}
	x.used = 0
}
