package archive

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"weir/capture/index"
)

// Retention says what an archive keeps. A zero sets no limit.
type Retention struct {
	// Age counts from when a segment was written, so that old captures do not go at once.
	Age  time.Duration
	Size int64 // of all segments, without replicas and indexes
}

// abandoned is the time after which a segment that is not sealed has no writer.
const abandoned = time.Hour

// Expire deletes the segments that were written first, until the rest are within
// the limits. It touches no open segment, and no file that Weir did not name.
func (a *Archive) Expire(r Retention, now time.Time) (deleted int, err error) {
	if r == (Retention{}) {
		return 0, nil
	}
	segments, err := a.List(time.Time{}, time.Time{})
	if err != nil {
		return 0, err
	}
	slices.SortStableFunc(segments, func(a, b Segment) int { return a.Written.Compare(b.Written) })
	var size int64
	for _, s := range segments {
		size += s.Size
	}
	for _, s := range segments {
		age := now.Sub(s.Written)
		if (r.Age == 0 || age <= r.Age) && (r.Size == 0 || size <= r.Size) {
			break
		}
		if !s.Sealed && age < abandoned {
			continue
		}
		path := filepath.Join(a.root, s.Path())
		for _, name := range []string{index.Path(path), notesPath(path), path} {
			if err := a.fs.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return deleted, err
			}
		}
		size, deleted = size-s.Size, deleted+1
		if hour := filepath.Dir(path); a.fs.Remove(hour) == nil { // only if it is empty
			_ = a.fs.Remove(filepath.Dir(hour))
		}
	}
	return deleted, nil
}
