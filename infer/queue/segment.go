package queue

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
)

const segmentSize = 16 << 20

// A segment is a run of lines, in a file or else in memory. It goes once they are all acknowledged.
type segment struct {
	journal *journal
	number  uint64
	file    *os.File
	memory  []byte
	open    bool  // for more lines
	unsaved error // why it has no file, if it should have one

	size, read, acked int64
	synced            atomic.Int64
}

// load opens an earlier process's segment, and counts the lines after s.acked. A
// last line without its end was never pushed. A segment without lines is removed.
func (s *segment) load(path string) (lines int64, err error) {
	if s.file, err = os.OpenFile(path, os.O_RDWR, 0); err != nil {
		return 0, err
	}
	s.read, s.size = s.acked, s.acked
	block := make([]byte, 64<<10)
	var n int
	for at := s.acked; err == nil; at += int64(n) {
		n, err = s.file.ReadAt(block, at)
		if last := bytes.LastIndexByte(block[:n], '\n'); last >= 0 {
			lines += int64(bytes.Count(block[:n], []byte{'\n'}))
			s.size = at + int64(last) + 1
		}
	}
	if !errors.Is(err, io.EOF) {
		_ = s.file.Close()
		return 0, err
	}
	if lines == 0 {
		return 0, s.remove()
	}
	return lines, nil
}

func (s *segment) append(line []byte) error {
	if s.file == nil {
		s.memory = append(append(s.memory, line...), '\n')
	} else if _, err := s.file.WriteAt(append(line[:len(line):len(line)], '\n'), s.size); err != nil {
		return err // what was written of the line lacks its end, and so does not count
	}
	s.size += int64(len(line)) + 1
	s.open = s.size < segmentSize
	return nil
}

func (s *segment) remove() error {
	if s.file == nil {
		return nil
	}
	_ = s.file.Close() // its content no longer matters
	if err := os.Remove(s.file.Name()); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// A view is a segment as far as it was written at one moment.
type view struct {
	*segment
	size   int64
	memory []byte
}

// next adds unread lines to items, until they reach a number of bytes.
func (v view) next(items []Item, most int64) ([]Item, error) {
	var source io.ReaderAt = v.file
	if v.file == nil {
		source = bytes.NewReader(v.memory)
	}
	left := v.size - v.read
	lines := bufio.NewReaderSize(io.NewSectionReader(source, v.read, left), int(min(left, 64<<10)))
	for end := v.read + min(left, most); v.read < end; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return items, fmt.Errorf("reading %s: %w", v.file.Name(), err)
		}
		v.read += int64(len(line))
		items = append(items, Item{line[:len(line)-1], v.segment})
	}
	return items, nil
}

func (v view) sync() error {
	before := v.synced.Load()
	if v.journal.dir == "" || v.file == nil || before >= v.size {
		return nil
	}
	err := v.file.Sync()
	if errors.Is(err, fs.ErrClosed) { // all of it was acknowledged meanwhile
		return nil
	}
	if err == nil && before == 0 {
		err = v.journal.syncNames()
	}
	if err == nil {
		v.synced.Store(v.size)
	}
	return err
}
