package topic

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"weir/capture"
	"weir/internal/kafka"
)

const (
	// DefaultBuffer holds two seconds of full packets at 1 Gbit/s.
	DefaultBuffer = 256 << 20
	// A broker that has stored nothing for so long is away: after shortStall if
	// there is another sign of it, and after longStall in any case.
	shortStall, longStall = 500 * time.Millisecond, 10 * time.Second
	// glance is how often a probe that waits asks whether the broker is away.
	glance = 50 * time.Millisecond
	// dropLog is how often a probe that keeps dropping says so.
	dropLog = 10 * time.Second
)

// A Probe is a Writer for input that cannot wait. While the broker is away, even
// from the start, it buffers packets, and then drops and counts them. A broker
// that is only slow makes it wait, so that a file in a pipe loses nothing.
type Probe struct {
	at     kafka.Location
	name   string
	ctx    context.Context // done once nothing more will be sent
	stop   context.CancelCauseFunc
	done   chan struct{}
	err    error         // of send
	filled chan struct{} // wakes drain
	freed  chan struct{} // wakes await

	mu       sync.Mutex
	backlog  backlog
	taken    int64 // packets, by Write
	stored   int64 // and by the broker
	reached  bool
	progress time.Time // when the broker last stored something
	troubled time.Time // when a connection last failed
	trouble  error
	logged   time.Time // when drops were; zero unless dropping
	closed   bool
	complete bool // the run gets its end mark
}

// NewProbe starts to connect, and returns at once. It keeps up to buffer bytes.
func NewProbe(location, name string, buffer int64) (*Probe, error) {
	at, err := kafka.Parse(location)
	if err != nil {
		return nil, err
	}
	p := &Probe{
		at: at, name: name, backlog: newBacklog(buffer), progress: time.Now(),
		done: make(chan struct{}), filled: make(chan struct{}, 1), freed: make(chan struct{}, 1),
	}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	go func() {
		defer close(p.done)
		p.err = p.send()
	}()
	return p, nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Write takes a copy of the chunk. It fails only once the broker has refused the probe.
func (p *Probe) Write(chunk capture.Chunk) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer signal(p.filled)
	p.taken += int64(len(chunk.Records))
	return capture.Runs(chunk.Records, chunk.Marks, p.add, func(m capture.Mark) error {
		if err := p.await(0); err != nil {
			return err
		}
		p.backlog.mark(m)
		return nil
	})
}

func (p *Probe) add(records []capture.Record) error {
	for len(records) > 0 {
		if err := p.await(len(records[0].Data)); err != nil {
			return err
		}
		n := p.backlog.add(records)
		if n == 0 {
			n = len(records)
			p.backlog.drop(n)
			p.logDrops()
		}
		records = records[n:]
	}
	return nil
}

// await returns once there is room for a frame of some size, or the broker is away.
func (p *Probe) await(size int) error {
	for !p.backlog.roomFor(size) {
		// Packets that are only moments old come from no file.
		live := time.Since(time.Unix(0, p.backlog.step*int64(capture.Step))).Abs() < capture.MaxLag
		if stall := time.Since(p.progress); stall > longStall || stall > shortStall && (live || p.troubled.After(p.progress)) {
			return nil
		}
		signal(p.filled)
		p.mu.Unlock()
		select {
		case <-p.freed:
		case <-time.After(glance):
		case <-p.done:
			p.mu.Lock()
			return p.err
		}
		p.mu.Lock()
	}
	return nil
}

func (p *Probe) logDrops() {
	if time.Since(p.logged) > dropLog {
		p.logged = time.Now()
		slog.Warn("dropping packets: the broker is away and the buffer is full", "topic", p.at, "dropped", p.backlog.dropped)
	}
}

// send writes one run, and another whenever the broker has come back without the last.
func (p *Probe) send() error {
	at := p.at
	at.Timeout = kafka.Forever
	at.Trouble = func(err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.troubled, p.trouble = time.Now(), err
	}
	var unsent, lost int64 // packets that were given to writers and never stored: to all, and to the last
	var handed int64
	for open := (capture.Mark{Step: noStep}); ; {
		w, err := newWriter(p.ctx, at, p.name, p.noteStored)
		if err != nil {
			return err
		}
		began := time.Now()
		w.Dropped(lost)
		if open.Step != noStep {
			_ = w.Write(capture.Chunk{Marks: []capture.Mark{open}}) // the next write fails too
		}
		err = p.drain(w, func(c capture.Chunk) {
			if handed += int64(len(c.Records)); len(c.Marks) > 0 {
				open.Step = c.Marks[len(c.Marks)-1].Step
			}
		})
		p.mu.Lock()
		wasAway := p.troubled.After(began)
		unsent, lost = handed-p.stored, handed-p.stored-unsent
		p.mu.Unlock()
		if err == nil || !wasAway || p.ctx.Err() != nil || w.producer.Err() == nil {
			return err
		}
		slog.Warn("the broker is back, and cannot go on with the run; starting another", "dropped", lost, "cause", err)
	}
}

// drain feeds a writer until it fails or the probe is closed, and ends it.
func (p *Probe) drain(w *Writer, handing func(capture.Chunk)) error {
	defer context.AfterFunc(p.ctx, func() { w.producer.Fail(context.Cause(p.ctx)) })()
	for {
		p.mu.Lock()
		piece, closed, complete := p.backlog.take(), p.closed, p.complete
		p.mu.Unlock()
		if piece == nil && closed {
			return w.finish(complete)
		} else if piece == nil {
			select {
			case <-p.filled:
				continue
			case <-w.Failed():
				return w.Abort()
			}
		}
		signal(p.freed)
		handing(piece.Chunk)
		w.Dropped(piece.drops)
		err := w.Write(piece.Chunk)
		if piece.release(); err != nil {
			_ = w.Abort()
			return err
		}
	}
}

func (p *Probe) noteStored(packets int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stored, p.progress, p.reached = p.stored+int64(packets), time.Now(), true
	if !p.logged.IsZero() {
		p.logged = time.Time{}
		slog.Info("the broker stores packets again", "topic", p.at, "dropped", p.backlog.dropped)
	}
}

// Failed is closed once the broker has refused the probe. Finish says why.
func (p *Probe) Failed() <-chan struct{} { return p.done }

// Drops counts the packets that the broker is not known to have. Call it after Finish.
func (p *Probe) Drops() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.taken - p.stored
}

// Finish sends what is buffered, and ends the run with an end mark if it is
// complete. It waits for a broker that is away as a Writer does; but only for the
// location's timeout if the broker was never there, or once ctx is done.
func (p *Probe) Finish(ctx context.Context, complete bool) error {
	p.mu.Lock()
	p.closed, p.complete = true, complete
	p.mu.Unlock()
	signal(p.filled)
	defer p.stop(nil)
	for ended := time.Now(); ; {
		select {
		case <-p.done:
			if errors.Is(p.err, context.Canceled) {
				return context.Cause(p.ctx)
			}
			return p.err
		case <-time.After(glance):
		}
		p.mu.Lock()
		limit := p.at.Timeout
		if p.reached && ctx.Err() == nil {
			limit = outage(p.at)
		}
		if min(time.Since(ended), time.Since(p.progress)) > limit {
			err := fmt.Errorf("%s: the input has ended, and the broker has not answered for %s", p.at, limit)
			if p.troubled.After(p.progress) {
				err = fmt.Errorf("%w: %w", err, p.trouble)
			}
			p.stop(err)
		}
		p.mu.Unlock()
	}
}
