package files

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/mikelolasagasti/xz"

	"weir/internal/store"
)

const (
	// quiet is how long a pipe may be silent before what came through it is passed on.
	quiet = 500 * time.Millisecond

	aheadBuffers = 4
	aheadSize    = 256 << 10
)

// A stream is a file's bytes, decompressed. Pipes, compressed files and those on
// HDFS are read ahead on a goroutine of their own.
type stream struct {
	file   store.File
	suffix string // names the compression
	// patient makes Read wait for a silent pipe instead of returning no bytes.
	patient bool

	direct     io.Reader
	pipe       bool
	full, free chan []byte
	stop       chan struct{}
	err        error // set before full is closed
	buffer     []byte
	unread     []byte
}

func newStream(file store.File, pipe bool, done *atomic.Int64) (*stream, error) {
	s := &stream{file: file, pipe: pipe, patient: true}
	local, isLocal := file.(*os.File)
	if pipe && isLocal {
		widen(local)
	}
	// Reads that are larger than its buffer pass a bufio.Reader by.
	raw := bufio.NewReaderSize(counted{file, done}, 4096)
	magic, err := raw.Peek(6)
	if err != nil && !errors.Is(err, io.EOF) {
		return s, err
	}
	in, closeIn := io.Reader(raw), func() {}
	switch err = nil; {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		s.suffix = ", gzip"
		in, err = gzip.NewReader(bufio.NewReaderSize(raw, aheadSize))
	case bytes.HasPrefix(magic, []byte("\x28\xb5\x2f\xfd")), len(magic) > 3 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18":
		s.suffix = ", zstd" // the second magic is a skippable frame's, with which pzstd starts
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(raw)
		in, closeIn = decoder, decoder.Close
	case bytes.HasPrefix(magic, []byte("\xfd7zXZ\x00")):
		s.suffix = ", xz"
		in, err = xz.NewReader(bufio.NewReaderSize(raw, aheadSize), xz.DefaultDictMax)
	case bytes.HasPrefix(magic, []byte("BZh")):
		return s, errors.New("bzip2 is not supported; pipe it in with: bzcat FILE | weir ... -")
	case bytes.HasPrefix(magic, []byte("\x04\x22\x4d\x18")):
		return s, errors.New("lz4 is not supported; pipe it in with: lz4cat FILE | weir ... -")
	case !pipe && isLocal:
		s.direct = raw
		return s, nil
	}
	if err != nil {
		return s, fmt.Errorf("its%s header is damaged: %w", s.suffix[1:], err)
	}
	s.full, s.free, s.stop = make(chan []byte, aheadBuffers), make(chan []byte, aheadBuffers), make(chan struct{})
	for range aheadBuffers {
		s.free <- nil
	}
	go func() {
		defer close(s.full)
		defer closeIn()
		s.err = s.readAhead(in)
	}()
	return s, nil
}

func (s *stream) readAhead(in io.Reader) (err error) {
	for size := aheadSize / 16; err == nil; size = min(2*size, aheadSize) {
		var buffer []byte
		select {
		case buffer = <-s.free:
		case <-s.stop:
			return os.ErrClosed
		}
		if cap(buffer) < size {
			buffer = make([]byte, size)
		}
		var n, read int
		for err == nil && (n == 0 || !s.pipe && n < size) { // a pipe's bytes go on at once
			read, err = in.Read(buffer[n:size])
			n += read
		}
		s.full <- buffer[:n]
	}
	if errors.Is(err, xz.ErrBuf) {
		return io.ErrUnexpectedEOF
	}
	if _, failed := errors.AsType[*fs.PathError](err); failed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	return &corruptError{cause: fmt.Errorf("its compressed stream is damaged: %w", err)}
}

// Read returns no bytes and no error when a pipe has been quiet for a while.
func (s *stream) Read(p []byte) (int, error) {
	if s.direct != nil {
		return s.direct.Read(p)
	}
	for len(s.unread) == 0 {
		if s.buffer != nil {
			s.free <- s.buffer
			s.buffer = nil
		}
		var silence <-chan time.Time
		if s.pipe && !s.patient && len(s.full) == 0 {
			silence = time.After(quiet)
		}
		select {
		case buffer, ok := <-s.full:
			if !ok {
				return 0, s.err
			}
			s.buffer, s.unread = buffer, buffer
		case <-silence:
			return 0, nil
		}
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

func (s *stream) Close() error {
	if s.stop != nil {
		close(s.stop)
	}
	var err error
	if s.file != os.Stdin {
		err = s.file.Close()
	}
	if s.stop != nil && !s.pipe { // a pipe's read may never return
		for range s.full {
		}
	}
	return err
}

type counted struct {
	file store.File
	done *atomic.Int64
}

func (c counted) Read(p []byte) (int, error) { return c.count(c.file.Read(p)) }

func (c counted) ReadAt(p []byte, at int64) (int, error) { return c.count(c.file.ReadAt(p, at)) }

func (c counted) count(n int, err error) (int, error) {
	c.done.Add(int64(n))
	return n, err
}
