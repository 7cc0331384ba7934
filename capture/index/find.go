package index

import (
	"cmp"
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"sort"

	"weir/capture/match"
	"weir/capture/pcap"
)

// A Stretch is a piece of a capture, up to but without the offset End.
type Stretch struct {
	pcap.Position
	End int64
}

// All is the stretch that is the whole of any capture.
var All = Stretch{End: math.MaxInt64}

// Find returns, in order, stretches that hold every packet that q selects, and
// with q.Fragments every fragment. Two that are at most gap bytes apart are joined.
func (x *Index) Find(q *match.Query, gap int64) (found []Stretch, err error) {
	if !q.Overlaps(x.first, x.last) {
		return nil, nil
	}
	err = x.sections(func(section *section) error {
		if !q.Overlaps(section.first, section.last) {
			return nil
		}
		s := search{Index: x, section: section, known: map[keyRange]*blockSet{}}
		set := s.query(q)
		if s.err != nil || set == none {
			return s.err
		}
		return x.blocks(section, func(i int, b block) {
			switch last := len(found) - 1; {
			case !set.has(i) || !q.Overlaps(b.first, b.last):
			case last >= 0 && b.offset-found[last].End <= gap:
				found[last].End = b.offset + b.size
			default:
				found = append(found, Stretch{pcap.Position{Offset: b.offset, Preamble: section.preambles[b.preamble]}, b.offset + b.size})
			}
		})
	})
	if x.whole && len(found) > 0 {
		found = []Stretch{All}
	}
	return found, err
}

// A blockSet is some of a section's blocks.
type blockSet [maxBlocks / 64]uint64

var none blockSet

func every() (s blockSet) {
	for i := range s {
		s[i] = ^uint64(0)
	}
	return s
}

func (s *blockSet) has(block int) bool { return s[block/64]>>(block%64)&1 != 0 }

func (s *blockSet) add(t *blockSet) {
	for i := range s {
		s[i] |= t[i]
	}
}

// A search looks keys up in one section.
type search struct {
	*Index
	section *section
	known   map[keyRange]*blockSet
	err     error
}

func (s *search) query(q *match.Query) (set blockSet) {
	start := every()
	if len(q.IDs) > 0 {
		ranges := []keyRange{{crowdedMark, crowdedMark}}
		for _, id := range q.IDs {
			ranges = append(ranges, around(idKey([]byte(id)), 0))
		}
		s.narrow(&start, ranges)
	}
	if len(q.Any) == 0 {
		set = start
	}
	for i := range q.Any {
		m, met := &q.Any[i], start
		for _, ranges := range [...][]keyRange{addresses(m.Src), addresses(m.Dst), ports(m.SrcPorts), ports(m.DstPorts), protocols(m.Protocols)} {
			s.narrow(&met, ranges)
		}
		set.add(&met)
	}
	if q.Fragments {
		set.add(s.lookUp(keyRange{fragmentMark, fragmentMark}))
	}
	return set
}

func addresses(prefixes []netip.Prefix) (ranges []keyRange) {
	for _, p := range prefixes {
		ranges = appendPrefix(ranges, p)
	}
	return ranges
}

func ports(list []match.Range) (ranges []keyRange) {
	for _, r := range list {
		ranges = append(ranges, keyRange{portKey(r.Low), portKey(r.High)})
	}
	return ranges
}

func protocols(list match.Protocols) (ranges []keyRange) {
	for _, p := range list {
		ranges = append(ranges, around(firstProtocol+key(p), 0))
	}
	return ranges
}

// narrow keeps the blocks that have a key in one of the ranges, if there are any ranges.
func (s *search) narrow(set *blockSet, ranges []keyRange) {
	if len(ranges) == 0 || *set == none {
		return
	}
	var having blockSet
	for _, r := range ranges {
		having.add(s.lookUp(r))
	}
	for i := range set {
		set[i] &= having[i]
	}
}

func (s *search) lookUp(r keyRange) *blockSet {
	if s.known[r] == nil {
		low, high, pages := uint64(r.low)<<blockBits, uint64(r.high)<<blockBits|(maxBlocks-1), s.section.pages
		pages = pages[:sort.Search(len(pages), func(i int) bool { return pages[i].first > high })]
		from, exact := slices.BinarySearchFunc(pages, low, func(p page, low uint64) int { return cmp.Compare(p.first, low) })
		if !exact && from > 0 && key(pages[from-1].first>>blockBits)>>32 == r.low>>32 { // no page spans two tables
			from--
		}
		s.known[r] = &blockSet{}
		s.err = cmp.Or(s.err, s.postings(pages[from:], low, high, s.known[r]))
	}
	return s.known[r]
}

// postings adds the blocks of the postings from low to high, with one read of pages that follow each other.
func (x *Index) postings(pages []page, low, high uint64, into *blockSet) error {
	if len(pages) == 0 {
		return nil
	}
	first, last := pages[0], pages[len(pages)-1]
	data, err := x.read(extent{first.offset, last.offset + last.size - first.offset})
	if err != nil {
		return err
	}
	for _, p := range pages {
		gaps, err := unseal(data[p.offset-first.offset:][:p.size])
		if err != nil {
			return err
		}
		for posting := p.first; posting <= high; {
			if posting >= low {
				into[posting%maxBlocks/64] |= 1 << (posting % 64)
			}
			gap, size := binary.Uvarint(gaps)
			if size <= 0 {
				break
			}
			posting, gaps = posting+gap, gaps[size:]
		}
	}
	return nil
}
