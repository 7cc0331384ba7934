package pcap

import (
	"encoding/binary"

	"weir/capture"
)

// A Position is a place between two records, from which reading can start again:
// its Preamble, followed by the input from its Offset on, is a capture.
type Position struct {
	Offset   int64
	Preamble []byte // never changed afterwards
}

// Position returns the place after the records read so far. It does not go with Share.
func (r *Reader) Position() Position {
	return Position{r.offset + int64(r.skip), r.format.preamble()}
}

// Resumable reports whether the records read so far are the same when read from
// a Position. A pcapng simple block is not, if it took its time from the one before it.
func (r *Reader) Resumable() bool {
	n, ok := r.format.(*nextGen)
	return !ok || !n.borrowed
}

func (c *classic) preamble() []byte { return c.head }
func (n *nextGen) preamble() []byte { return n.head }

// A Style is what a pcap file's header says of its records.
type Style struct {
	Link   capture.Link
	Snap   uint32
	Micros bool // its times are in microseconds, and not in nanoseconds
}

// StyleOf returns a style that holds what follows a preamble, with its first link type.
func StyleOf(preamble []byte) Style {
	var f format
	if len(preamble) >= fileHeader {
		if f, _ = formatOf(preamble); f != nil {
			_, _, _ = f.parse(preamble, nil) // a bad one gives the default
		}
	}
	s := Style{Link: capture.Ethernet, Snap: snapLength}
	switch f := f.(type) {
	case *classic:
		s = Style{f.link, f.u32(preamble[16:]), f.unit == 1000}
	case *nextGen:
		for i, in := range f.interfaces {
			if i == 0 {
				s = Style{Link: in.link, Snap: snapLength, Micros: true}
			}
			s.Snap, s.Micros = max(s.Snap, in.snap), s.Micros && 1e6%in.perSec == 0
		}
	}
	if s.Snap == 0 {
		s.Snap = snapLength
	}
	return s
}

func (o order) appender() binary.AppendByteOrder {
	if o.big {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// appendBlock appends a pcapng block whose body is the parts, padded.
func (o order) appendBlock(buf []byte, kind uint32, parts ...[]byte) []byte {
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	e, padding := o.appender(), -size&3
	length := uint32(blockFrame + size + padding)
	buf = e.AppendUint32(e.AppendUint32(buf, kind), length)
	for _, part := range parts {
		buf = append(buf, part...)
	}
	return e.AppendUint32(append(buf, make([]byte, padding)...), length)
}

func (o order) appendSection(buf []byte) []byte {
	e := o.appender()
	body := e.AppendUint16(e.AppendUint16(e.AppendUint32(nil, byteOrderMagic), 1), 0)
	return o.appendBlock(buf, sectionBlock, e.AppendUint64(body, ^uint64(0))) // of unknown length
}

func (o order) appendInterface(buf []byte, f iface) []byte {
	e := o.appender()
	body := e.AppendUint32(e.AppendUint16(e.AppendUint16(nil, uint16(f.link)), 0), f.snap)
	body = append(e.AppendUint16(e.AppendUint16(body, optionResolution), 1), f.resolution, 0, 0, 0)
	if f.offset != 0 {
		body = e.AppendUint64(e.AppendUint16(e.AppendUint16(body, optionOffset), 8), f.offset)
	}
	return o.appendBlock(buf, interfaceBlock, e.AppendUint32(body, 0))
}
