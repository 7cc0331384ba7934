package index

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"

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

	file store.File
	tail []byte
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

// Close closes the index's file.
func (x *Index) Close() error { return x.file.Close() }

func (x *Index) readSummary() (err error) {
	size := min(x.Size, tailSize)
	if x.tail, err = x.read(extent{x.Size - size, size}); err != nil {
		return err
	}
	end := len(x.tail) - trailerSize
	if end < 0 || string(x.tail[end+8:]) != magic {
		return ErrDamaged
	}
	length, v := int64(le.Uint32(x.tail[end:])), le.Uint32(x.tail[end+4:])
	if v > version {
		return fmt.Errorf("%w: it has format version %d, and this one reads up to %d", ErrNewer, v, version)
	}
	at := x.Size - int64(trailerSize) - length
	d := x.part(extent{at, length})
	x.stamp, x.Packets, x.period = stamp{d.number(), d.number(), d.number()}, d.number(), period{d.number(), d.number()}
	x.Style = pcap.Style{Link: capture.Link(d.upTo(math.MaxUint16)), Snap: uint32(d.upTo(math.MaxUint32)), Micros: d.number() != 0}
	x.whole, length = d.number() != 0, d.upTo(at)
	x.directory = extent{at - length, length}
	return d.err
}

func (x *Index) read(e extent) ([]byte, error) {
	if e.offset < 0 || e.size < 0 || e.size > x.Size-e.offset {
		return nil, ErrDamaged
	}
	if at := e.offset - (x.Size - int64(len(x.tail))); at >= 0 {
		return x.tail[at : at+e.size], nil
	}
	b := make([]byte, e.size)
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
	blocks extent
	pages  []page
}

type page struct {
	first uint64 // posting
	extent
}

func (x *Index) readDirectory() (preambles [][]byte, sections []section, err error) {
	d := x.part(x.directory)
	list := decoder{rest: d.bytes()}
	for len(list.rest) > 0 {
		preambles = append(preambles, list.bytes())
	}
	at := int64(len(magic))
	next := func(d *decoder) extent {
		e := extent{at, d.upTo(x.Size - at)}
		at += e.size
		return e
	}
	for len(d.rest) > 0 && list.err == nil {
		s := section{period: period{d.number(), d.number()}, blocks: next(d)}
		for list.rest = d.bytes(); len(list.rest) > 0; {
			s.pages = append(s.pages, page{uint64(list.number()), next(&list)})
		}
		sections = append(sections, s)
	}
	return preambles, sections, cmp.Or(d.err, list.err)
}

func (x *Index) readBlocks(s *section, preambles int) (blocks []block, err error) {
	d := x.part(s.blocks)
	for at, last := d.upTo(math.MaxInt64), int64(0); len(d.rest) > 0; {
		if len(blocks) == maxBlocks {
			return nil, ErrDamaged
		}
		b := block{offset: at, size: d.upTo(math.MaxInt64 - at)}
		b.first = last + d.number()
		b.last, b.preamble = b.first+d.number(), d.upTo(int64(preambles-1))
		blocks, at, last = append(blocks, b), at+b.size, b.last
	}
	return blocks, d.err
}

// Check reads all of the index, and returns ErrDamaged if a checksum fails.
func (x *Index) Check() error {
	preambles, sections, err := x.readDirectory()
	for i := 0; i < len(sections) && err == nil; i++ {
		if _, err = x.readBlocks(&sections[i], len(preambles)); err == nil {
			err = x.postings(sections[i].pages, 0, math.MaxUint64, &blockSet{})
		}
	}
	return err
}
