package pcap

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"weir/capture"
)

// snapLength is libpcap's largest.
const snapLength = 262144

// AppendHeader appends the header of a pcap file with nanosecond times.
func AppendHeader(buf []byte, link capture.Link) []byte {
	return Style{Link: link, Snap: snapLength}.appendHeader(buf)
}

func (s Style) appendHeader(buf []byte) []byte {
	magic := uint32(magicNanos)
	if s.Micros {
		magic = magicMicros
	}
	for _, field := range [...]uint32{magic, 4<<16 | 2, 0, 0, s.Snap, uint32(s.Link)} {
		buf = binary.LittleEndian.AppendUint32(buf, field)
	}
	return buf
}

// AppendRecord appends a record to a file that AppendHeader began.
func AppendRecord(buf []byte, rec capture.Record) []byte {
	le := binary.LittleEndian
	buf = le.AppendUint64(buf, uint64(rec.Time/1e9)|uint64(rec.Time%1e9)<<32)
	buf = le.AppendUint64(buf, uint64(len(rec.Data))|uint64(rec.Wire)<<32)
	return append(buf, rec.Data...)
}

// RecordSize returns how many bytes AppendRecord makes of a record.
func RecordSize(rec *capture.Record) int64 { return recordHeader + int64(len(rec.Data)) }

// ErrMixed is wrapped by the error for a record that does not fit a pcap file's header.
var ErrMixed = errors.New("a pcap file holds one link type and one precision")

// A Writer writes a capture. Nothing is certain to be written before Flush.
type Writer struct {
	out   *bufio.Writer
	style Style

	nextGen bool
	links   []capture.Link // of its interfaces
}

// NewWriter starts a pcap file of one link type, with nanosecond times.
func NewWriter(w io.Writer, link capture.Link) *Writer {
	return Style{Link: link, Snap: snapLength}.NewWriter(w)
}

// NewWriter starts a pcap file in the style.
func (s Style) NewWriter(w io.Writer) *Writer {
	out := bufio.NewWriterSize(w, blockSize)
	_, _ = out.Write(s.appendHeader(nil)) // it fits the buffer
	return &Writer{out: out, style: s}
}

// NewNextGenWriter starts a pcapng file with nanosecond times. It has an interface
// for the link type, and gets one for each other that comes.
func NewNextGenWriter(w io.Writer, link capture.Link) *Writer {
	n := &Writer{out: bufio.NewWriterSize(w, blockSize), nextGen: true}
	_, _ = n.out.Write(n.describe(order{}.appendSection(nil), link)) // it fits the buffer
	return n
}

func (w *Writer) describe(buf []byte, link capture.Link) []byte {
	w.links = append(w.links, link)
	return order{}.appendInterface(buf, iface{link: link, resolution: 9})
}

// Write adds a record.
func (w *Writer) Write(rec capture.Record) error {
	if w.out.Available() < blockFrame+packetFields+len(rec.Data) {
		if err := w.out.Flush(); err != nil {
			return err
		}
	}
	buf := w.out.AvailableBuffer()
	switch {
	case w.nextGen:
		buf = w.appendPacket(buf, rec)
	case rec.Link != w.style.Link:
		return fmt.Errorf("%w, and the input has both %v and %v", ErrMixed, w.style.Link, rec.Link)
	case !w.style.Micros:
		buf = AppendRecord(buf, rec)
	case rec.Time%1000 != 0:
		return fmt.Errorf("%w, and the input turns from microseconds to nanoseconds", ErrMixed)
	default:
		buf = AppendRecord(buf, rec)
		binary.LittleEndian.PutUint32(buf[4:], uint32(rec.Time%1e9/1000))
	}
	_, err := w.out.Write(buf)
	return err
}

func (w *Writer) appendPacket(buf []byte, rec capture.Record) []byte {
	id := slices.Index(w.links, rec.Link)
	if id < 0 {
		id, buf = len(w.links), w.describe(buf, rec.Link)
	}
	var fields [packetFields]byte
	for i, field := range [...]uint32{uint32(id), uint32(rec.Time >> 32), uint32(rec.Time), uint32(len(rec.Data)), rec.Wire} {
		binary.LittleEndian.PutUint32(fields[4*i:], field)
	}
	return order{}.appendBlock(buf, enhancedBlock, fields[:], rec.Data)
}

// Flush writes what is buffered.
func (w *Writer) Flush() error { return w.out.Flush() }
