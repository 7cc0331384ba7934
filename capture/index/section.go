package index

import (
	"encoding/binary"
	"slices"
)

// maxPostings ends a section early, and so bounds a builder's memory.
const maxPostings = 1 << 20

// A draft is a section that is not written yet.
type draft struct {
	blocks   []block
	postings [tables][]uint64 // in the order of their blocks
}

// reserve makes room for the postings of so many flows. It doubles, since append's small steps took a twentieth of the time.
func (s *draft) reserve(flows int) {
	for table, postings := range s.postings {
		if need := 3*flows + 2; cap(postings)-len(postings) < need {
			s.postings[table] = slices.Grow(postings, len(postings)+need)
		}
	}
}

func (s *draft) full() bool {
	n := 0
	for _, postings := range s.postings {
		n += len(postings)
	}
	return n >= maxPostings || len(s.blocks) == maxBlocks
}

// An encoder writes sections, and notes them in the directory.
type encoder struct {
	directory []byte
	body      []byte // the last section
	scratch   []uint64
}

// encode empties s into body: its blocks, and then its postings in pages.
func (e *encoder) encode(s *draft) {
	all, last := never, int64(0)
	body := appendNumbers(e.body[:0], s.blocks[0].offset)
	for _, b := range s.blocks {
		body, last = appendNumbers(body, b.size, b.first-last, b.last-b.first, b.preamble), b.last
		all.join(b.period)
	}
	body = seal(body, 0)
	e.directory = appendNumbers(e.directory, all.first, all.last, int64(len(body)))

	var pages []byte
	for table, postings := range s.postings {
		for sorted := e.sort(postings, tableBits[table]); len(sorted) > 0; {
			start, first, n := len(body), sorted[0], 1
			for ; n < len(sorted) && len(body)-start < pageSize; n++ {
				if gap := sorted[n] - sorted[n-1]; gap != 0 {
					body = binary.AppendUvarint(body, gap)
				}
			}
			body, sorted = seal(body, start), sorted[n:]
			pages = appendNumbers(pages, int64(first), int64(len(body)-start))
		}
		s.postings[table] = postings[:0]
	}
	e.directory, e.body, s.blocks = appendBytes(e.directory, pages), body, s.blocks[:0]
}

// sort orders postings by so many bits of their keys. It is a stable radix sort,
// so each key's blocks stay in order. The result is valid until the next call.
func (e *encoder) sort(postings []uint64, bits int) []uint64 {
	const maxDigit = 12
	if len(postings) < 1<<9 {
		slices.Sort(postings)
		return postings
	}
	e.scratch = slices.Grow(e.scratch[:0], len(postings))
	from, to := postings, e.scratch[:len(postings)]
	passes := (bits + maxDigit - 1) / maxDigit
	digit := (bits + passes - 1) / passes
	for pass := range passes {
		var starts [1 << maxDigit]uint32
		shift, mask := uint(blockBits+pass*digit)&63, uint64(1<<digit-1)&(1<<maxDigit-1)
		for _, p := range from {
			starts[p>>shift&mask]++
		}
		sum := uint32(0)
		for i, n := range starts[:mask+1] {
			starts[i], sum = sum, sum+n
		}
		for _, p := range from {
			at := &starts[p>>shift&mask]
			to[*at] = p
			*at++
		}
		from, to = to, from
	}
	return from
}
