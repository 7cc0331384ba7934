package pcap

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"weir/capture"
)

// snapLength is libpcap's largest.
const snapLength = 262144

// AppendHeader appends the header of a pcap file with nanosecond times.
func AppendHeader(buf []byte, link capture.Link) []byte {
	for _, field := range [...]uint32{magicNanos, 4<<16 | 2, 0, 0, snapLength, uint32(link)} {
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

// A Writer writes a pcap file with nanosecond times.
type Writer struct {
	out  *bufio.Writer
	link capture.Link
}

// NewWriter starts a file of one link type. Nothing is certain to be written before Flush.
func NewWriter(w io.Writer, link capture.Link) *Writer {
	out := bufio.NewWriterSize(w, blockSize)
	_, _ = out.Write(AppendHeader(nil, link)) // it fits the buffer
	return &Writer{out, link}
}

// Write adds a record.
func (w *Writer) Write(rec capture.Record) error {
	if rec.Link != w.link {
		return fmt.Errorf("a pcap file holds one link type, and the input has both %v and %v", w.link, rec.Link)
	}
	if w.out.Available() < recordHeader+len(rec.Data) {
		if err := w.out.Flush(); err != nil {
			return err
		}
	}
	_, err := w.out.Write(AppendRecord(w.out.AvailableBuffer(), rec))
	return err
}

// Flush writes what is buffered.
func (w *Writer) Flush() error { return w.out.Flush() }
