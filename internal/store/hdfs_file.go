package store

import (
	"errors"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"github.com/colinmarc/hdfs/v2"
)

// A jump costs a new connection to a datanode, and Parquet's readers make one for
// each page of each column. So small reads at an offset go through a cache, with
// room for a piece of every column.
const (
	pieceSize = 256 << 10
	maxPieces = 256
)

// An hdfsFile reads one stream, which it opens again where it broke.
type hdfsFile struct {
	cluster *cluster
	name    string
	id      uint64 // stays when the file is renamed

	mu      sync.Mutex
	session *session
	reader  *hdfs.FileReader // nil after a failure
	at      int64            // where reader stands
	offset  int64            // of Read
	pieces  []piece          // the last used last
	closed  bool
}

type piece struct {
	start int64
	data  []byte
}

func (f *hdfsFile) open() (err error) {
	f.session, err = f.cluster.hold("open", f.name, f.openIn)
	return err
}

func (f *hdfsFile) openIn(s *session) error {
	r, err := s.Open(f.name)
	if f.id != 0 && (errors.Is(err, fs.ErrNotExist) || err == nil && status(r.Stat()).GetFileId() != f.id) {
		r, err = s.Open("/.reserved/.inodes/" + strconv.FormatUint(f.id, 10))
	}
	switch {
	case err != nil:
		return err
	case r.Stat().IsDir():
		return final{syscall.EISDIR}
	case status(r.Stat()).GetEcPolicy() != nil:
		return errStriped
	}
	// This finds the blocks, and with them the length of a file that is being written.
	if _, err := r.Read(nil); err != nil && err != io.EOF { //nolint:errorlint // one that is wrapped is a connection's end
		return err
	}
	f.reader, f.id, f.at = r, status(r.Stat()).GetFileId(), 0
	return nil
}

// read reads some bytes at an offset. It returns either bytes or an error.
func (f *hdfsFile) read(p []byte, offset int64) (n int, err error) {
	if f.closed {
		return 0, f.cluster.explain("read", f.name, fs.ErrClosed)
	}
	var ended bool
	err = f.cluster.retry("read", f.name, func() (err error) {
		if f.reader == nil {
			if f.session, err = f.cluster.take(); err != nil {
				return err
			}
			err = f.openIn(f.session)
		}
		if err == nil {
			n, ended, err = f.readOpen(p, offset)
		}
		if err != nil {
			f.cluster.drop(f.session)
			f.reader = nil
		}
		return err
	})
	if ended {
		return 0, io.EOF
	}
	return n, err
}

func (f *hdfsFile) readOpen(p []byte, offset int64) (n int, ended bool, err error) {
	if offset != f.at {
		// The library skips ahead in the wrong block if the offset in the file is
		// near its offset in the block. Going by the start makes it connect anew.
		f.at, _ = f.reader.Seek(0, io.SeekStart)
		if _, err := f.reader.Seek(offset, io.SeekStart); err != nil {
			return 0, true, nil //nolint:nilerr // it is past the end
		}
	}
	n, err = f.reader.Read(p)
	f.at = offset + int64(n)
	if err == io.EOF && f.at >= f.reader.Stat().Size() { //nolint:errorlint // a datanode that hangs up gives it too
		return n, n == 0, nil
	} else if err != nil {
		return 0, false, err
	}
	return n, false, nil
}

func (f *hdfsFile) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.fill(p, f.offset)
	if f.offset += int64(n); n > 0 && errors.Is(err, io.EOF) {
		return n, nil
	}
	return n, err
}

// fill reads all of p, though a datanode sends 64 KiB at a time.
func (f *hdfsFile) fill(p []byte, offset int64) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = f.read(p[n:], offset+int64(n))
		n += more
	}
	return n, err
}

func (f *hdfsFile) ReadAt(p []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if offset < 0 {
		return 0, f.cluster.explain("read", f.name, fs.ErrInvalid)
	} else if len(p) >= pieceSize {
		return f.fill(p, offset)
	}
	for n < len(p) {
		at := offset + int64(n)
		data, err := f.piece(at - at%pieceSize)
		if err != nil {
			return n, err
		} else if int(at%pieceSize) >= len(data) {
			return n, io.EOF
		}
		n += copy(p[n:], data[at%pieceSize:])
	}
	return n, nil
}

func (f *hdfsFile) piece(start int64) ([]byte, error) {
	i := slices.IndexFunc(f.pieces, func(p piece) bool { return p.start == start })
	if i < 0 && len(f.pieces) < maxPieces {
		f.pieces = slices.Insert(f.pieces, 0, piece{-1, make([]byte, pieceSize)})
	}
	i = max(i, 0)
	p := f.pieces[i]
	f.pieces = slices.Delete(f.pieces, i, i+1)
	if p.start != start {
		n, err := f.fill(p.data[:pieceSize], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		p = piece{start, p.data[:n]}
	}
	f.pieces = append(f.pieces, p)
	return p.data, nil
}

func (f *hdfsFile) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.reader != nil {
		_ = f.reader.Close() // it only hangs up
		f.cluster.put(f.session)
	}
	f.reader, f.pieces, f.closed = nil, nil, true
	return nil
}
