package service

import (
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"
	"time"

	"weir/internal/checkpoint"
	"weir/internal/store"
)

// A Duty is work that one member does at a time.
type Duty struct {
	Name string // of its checkpoints
	// New returns a task that has not started. Its context outlives the member's by a moment.
	New func(ctx context.Context, claim Claim) Task
}

// A Claim is one member's turn at a duty.
type Claim interface {
	// Owner is higher than that of all earlier turns.
	Owner() int64
	// Held fails once the turn is over.
	Held() error
}

// A Task does a duty during one turn.
type Task interface {
	// Restore reads the last checkpoint. It is not called if there is none.
	Restore(*gob.Decoder) error
	// Start finishes what that checkpoint's Publish may have left undone, and connects.
	Start(ctx context.Context) error
	// Work returns nil once ctx is done or a checkpoint is worthwhile, and io.EOF if no work is left.
	Work(ctx context.Context) error
	// Checkpoint returns nil if nothing has changed since the last.
	Checkpoint() (*Checkpoint, error)
	Close()
}

// A Checkpoint is a task's state at one moment. Its functions run while the task works on.
type Checkpoint struct {
	// Save makes the results so far durable, and writes the state.
	Save func(*gob.Encoder) error
	// Publish shows those results, once the checkpoint stands.
	Publish func() error
	// Offset is where the task would go on in the topic, or -1 if it reads another.
	Offset int64
}

// A Fault is an error that trying again cannot mend.
type Fault struct{ error }

// Fatal marks an error, unless it is nil, as a Fault.
func Fatal(err error) error {
	if err == nil {
		return nil
	}
	return Fault{err}
}

func (f Fault) Unwrap() error { return f.error }

const (
	// patience is how long a duty may keep failing, as while a datanode restarts, before the member gives up.
	patience   = 2 * time.Minute
	retryPause = time.Second
	// grace is how long a member that stops waits for a broker that is away.
	grace = 10 * time.Second
)

// attend does a duty until ctx is done. After a failure it goes back to the last checkpoint.
func (g *Group) attend(ctx context.Context, duty Duty, commit func(int64)) error {
	var failing, failed time.Time // first, and last
	for {
		err := g.turn(ctx, duty, func(offset int64) {
			if failing = (time.Time{}); offset >= 0 {
				commit(offset)
			}
		})
		if time.Since(failed) > 2*(patience+g.Every) { // it was well, with nothing to save
			failing = time.Time{}
		}
		failed = time.Now()
		_, fault := errors.AsType[Fault](err)
		switch fenced := errors.Is(err, checkpoint.ErrFenced); {
		case err == nil, errors.Is(err, context.Canceled):
			return nil
		case fault, errors.Is(err, fs.ErrPermission), fenced && g.Name == "":
			return err
		case ctx.Err() != nil:
			slog.Warn("stopped without a checkpoint; the next owner goes back to the last one", "work", duty.Name, "cause", err)
			return nil
		case failing.IsZero():
			failing = time.Now()
			slog.Warn("going back to the last checkpoint", "work", duty.Name, "cause", err)
		case time.Since(failing) > patience+g.Every:
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(retryPause):
		}
	}
}

func (g *Group) turn(ctx context.Context, duty Duty, committed func(offset int64)) error {
	if err := g.record(); err != nil {
		return err
	}
	log, err := checkpoint.Claim(g.fs, filepath.Join(g.dir, duty.Name))
	if err != nil {
		return err
	}
	lasting, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, abandon) })()
	task := duty.New(lasting, log)
	defer task.Close()
	begin, err := g.restore(duty, log, task)
	if err != nil {
		return err
	}
	if err := task.Start(ctx); err != nil {
		return err
	}

	working, fail := context.WithCancel(ctx)
	defer fail()
	saved := make(chan error, 1) // has the outcome once the last checkpoint is over
	saved <- nil
	for last := false; !last; {
		interval, cancel := context.WithTimeout(working, g.Every)
		err := task.Work(interval)
		cancel()
		if last = ctx.Err() != nil; errors.Is(err, io.EOF) {
			last, err = true, nil
		}
		if err != nil {
			abandon()
		}
		if err = cmp.Or(err, <-saved); err != nil {
			return err
		}
		c, err := task.Checkpoint()
		if err != nil {
			return err
		}
		go func() {
			err := keep(log, c, begin, committed)
			if err != nil {
				fail()
			}
			saved <- err
		}()
	}
	return <-saved
}

// restore gives a task its last checkpoint. Begin notes that there is one, so
// that its loss cannot pass for a fresh start, which would do all work again.
func (g *Group) restore(duty Duty, log *checkpoint.Log, task Task) (begin func() error, err error) {
	note, restored := filepath.Join(g.charterDir(), duty.Name+".begun"), false
	_, unnoted := g.fs.Stat(note)
	err = log.Load(func(r io.Reader) error {
		restored = true
		return task.Restore(gob.NewDecoder(r))
	})
	if err == nil && !restored && unnoted == nil {
		err = fmt.Errorf("the checkpoint in %s is gone", g.fs.Location(filepath.Join(g.dir, duty.Name)))
	}
	if _, unreadable := errors.AsType[*fs.PathError](err); err != nil && !unreadable && !errors.Is(err, checkpoint.ErrFenced) {
		return nil, Fatal(fmt.Errorf("%w; bring it back, or start afresh with another --group and output", err))
	}
	return sync.OnceValue(func() error {
		if unnoted == nil {
			return nil
		}
		return store.WriteFile(g.fs, note, func(io.Writer) error { return nil })
	}), err
}

func keep(log *checkpoint.Log, c *Checkpoint, begin func() error, committed func(offset int64)) error {
	if c == nil {
		return nil
	}
	if err := log.Commit(func(w io.Writer) error { return c.Save(gob.NewEncoder(w)) }); err != nil {
		return err
	}
	if err := cmp.Or(c.Publish(), begin()); err != nil {
		return err
	}
	committed(c.Offset)
	return nil
}
