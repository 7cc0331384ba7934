// Package evidence saves a capture of bounded size for each incident: the packets
// sent to its target, from before it began until a moment after its first alert.
package evidence

import (
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/capture"
	"weir/capture/pcap"
	"weir/infer/alert"
	"weir/internal/store"
)

// The defaults and limits of the options.
const (
	DefaultBefore = 5 * time.Second
	DefaultAfter  = 2 * time.Second
	DefaultSize   = 10_000_000
	DefaultBuffer = 256 << 20

	MaxPeriod = 10 * time.Minute // of Before and of After
	MinSize   = 64_000
	MinBuffer = 32 << 20
)

const (
	// maxLead is how far before the alert an incident's beginning is followed.
	maxLead = time.Minute
	// grace is how long packets may take to come, once they are due by the wall clock.
	grace = time.Second
	// pool is the bytes that the incidents which are collected at once share.
	pool    = 256 << 20
	writers = 4
)

// Options say what is kept, and where.
type Options struct {
	Dir    string        // the location of the folder
	Before time.Duration // the incident's first packet
	After  time.Duration // its first alert
	Size   int64         // the most bytes in a file
	Buffer int64         // bytes of a stream's latest packets that are held in memory
}

func (o *Options) check() error {
	switch {
	case min(o.Before, o.After) < 0 || max(o.Before, o.After) > MaxPeriod:
		return fmt.Errorf("evidence reaches from 0 to %v before and after an incident's start", MaxPeriod)
	case o.Size < MinSize:
		return fmt.Errorf("a file of evidence needs at least %d bytes", MinSize)
	case o.Buffer < MinBuffer:
		return fmt.Errorf("the buffer for evidence needs at least %d MiB", MinBuffer>>20)
	}
	return nil
}

// A Keeper saves evidence as alerts come.
type Keeper interface {
	// Alert notes an alert, and never waits on live traffic. Calls must not overlap.
	Alert(*alert.Alert)
	// Close saves what is under way. It returns an error if any evidence could not be saved.
	Close() error
}

// A folder is where evidence goes, and what both kinds of Keeper share.
type folder struct {
	Options
	fs   store.FS
	path string

	open    map[string]bool // incidents that have not ended
	writing errgroup.Group

	mu       sync.Mutex
	failures int
	failure  error // the first
}

// newFolder fails now, and not at the first attack, if nothing can be written.
func newFolder(o Options) (*folder, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	if o.Dir == "-" {
		return nil, store.ErrStdout
	}
	fsys, path, err := store.At(o.Dir)
	if err != nil {
		return nil, err
	}
	f := &folder{Options: o, fs: fsys.Private(), path: path, open: map[string]bool{}}
	f.writing.SetLimit(writers)
	stage, err := store.NewStage(f.fs, path)
	if err != nil {
		return nil, err
	}
	stage.Discard()
	return f, f.fs.MkdirAll(path)
}

// begin returns a clip for the first alert that it hears of an incident, and else nil.
// That is an update or an end if another process gave the start.
func (f *folder) begin(a *alert.Alert) *clip {
	known := f.open[a.ID]
	if f.open[a.ID] = true; a.Event == alert.End {
		delete(f.open, a.ID)
	}
	if known {
		return nil
	}
	c := &clip{id: a.ID, target: a.Target, inherited: a.Event != alert.Start, deadline: time.Now().Add(f.After + grace), steps: map[int64]*step{}}
	first, alerted := a.FirstSeen, a.Time
	if c.inherited {
		alerted = first
	} else if alerted.Sub(first) > maxLead {
		first = alerted.Add(-maxLead)
	}
	c.from, c.to = first.Add(-f.Before).UnixNano(), alerted.Add(f.After).UnixNano()
	return c
}

// limit returns the size of each of so many clips.
func (f *folder) limit(clips int) int64 {
	return min(f.Size, max(max(pool, f.Size)/int64(max(clips, 1)), MinSize))
}

// saved reports whether the process that gave an incident's start has saved its evidence.
func (f *folder) saved(c *clip) bool {
	return c.inherited && slices.ContainsFunc([]string{".pcap", ".pcapng"}, func(ending string) bool {
		_, err := f.fs.Stat(store.Join(f.path, c.id+ending))
		return err == nil
	})
}

// save writes a clip beside the caller, who waits only if several are being written.
func (f *folder) save(c *clip) {
	f.writing.Go(func() error {
		if !f.saved(c) {
			f.report(c, f.write(c))
		}
		c.steps = nil // the clip may be remembered until its incident ends
		return nil
	})
}

func (f *folder) write(c *clip) error {
	records := c.records()
	if len(records) == 0 {
		slog.Warn("no evidence: the incident's packets are no longer held", "incident", c.id, "target", c.target)
		return nil
	}
	name, newWriter := c.id+".pcap", pcap.NewWriter
	if slices.ContainsFunc(records, func(r capture.Record) bool { return r.Link != records[0].Link }) {
		name, newWriter = c.id+".pcapng", pcap.NewNextGenWriter
	}
	err := store.WriteFile(f.fs, store.Join(f.path, name), func(out io.Writer) error {
		w := newWriter(out, records[0].Link)
		for _, rec := range records {
			if err := w.Write(rec); err != nil {
				return err
			}
		}
		return w.Flush()
	})
	if err == nil {
		slog.Info("saved evidence", "file", name, "target", c.target, "packets", len(records), "of", c.offered)
	}
	if err == nil && c.short {
		slog.Warn("the buffer for evidence did not hold all of the time asked for", "file", name)
	}
	return err
}

// report notes a failure to save a clip, which stops nothing.
func (f *folder) report(c *clip, err error) {
	if err == nil {
		return
	}
	slog.Error("evidence was not saved", "incident", c.id, "target", c.target, "error", err)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failures, f.failure = f.failures+1, cmp.Or(f.failure, err)
}

func (f *folder) close() error {
	if _ = f.writing.Wait(); f.failures > 0 {
		return fmt.Errorf("evidence was not saved for %d of the incidents: %w", f.failures, f.failure)
	}
	return nil
}
