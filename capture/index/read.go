package index

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"slices"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/store"
)

// tailSize is read at once from an index's end. It holds the summary, and all of a small index.
const tailSize = 8 << 10

// An Index is open for queries. It is not safe for concurrent use.
type Index struct {
	Packets int64
	Style   pcap.Style
	Size    int64 // of the index

	stamp stamp
	period
	whole     bool
	directory extent

	file   store.File
	tail   []byte
	buffer []byte // of the last read
}

type extent struct{ offset, size int64 }

// Open opens the index at path, for a capture as Stat has just described it. The
// capture is not opened. If there is no index, the error is fs.ErrNotExist.
func Open(fsys store.FS, path string, capture fs.FileInfo) (*Index, error) {
	x, err := open(fsys, path)
	if err == nil && x.stamp != stampOf(capture) {
		_ = x.Close()
		return nil, ErrStale
	}
	return x, err
}

func open(fsys store.FS, path string) (*Index, error) {
	info, err := fsys.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, ErrDamaged
	}
	x := &Index{Size: info.Size()}
	if x.file, err = fsys.Open(path); err != nil {
		return nil, err
	}
	if err := x.readSummary(); err != nil {
		_ = x.Close()
		return nil, err
	}
	return x, nil
}

// Times returns those of the capture's earliest and latest packets, if it has any.
func (x *Index) Times() (first, last int64) { return x.first, x.last }

// Close closes the index's file.
func (x *Index) Close() error { return x.file.Close() }

func (x *Index) readSummary() (err error) {
	size := min(x.Size, tailSize)
	if x.tail, err = x.read(extent{x.Size - size, size}); err != nil {
		return err
	}
	x.buffer = nil // the tail keeps it
	end := len(x.tail) - trailerSize
	if end < 0 || string(x.tail[end+8:]) != magic {
		return ErrDamaged
	}
	length, v := int64(le.Uint32(x.tail[end:])), le.Uint32(x.tail[end+4:])
	if v > version {
		return fmt.Errorf("%w: it has format version %d, and this one reads up to %d", ErrNewer, v, version)
	} else if v == 0 {
		return ErrDamaged
	}
	at := x.Size - int64(trailerSize) - length
	d := x.part(extent{at, length})
	x.stamp, x.Packets, x.period = stamp{d.number(), d.number(), d.number()}, d.number(), period{d.number(), d.number()}
	x.Style = pcap.Style{Link: capture.Link(d.upTo(math.MaxUint16)), Snap: uint32(d.upTo(math.MaxUint32)), Micros: d.number() != 0}
	x.whole, length = d.number() != 0, d.upTo(at)
	x.directory = extent{at - length, length}
	return d.err
}

// read returns bytes that are valid until the next call.
func (x *Index) read(e extent) ([]byte, error) {
	if e.offset < 0 || e.size < 0 || e.size > x.Size-e.offset {
		return nil, ErrDamaged
	}
	if at := e.offset - (x.Size - int64(len(x.tail))); at >= 0 {
		return x.tail[at : at+e.size], nil
	}
	x.buffer = slices.Grow(x.buffer[:0], int(e.size))
	b := x.buffer[:e.size]
	n, err := x.file.ReadAt(b, e.offset)
	if n == len(b) {
		return b, nil
	} else if errors.Is(err, io.EOF) {
		return nil, ErrDamaged
	}
	return nil, err
}

// part reads a part that ends with its checksum.
func (x *Index) part(e extent) *decoder {
	b, err := x.read(e)
	if err == nil {
		b, err = unseal(b)
	}
	return &decoder{b, err}
}

// A section is what the directory says of one.
type section struct {
	period
	blocks    extent
	preambles [][]byte // of the whole index
	pages     []page
}

type page struct {
	first uint64 // posting
	extent
}

// sections calls visit with each section, which is valid during the call.
func (x *Index) sections(visit func(*section) error) error {
	d := x.part(x.directory)
	x.buffer = nil // the directory keeps it
	var s section
	list := decoder{rest: d.bytes()}
	for len(list.rest) > 0 {
		s.preambles = append(s.preambles, list.bytes())
	}
	at := int64(len(magic))
	next := func(d *decoder) extent {
		e := extent{at, d.upTo(x.Size - at)}
		at += e.size
		return e
	}
	for len(d.rest) > 0 {
		s.period, s.blocks, s.pages = period{d.number(), d.number()}, next(d), s.pages[:0]
		for list.rest = d.bytes(); len(list.rest) > 0; {
			s.pages = append(s.pages, page{uint64(list.number()), next(&list)})
		}
		if err := cmp.Or(d.err, list.err); err != nil {
			return err
		}
		if err := visit(&s); err != nil {
			return err
		}
	}
	return cmp.Or(d.err, list.err)
}

// blocks calls visit with each of a section's blocks and its number.
func (x *Index) blocks(s *section, visit func(int, block)) error {
	d := x.part(s.blocks)
	for i, at, last := 0, d.upTo(math.MaxInt64), int64(0); len(d.rest) > 0; i++ {
		b := block{offset: at, size: d.upTo(math.MaxInt64 - at)}
		b.first = last + d.number()
		b.last, b.preamble = b.first+d.number(), d.upTo(int64(len(s.preambles)-1))
		if d.err != nil || i == maxBlocks {
			return ErrDamaged
		}
		visit(i, b)
		at, last = at+b.size, b.last
	}
	return d.err
}

// Check reads all of the index, and returns ErrDamaged if a checksum fails.
func (x *Index) Check() error {
	return x.sections(func(s *section) error {
		return cmp.Or(x.blocks(s, func(int, block) {}), x.postings(s.pages, 0, 0, &blockSet{}))
	})
}
