package topic

import (
	"sync"
	"unsafe"

	"weir/capture"
)

const (
	pieceSize = 2 * maxFrame
	// itemCost is what a record takes besides its frame. A mark takes less.
	itemCost = int(unsafe.Sizeof(capture.Record{}))
)

// A backlog is a bounded queue of packets and marks, with gaps where it was full.
type backlog struct {
	pieces []*piece
	limit  int
	step   int64 // of the last mark

	// The open gap: its packets, and one mark that stands for all of its own.
	drops   int64
	skipped *capture.Mark

	dropped int64 // in all gaps
}

// A piece is a copy of a stretch of the stream.
type piece struct {
	capture.Chunk
	data  []byte
	drops int64 // just before it
}

var pieces = sync.Pool{New: func() any { return &piece{data: make([]byte, 0, pieceSize)} }}

func (p *piece) fits(frame int) bool {
	return len(p.data)+min(frame, maxFrame)+(len(p.Records)+len(p.Marks)+1)*itemCost <= pieceSize
}

func (p *piece) release() {
	p.Records, p.Marks, p.data = p.Records[:0], p.Marks[:0], p.data[:0]
	pieces.Put(p)
}

func newBacklog(bytes int64) backlog { return backlog{limit: int(max(bytes/pieceSize, 1))} }

func (b *backlog) inGap() bool { return b.drops > 0 || b.skipped != nil }

func (b *backlog) lastFits(frame int) bool {
	return !b.inGap() && len(b.pieces) > 0 && b.pieces[len(b.pieces)-1].fits(frame)
}

func (b *backlog) roomFor(frame int) bool { return len(b.pieces) < b.limit || b.lastFits(frame) }

// tail returns a piece with room for a frame, or nil. A new piece ends a gap.
func (b *backlog) tail(frame int) *piece {
	if !b.roomFor(frame) {
		return nil
	} else if !b.lastFits(frame) {
		p := pieces.Get().(*piece)
		if p.drops = b.drops; b.skipped != nil {
			p.Marks = append(p.Marks, *b.skipped)
		}
		b.pieces, b.drops, b.skipped = append(b.pieces, p), 0, nil
	}
	return b.pieces[len(b.pieces)-1]
}

// add copies the first records, and returns how many. It takes none if it is full.
func (b *backlog) add(records []capture.Record) int {
	p := b.tail(len(records[0].Data))
	for i, r := range records {
		if p == nil || !p.fits(len(r.Data)) {
			return i
		}
		from := len(p.data)
		p.data = append(p.data, r.Data[:min(len(r.Data), maxFrame)]...)
		r.Data = p.data[from:]
		p.Records = append(p.Records, r)
	}
	return len(records)
}

func (b *backlog) drop(packets int) {
	b.drops, b.dropped = b.drops+int64(packets), b.dropped+int64(packets)
}

func (b *backlog) mark(m capture.Mark) {
	b.step = m.Step
	if p := b.tail(0); p != nil {
		m.At = len(p.Records)
		p.Marks = append(p.Marks, m)
	} else {
		b.skipped = &capture.Mark{Step: m.Step, Restart: m.Restart || b.skipped != nil && b.skipped.Restart}
	}
}

// take returns the oldest piece, or nil.
func (b *backlog) take() *piece {
	if len(b.pieces) == 0 && b.inGap() {
		b.tail(0) // readers hear of the gap even if nothing follows it
	}
	if len(b.pieces) == 0 {
		return nil
	}
	p := b.pieces[0]
	b.pieces[0], b.pieces = nil, b.pieces[1:]
	return p
}
