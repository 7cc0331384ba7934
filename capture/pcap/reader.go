// Package pcap reads pcap and pcapng captures, and writes pcap.
package pcap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"weir/capture"
)

// MaxPacket is the most bytes that one record may hold: eight times libpcap's
// largest snap length. A longer claim is damage.
const MaxPacket = 2 << 20

// blockSize keeps a block in the core's cache from the read to the decoder.
// Mapping the file was slower at every packet size.
const blockSize = 256 << 10

// ErrFormat is returned for input that is neither pcap nor pcapng.
var ErrFormat = errors.New("not a pcap or pcapng capture")

// A LinkError refuses a capture that holds no link type that Weir decodes.
type LinkError struct{ capture.Link }

func (e *LinkError) Error() string { return e.Check().Error() }

// A DamageError says where a capture stopped making sense. Every whole record
// before Offset was delivered.
type DamageError struct {
	Offset int64
	Cause  string
	// CutShort says that the capture only ends early, as when its writer was killed.
	CutShort bool
}

func (e *DamageError) Error() string {
	if e.CutShort {
		return fmt.Sprintf("cut short at byte %d: %s", e.Offset, e.Cause)
	}
	return fmt.Sprintf("damaged at byte %d: %s", e.Offset, e.Cause)
}

// A format parses one kind of file.
type format interface {
	// parse appends the whole records at the start of data, and returns how many
	// bytes they take. That is more than len(data) if it passes over a block
	// that holds no packet. The Offset of a DamageError is left to the caller.
	parse(data []byte, records []capture.Record) (_ []capture.Record, used int, err error)
	// finish returns an error if the capture held only packets that cannot be decoded.
	finish() error
	name() string
	// preamble returns the headers that bring a parser to this one's state.
	preamble() []byte
}

// A Reader reads one capture. It implements capture.Reader.
type Reader struct {
	in     io.Reader
	format format
	rest   []byte // the start of a record that the last block cut
	offset int64  // of rest in the input
	size   int    // of the next read; small at first, for small files and for peeking
	skip   int    // bytes still to pass over, of a block that holds no packet
	read   int64  // bytes taken from in
	err    error

	file  io.ReaderAt
	ahead *ahead
}

// NewReader recognises the format by the first bytes of in.
func NewReader(in io.Reader) (*Reader, error) {
	magic := make([]byte, 4)
	switch n, err := io.ReadFull(in, magic); {
	case n == 0 && errors.Is(err, io.EOF):
		return nil, fmt.Errorf("%w: it is empty", ErrFormat)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, ErrFormat
	case err != nil:
		return nil, err
	}
	f, err := formatOf(magic)
	if err != nil {
		return nil, err
	}
	return &Reader{in: in, format: f, rest: magic, read: 4, size: blockSize / 16}, nil
}

func formatOf(magic []byte) (format, error) {
	if f := newClassic(magic); f != nil {
		return f, nil
	}
	switch string(magic[:4]) {
	case "\n\r\r\n":
		return &nextGen{}, nil
	case "snoo":
		return nil, errors.New("snoop captures are not supported; convert it with: editcap -F pcap IN OUT")
	case "GMBU", "RTSS":
		return nil, errors.New("captures from Network Monitor are not supported; convert it with: editcap -F pcap IN OUT")
	}
	return nil, ErrFormat
}

// Format returns "pcap" or "pcapng".
func (r *Reader) Format() string { return r.format.name() }

// Read implements capture.Reader. It returns a *DamageError for a capture that
// is cut short or corrupt. If the input returns no bytes and no error, as a
// quiet pipe may, Read returns an empty block.
func (r *Reader) Read(_ context.Context, b *capture.Block) error {
	b.Records = b.Records[:0]
	for len(b.Records) == 0 {
		if r.err != nil {
			return r.err
		}
		if r.ahead != nil {
			r.err = r.ahead.next(b)
			continue
		}
		b.Data = append(slices.Grow(b.Data[:0], max(r.size, 2*len(r.rest))), r.rest...)
		n, err := r.in.Read(b.Data[len(b.Data):cap(b.Data)])
		if n == 0 && err == nil {
			return nil
		}
		b.Data, r.read = b.Data[:len(b.Data)+n], r.read+int64(n)
		r.err = r.parse(b, b.Data, err)
		r.size = min(2*r.size, blockSize)
		r.considerAhead(b)
	}
	return nil
}

// parse takes the rest with the bytes that follow it, and the error that came with those.
func (r *Reader) parse(b *capture.Block, data []byte, inErr error) error {
	skipped := min(r.skip, len(data))
	data, r.skip = data[skipped:], r.skip-skipped
	records, used, err := r.format.parse(data, b.Records[:0])
	b.Records, r.skip = records, r.skip+max(used-len(data), 0)
	r.offset += int64(skipped + min(used, len(data)))
	if damage, ok := errors.AsType[*DamageError](err); ok {
		damage.Offset = r.offset
	}
	if err != nil {
		return err
	}
	r.rest = append(r.rest[:0], data[min(used, len(data)):]...)
	switch {
	case errors.Is(inErr, io.ErrUnexpectedEOF):
		return &DamageError{Offset: r.offset, Cause: "its compressed stream ends early", CutShort: true}
	case !errors.Is(inErr, io.EOF):
		return inErr
	}
	if err := r.format.finish(); err != nil {
		return err
	}
	if len(r.rest) > 0 || r.skip > 0 {
		return &DamageError{Offset: r.offset, Cause: "it ends inside a record", CutShort: true}
	}
	return io.EOF
}

// Parse appends the records of a whole capture that is held in memory. They point into data.
func Parse(data []byte, into []capture.Record) ([]capture.Record, error) {
	if len(data) < 4 {
		return into, ErrFormat
	}
	f, err := formatOf(data)
	if err != nil {
		return into, err
	}
	into, used, err := f.parse(data, into)
	if damage, ok := errors.AsType[*DamageError](err); ok {
		damage.Offset = int64(used)
	} else if err == nil && used != len(data) {
		err = &DamageError{Offset: int64(min(used, len(data))), Cause: "it ends inside a record", CutShort: true}
	}
	return into, err
}

func damaged(format string, args ...any) error {
	return &DamageError{Cause: fmt.Sprintf(format, args...)}
}

// errZeros is what a crash leaves: a file whose length was updated before its data.
func errZeros() error { return &DamageError{Cause: "zeros follow its last record", CutShort: true} }
