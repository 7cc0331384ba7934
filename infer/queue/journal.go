package queue

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"weir/internal/store"
)

const (
	version   = 1
	extension = ".jsonl"
	// The cursor has a fixed length and lies within a sector, so that it is replaced whole.
	cursorForm = "weir queue %d segment %020d offset %020d\n"
)

var errLocked = errors.New("another process has the queue")

// A journal is one writer's lines. Its folder holds a lock, segments that are
// named by rising numbers, and a cursor after the last acknowledged line.
type journal struct {
	dir      string // empty for a temporary one
	lock     *flock.Flock
	cursor   *os.File
	segments []*segment
	last     uint64 // the highest number used
	found    int64  // the lines that it held when opened
}

func openJournal(dir string) (*journal, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil { // alerts are private
		return nil, err
	}
	j := &journal{dir: dir, lock: flock.New(filepath.Join(dir, "lock"))}
	if got, err := j.lock.TryLock(); err != nil {
		return nil, err
	} else if !got {
		return nil, errLocked
	}
	if err := j.load(); err != nil {
		j.close()
		return nil, err
	}
	return j, nil
}

func (j *journal) load() (err error) {
	if j.cursor, err = os.OpenFile(filepath.Join(j.dir, "cursor"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	var (
		written int
		at      uint64
		offset  int64
	)
	_, err = fmt.Fscanf(io.LimitReader(j.cursor, 256), cursorForm, &written, &at, &offset)
	if written > version {
		return fmt.Errorf("%s is a queue of version %d, and this Weir reads version %d", j.dir, written, version)
	} else if err != nil || offset < 0 { // new or damaged, and repeats are better than loss
		at, offset = 0, 0
		if err := j.mark(0, 0); err != nil {
			return err
		}
	}
	j.last = at
	entries, err := os.ReadDir(j.dir)
	for _, entry := range entries {
		name, ok := strings.CutSuffix(entry.Name(), extension)
		number, notNumber := strconv.ParseUint(name, 10, 64)
		if !ok || notNumber != nil {
			continue
		}
		s := &segment{journal: j, number: number}
		if j.last = max(j.last, number); number == at {
			s.acked = offset
		}
		lines, err := s.load(filepath.Join(j.dir, entry.Name()))
		if err != nil {
			return err
		}
		if j.found += lines; lines > 0 {
			j.segments = append(j.segments, s)
		}
	}
	return err
}

func (j *journal) mark(segment uint64, offset int64) error {
	if j.cursor == nil {
		return nil
	}
	_, err := j.cursor.WriteAt(fmt.Appendf(nil, cursorForm, version, segment, offset), 0)
	return err
}

// append falls back on a segment's worth of memory, so that a full disk does not stop a reader that keeps up.
func (j *journal) append(line []byte) error {
	if n := len(j.segments); n > 0 && j.segments[n-1].open {
		if j.segments[n-1].append(line) == nil {
			return nil
		}
		j.segments[n-1].open = false
	}
	j.last++
	err := j.begin(line)
	if err == nil {
		return nil
	}
	if held, _ := j.unsaved(); held >= segmentSize {
		return err
	}
	s := &segment{journal: j, number: j.last, unsaved: err}
	j.segments = append(j.segments, s)
	return s.append(line)
}

// unsaved counts the bytes that are in memory because a file failed, and says how it did.
func (j *journal) unsaved() (bytes int64, cause error) {
	for _, s := range j.segments {
		if s.unsaved != nil {
			bytes, cause = bytes+s.size-s.acked, s.unsaved
		}
	}
	return bytes, cause
}

// begin starts a segment with a line.
func (j *journal) begin(line []byte) (err error) {
	s := &segment{journal: j, number: j.last}
	if j.dir != "" {
		s.file, err = os.OpenFile(filepath.Join(j.dir, fmt.Sprintf("%012d%s", s.number, extension)), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	} else if len(j.segments) > 0 {
		if s.file, err = os.CreateTemp("", "weir-queue-"); err == nil {
			_ = os.Remove(s.file.Name()) // Windows lets it go only once it is closed
		}
	}
	if err != nil {
		return err
	}
	if err := s.append(line); err != nil {
		_ = s.remove() // it holds no whole line
		return err
	}
	j.segments = append(j.segments, s)
	return nil
}

// syncNames makes the names of new segments, and of the folder, survive a power cut.
func (j *journal) syncNames() error {
	return errors.Join(store.Local.Sync(j.dir), store.Local.Sync(filepath.Dir(j.dir)))
}

func (j *journal) close() {
	for _, s := range j.segments {
		if j.dir == "" || s.file == nil {
			_ = s.remove()
		} else {
			_ = s.file.Close() // Sync has reported
		}
	}
	if j.dir != "" {
		_ = j.cursor.Close()
		_ = j.lock.Unlock()
	}
}
