// Package queue holds lines of text between a writer that must not wait and a
// reader that may be away: for one run, or in a folder that outlives it.
package queue

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
)

// ErrFull is Push's answer at the limit.
var ErrFull = errors.New("the queue is full")

// A Queue keeps each line until it is acknowledged. Push, Sync, Unsaved and Depth
// are safe for concurrent use. The other methods belong to one reader.
type Queue struct {
	dir   string
	limit int64
	own   *journal

	mu       sync.Mutex
	journals []*journal // the adopted ones, whose lines are older, and then its own
	lines    int64
	bytes    int64
}

// An Item is a line that has been read, without its newline.
type Item struct {
	Text    []byte
	segment *segment
}

// Temporary returns a queue that ends with the process. It is in memory, and
// beyond 16 MB in nameless files. The limit is in bytes, and 0 is none.
func Temporary(limit int64) *Queue {
	own := &journal{}
	return &Queue{limit: limit, own: own, journals: []*journal{own}}
}

// Open returns a queue in a local folder, which processes may share: each locks a
// numbered folder within it, and goes on with what it finds there.
func Open(dir string, limit int64) (*Queue, error) {
	for n := 0; ; n++ {
		own, err := openJournal(filepath.Join(dir, strconv.Itoa(n)))
		if errors.Is(err, errLocked) {
			continue
		} else if err != nil {
			return nil, err
		}
		q := &Queue{dir: dir, limit: limit, own: own}
		q.add(own)
		return q, nil
	}
}

// Holding lists the numbered folders of dir that hold lines.
func Holding(dir string) (folders []string) {
	segments, _ := fs.Glob(os.DirFS(dir), "[0-9]*/[0-9]*"+extension) // the pattern is valid
	for _, name := range segments {
		folders = append(folders, filepath.Join(dir, filepath.Dir(name)))
	}
	return slices.Compact(folders)
}

// Adopt takes over the lines that processes have left in the folder when they ended.
func (q *Queue) Adopt() (first error) {
	if q.dir == "" {
		return nil
	}
	for _, dir := range Holding(q.dir) {
		if slices.ContainsFunc(q.journals, func(j *journal) bool { return j.dir == dir }) {
			continue
		}
		if j, err := openJournal(dir); err == nil && len(j.segments) == 0 {
			j.close()
		} else if err == nil {
			q.add(j)
		} else if !errors.Is(err, errLocked) {
			first = cmp.Or(first, err)
		}
	}
	return first
}

func (q *Queue) add(j *journal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.journals = slices.Insert(q.journals, 0, j)
	q.lines += j.found
	for _, s := range j.segments {
		q.bytes += s.size - s.acked
	}
}

// Push adds a line, which holds no newline. In a folder it then survives the
// process, and after Sync a power cut, unless Unsaved says otherwise. A queue with
// a limit is also full when neither the disk nor its share of memory has room.
func (q *Queue) Push(line []byte) error {
	size := int64(len(line)) + 1
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.limit > 0 && q.bytes+size > q.limit {
		return ErrFull
	}
	if err := q.own.append(line); err != nil && q.limit > 0 {
		return fmt.Errorf("%w: %w", ErrFull, err)
	} else if err != nil {
		return err
	}
	q.lines++
	q.bytes += size
	return nil
}

// Unsaved returns the disk's error as long as some lines are in memory because of it.
func (q *Queue) Unsaved() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, cause := q.own.unsaved()
	return cause
}

// Depth counts the lines that are not acknowledged, and their bytes.
func (q *Queue) Depth() (lines, bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lines, q.bytes
}

// Next returns the oldest lines that it has not returned before, until they reach
// a number of bytes. It does not wait for any.
func (q *Queue) Next(bytes int64) (items []Item, err error) {
	for _, s := range q.snapshot() {
		if from := s.read; bytes > 0 && from < s.size {
			if items, err = s.next(items, bytes); err != nil {
				return items, err
			}
			bytes -= s.read - from
		}
	}
	return items, nil
}

// snapshot lets the disk be used without the lock, which would hold up Push.
func (q *Queue) snapshot() (views []view) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.journals {
		for _, s := range j.segments {
			views = append(views, view{s, s.size, s.memory})
		}
	}
	return views
}

// Ack forgets items, which must be the oldest that Next returned and in its order.
func (q *Queue) Ack(items []Item) (err error) {
	for i, item := range items {
		s, size := item.segment, int64(len(item.Text))+1
		j := s.journal
		q.mu.Lock()
		q.lines--
		q.bytes -= size
		s.acked += size
		spent := s.acked == s.size
		if spent {
			j.segments = j.segments[1:]
		}
		done := j != q.own && len(j.segments) == 0
		if done {
			q.journals = slices.DeleteFunc(q.journals, func(other *journal) bool { return other == j })
		}
		q.mu.Unlock()
		if spent {
			err = cmp.Or(err, s.remove())
		} else if i+1 == len(items) || items[i+1].segment != s {
			err = cmp.Or(err, j.mark(s.number, s.acked))
		}
		if done {
			j.close()
		}
	}
	return err
}

// Sync returns once a power cut would lose no line of a queue in a folder.
func (q *Queue) Sync() error {
	for _, s := range q.snapshot() {
		if err := s.sync(); err != nil {
			return err
		}
	}
	return nil
}

// Close syncs, and leaves the lines to other processes.
func (q *Queue) Close() error {
	err := q.Sync()
	for _, j := range q.journals {
		j.close()
	}
	return err
}
