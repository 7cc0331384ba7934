// Package files reads capture files, directories and pipes as one stream.
package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync/atomic"

	"weir/capture"
	"weir/internal/store"
)

// Stdin is the path that names standard input.
const Stdin = "-"

// Options change how files are read.
type Options struct {
	// Salvage goes on with the next file when one is corrupt, and reports the
	// damage. A file that is only cut short never stops the stream.
	Salvage bool
}

// A Source is the packets of several files in time order. Files that follow
// each other are read one by one, and files that overlap are merged.
type Source struct {
	*capture.Clock
	set *set
}

// Open is Options.Open with the defaults.
func Open(paths ...string) (*Source, error) { return Options{}.Open(paths...) }

// Open checks every path, so that a wrong one fails before any work is done. A
// directory stands for the captures in it and below it. Paths may be on HDFS.
func (o Options) Open(paths ...string) (*Source, error) {
	s := &set{options: o}
	var err error
	if s.warnings, err = Walk(paths, s.add); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.waiting = slices.Clone(s.files)
	slices.SortStableFunc(s.waiting, func(a, b *file) int { return cmp.Compare(a.start, b.start) })
	for i, f := range s.waiting {
		f.rank = i
	}
	return &Source{capture.NewClock(s), s}, nil
}

// Progress returns the bytes read and the bytes in all, which is 0 if a pipe is
// among the inputs. It is safe to call from any goroutine.
func (s *Source) Progress() (done, total int64) {
	if s.set.piped {
		return s.set.done.Load(), 0
	}
	return s.set.done.Load(), s.set.total
}

// A set is the capture.Reader behind a Source.
type set struct {
	options  Options
	files    []*file // as the user named them
	waiting  []*file // by their first packet's time
	active   byHead
	warnings []string

	done  atomic.Int64
	total int64
	piped bool
}

func (s *set) add(e Entry) error {
	f := &file{Input: capture.Input{Name: e.Name}, set: s, pipe: e.Pipe()}
	if err := f.peek(); err != nil {
		return errors.Join(err, f.close())
	}
	s.files = append(s.files, f)
	if s.piped = s.piped || f.pipe; !f.pipe {
		s.total += e.Info.Size()
	}
	return nil
}

// Read implements capture.Reader.
func (s *set) Read(ctx context.Context, b *capture.Block) error {
	err := s.read(ctx, b)
	b.Stored = !s.piped
	return err
}

func (s *set) read(ctx context.Context, b *capture.Block) error {
	for len(s.active) == 0 || len(s.active) == 1 && len(s.active[0].records) == 0 {
		if len(s.active) == 0 {
			if len(s.waiting) == 0 {
				return io.EOF
			}
			s.active, s.waiting = append(s.active, s.waiting[0]), s.waiting[1:]
		}
		// A file on its own reads straight into b.
		f := s.active[0]
		if len(f.records) > 0 {
			break
		}
		switch err := f.read(ctx, b); {
		case errors.Is(err, io.EOF):
			s.active = s.active[:0]
		case err != nil:
			return err
		case len(s.waiting) > 0 && reaches(b.Records, s.waiting[0].start):
			*b, f.block = f.block, *b
			f.records = f.block.Records
		default:
			return nil
		}
	}
	return s.merge(ctx, b)
}

func reaches(records []capture.Record, t int64) bool {
	return slices.ContainsFunc(records, func(r capture.Record) bool { return r.Time > t })
}

// Report is called by the clock's.
func (s *set) Report() capture.Report {
	report := capture.Report{Warnings: slices.Clone(s.warnings)}
	for _, f := range s.files {
		report.Inputs = append(report.Inputs, f.Input)
		if f.Damage != "" {
			report.Warnings = append(report.Warnings, fmt.Sprintf("%s: %s; its %d whole packets were kept", f.Name, f.Damage, f.Packets))
		}
	}
	return report
}

// Close is called by the clock's.
func (s *set) Close() (err error) {
	for _, f := range s.files {
		err = errors.Join(err, f.close())
	}
	return err
}

// Named puts the path in front of err, once.
func Named(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if path == Stdin {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w", store.Anywhere.Location(path), err)
}
