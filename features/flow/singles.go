package flow

import (
	"iter"
	"unsafe"

	"weir/capture/packet"
	"weir/features/tag"
)

// A single is a flow of one packet so far.
type single struct {
	Header  packet.Header
	Step    int64 // in which it came
	Tag     tag.Tag
	hash    uint32
	Written bool // a window has written its row, and it only keeps the direction
	vacant  bool // it has become a full flow
}

const (
	singlesPerPage = 256
	sparePages     = 32        // are kept, since a step's singles leave at once
	singleMask     = 1<<30 - 1 // numbers wrap here, to fit the index
)

// singles is a queue in order of arrival, which is also the order of expiry and eviction.
type singles struct {
	pages      [][]single
	spare      [][]single
	head, tail uint32 // numbers of the oldest and the next
	written    uint32 // how many from the head need no row
}

func (q *singles) len() uint32 { return (q.tail - q.head) & singleMask }

func (q *singles) size() int64 {
	pages := (q.len() + singlesPerPage - 1) / singlesPerPage
	return int64(pages) * singlesPerPage * int64(unsafe.Sizeof(single{})+indexCost)
}

func (q *singles) at(n uint32) *single {
	return &q.pages[(n-q.head&^(singlesPerPage-1))&singleMask/singlesPerPage][n%singlesPerPage]
}

func (q *singles) push(h *packet.Header, hash uint32, label tag.Tag, step int64) (n uint32) {
	if n = q.tail; n%singlesPerPage == 0 {
		if len(q.spare) == 0 {
			q.spare = append(q.spare, make([]single, singlesPerPage))
		}
		q.pages, q.spare = append(q.pages, q.spare[len(q.spare)-1]), q.spare[:len(q.spare)-1]
	}
	s := &q.pages[len(q.pages)-1][n%singlesPerPage]
	s.Header = *h
	s.Step, s.Tag, s.hash, s.Written, s.vacant = step, label, hash, false, false
	q.tail = (n + 1) & singleMask
	return n
}

// oldest returns the number of the head, and up to limit singles from there
// that are vacant or came before a step.
func (q *singles) oldest(limit int, before int64) (uint32, []single) {
	if q.len() == 0 {
		return 0, nil
	}
	page := q.pages[0][q.head%singlesPerPage:]
	page = page[:min(len(page), limit, int(q.len()))]
	for i := range page {
		if page[i].Step >= before && !page[i].vacant {
			return q.head, page[:i]
		}
	}
	return q.head, page
}

// pop drops n singles, which oldest returned.
func (q *singles) pop(n int) {
	q.head, q.written = (q.head+uint32(n))&singleMask, q.written-min(q.written, uint32(n))
	if q.head%singlesPerPage == 0 {
		if len(q.spare) < sparePages {
			q.spare = append(q.spare, q.pages[0])
		}
		q.pages[0], q.pages = nil, q.pages[1:]
	}
}

// from yields the singles after the first so many.
func (q *singles) from(skip uint32) iter.Seq[*single] {
	return func(yield func(*single) bool) {
		for i := skip; i < q.len(); i++ {
			if s := q.at(q.head + i); !s.vacant && !yield(s) {
				return
			}
		}
	}
}

// unwritten yields the singles that came since it was last called.
func (q *singles) unwritten() iter.Seq[*single] {
	skip := q.written
	q.written = q.len()
	return q.from(skip)
}
