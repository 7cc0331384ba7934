package query

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"weir/capture/files"
	"weir/capture/index"
	"weir/internal/store"
)

// Indexed is the account of indexing. Its sums include the captures whose index was up to date.
type Indexed struct {
	Captures     int      `json:"captures"`
	Current      int      `json:"up_to_date"`
	Packets      int64    `json:"packets"`
	CaptureBytes int64    `json:"capture_bytes"`
	IndexBytes   int64    `json:"index_bytes"`
	Warnings     []string `json:"warnings"`
}

// Index indexes the captures that lack a sound index, or with overwrite all.
// One that fails does not stop the others.
func (s *Set) Index(ctx context.Context, overwrite bool) (*Indexed, error) {
	for _, e := range s.entries {
		if e.Pipe() {
			return nil, files.Named(e.Name, errors.New("only a regular file can have an index"))
		}
	}
	s.total.Store(s.Size())
	var (
		mu       sync.Mutex
		done     = &Indexed{Warnings: append([]string{}, s.warnings...)}
		failures []error
	)
	err := s.each(ctx, func(ctx context.Context, i int) error {
		e := s.entries[i]
		one, err := s.indexOne(ctx, e, overwrite)
		if err != nil {
			err = files.Named(e.Name, err)
		}
		mu.Lock()
		defer mu.Unlock()
		if warning, ok := leftOut(e, err); ok {
			done.Warnings = append(done.Warnings, warning)
		} else if err != nil {
			failures = append(failures, err)
		} else {
			done.add(one)
		}
		return ctx.Err()
	})
	switch {
	case err != nil:
		return nil, err
	case len(failures) == 1 && done.Captures == 0:
		return nil, failures[0]
	case len(failures) > 0:
		return nil, fmt.Errorf("%d of %d captures could not be indexed, such as %w", len(failures), len(failures)+done.Captures, failures[0])
	case done.Captures == 0:
		return nil, errNoCapture
	}
	return done, nil
}

func (d *Indexed) add(o Indexed) {
	*d = Indexed{d.Captures + 1, d.Current + o.Current, d.Packets + o.Packets, d.CaptureBytes + o.CaptureBytes,
		d.IndexBytes + o.IndexBytes, append(d.Warnings, o.Warnings...)}
}

func (s *Set) indexOne(ctx context.Context, e files.Entry, overwrite bool) (Indexed, error) {
	path, done := s.indexPath(e), Indexed{CaptureBytes: e.Info.Size()}
	if !overwrite {
		x, err := index.Open(store.Anywhere, path, e.Info)
		if errors.Is(err, index.ErrNewer) {
			return done, fmt.Errorf("%w; --overwrite replaces it", err)
		} else if err == nil && errors.Join(x.Check(), x.Close()) == nil {
			done.Current, done.Packets, done.IndexBytes = 1, x.Packets, x.Size
			s.done.Add(e.Info.Size())
			return done, nil
		}
	}
	in, compressed, err := e.Open(&s.done)
	if err != nil {
		return done, err
	}
	defer in.Close()
	fsys := store.Anywhere.Private() // the capture's folder may be what guards it
	if s.IndexDir == "" {
		fsys = index.Beside(store.Anywhere, e.Info)
	}
	written, err := index.Write(ctx, fsys, path, index.Capture{Reader: in, Info: e.Info, Compressed: compressed})
	if errors.Is(err, fs.ErrPermission) && s.IndexDir == "" {
		return done, fmt.Errorf("%w; --index-dir keeps indexes elsewhere", err)
	} else if err != nil {
		return done, err
	}
	if written.CutShort != nil {
		done.Warnings = append(done.Warnings, fmt.Sprintf("%s: %v; its %d whole packets were indexed", e.Name, written.CutShort, written.Packets))
	}
	if written.Growing {
		done.Warnings = append(done.Warnings, e.Name+" is still being written, so its index is stale already")
	}
	done.Packets, done.IndexBytes = written.Packets, written.Size
	return done, nil
}
