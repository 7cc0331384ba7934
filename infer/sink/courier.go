package sink

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/infer/format"
	"weir/infer/queue"
)

const (
	windowBytes = 4 << 20 // of alerts that are out of the queue and not yet acknowledged
	minPause    = 100 * time.Millisecond
	maxPause    = 5 * time.Second
	slowTry     = 500 * time.Millisecond // a failure that took longer may come of the batch's size
	adoptEvery  = time.Second
	logAfter    = 2 * time.Second // a shorter failure is not worth a line
	logEvery    = time.Minute
)

// A courier moves a sink's alerts from its queue to its transport.
type courier struct {
	*Sink
	window  []*message // in the queue's order
	bytes   int64
	seen    recent
	adopted time.Time

	most  int           // messages in a try; 0 for all
	brisk time.Duration // a try that took less can be doubled

	pause          time.Duration // 0 while the sink is well
	failed, logged time.Time
}

func (c *courier) run(ctx context.Context) {
	for ctx.Err() == nil {
		var err error
		backlog := c.bytes > windowBytes/2
		if !backlog {
			err = c.fill()
		}
		pending := slices.DeleteFunc(slices.Clone(c.window), func(m *message) bool { return m.fate != waiting })
		switch {
		case !c.reached:
			if err = c.connect(ctx); err == nil {
				c.update(func() { c.reached = true })
			}
		case len(pending) > 0:
			var ahead errgroup.Group
			if backlog { // the next ones are prepared while the server answers
				ahead.Go(c.fill)
			}
			err = cmp.Or(c.try(ctx, pending), ahead.Wait(), err)
		case len(c.window) == 0 && err == nil:
			select {
			case <-c.wake:
			case <-time.After(adoptEvery):
			case <-ctx.Done():
			}
			continue
		}
		progress, settleErr := c.settle()
		if err = cmp.Or(err, settleErr); ctx.Err() == nil || err == nil {
			sleep(ctx, c.record(err, progress))
		}
	}
	if !c.safe() {
		c.keepRest()
	}
}

// try sends fewer after a slow failure. A receiver or a link that cannot take a whole
// backlog before the timeout would otherwise get its first alerts again and again, and never the rest.
func (c *courier) try(ctx context.Context, batch []*message) error {
	if _, singly := c.transport.(*program); c.most > 0 && !singly {
		batch = batch[:min(len(batch), c.most)]
	}
	began := time.Now()
	err := c.send(ctx, batch)
	switch took := time.Since(began); {
	case err != nil && took >= slowTry:
		c.most, c.brisk = max(len(leading(batch, 0))/8, 1), took/3
	case err == nil && len(batch) == c.most && took < c.brisk:
		c.most *= 2
	case err == nil && len(batch) == c.most:
		c.most += 1 + c.most/16
	}
	return err
}

// fill tops up the window, with what dead processes have left before all else.
func (c *courier) fill() error {
	if time.Since(c.adopted) >= adoptEvery {
		c.adopted = time.Now()
		if err := c.queue.Adopt(); err != nil {
			c.rejectLog.Do(func() { slog.Warn("cannot take over a queue", "sink", c.Name, "error", err) })
		}
	}
	items, err := c.queue.Next(windowBytes - c.bytes)
	for _, item := range items {
		c.window = append(c.window, c.prepare(item))
		c.bytes += int64(len(item.Text))
	}
	return err
}

func (c *courier) prepare(item queue.Item) *message {
	m := &message{item: item, text: item.Text}
	var err error
	if m.Alert, err = format.Parse(item.Text); err != nil {
		m.reject(err)
	} else if c.options.DropRepeats && !c.seen.add(m.key()) {
		m.fate = repeated
	} else if !c.verbatim || !bytes.HasPrefix(item.Text, []byte(c.format.Opening)) {
		if m.text, err = c.format.Spell(m.Alert); err != nil {
			m.reject(err)
		}
	}
	return m
}

// settle acknowledges the oldest messages whose fate is known, once the rejected among them are kept.
func (c *courier) settle() (progress bool, err error) {
	var (
		items    []queue.Item
		refused  [][]byte
		count    [fates]int64
		rejected error
	)
	for _, m := range c.window {
		if m.fate == waiting {
			break
		}
		items = append(items, m.item)
		rejected = cmp.Or(rejected, m.reason)
		if count[m.fate]++; m.fate == rejectedForGood && !c.options.Disposable {
			refused = append(refused, m.item.Text)
		}
	}
	if len(items) == 0 {
		return false, nil
	}
	if err := c.kept.keep(refused); errors.Is(err, queue.ErrFull) {
		count[rejectedForGood], count[dropped] = 0, count[rejectedForGood]
	} else if err != nil {
		return false, err
	}
	if len(refused) > 0 {
		c.rejectLog.Do(func() { slog.Warn("an alert was rejected", "sink", c.Name, "reason", rejected, "kept", c.kept.path) })
	}
	err = c.queue.Ack(items)
	for _, item := range items {
		c.bytes -= int64(len(item.Text))
	}
	c.window = slices.Delete(c.window, 0, len(items))
	c.update(func() {
		c.counts.Delivered += count[delivered]
		c.counts.Repeats += count[repeated]
		c.counts.Rejected += count[rejectedForGood]
		c.counts.Dropped += count[dropped]
		c.rejection = cmp.Or(c.rejection, rejected)
	})
	return true, err
}

// record notes how an attempt went, and returns the time to wait before the next.
func (c *courier) record(err error, progress bool) time.Duration {
	if err == nil {
		if !c.logged.IsZero() {
			slog.Info("the sink works again", "sink", c.Name)
		}
		c.pause, c.logged = 0, time.Time{}
		c.update(func() { c.failure = nil })
		return 0
	}
	err = explain(err)
	asked, fresh := retryAfter(err), c.pause == 0 || progress
	if fresh {
		c.pause, c.failed = minPause, time.Now()
	} else {
		c.pause = min(2*c.pause, maxPause)
	}
	c.update(func() {
		c.counts.Failures++
		if c.failure = err; fresh {
			c.since = c.failed.Add(asked)
		}
	})
	if time.Since(c.failed) >= logAfter && time.Since(c.logged) >= logEvery {
		c.logged = time.Now()
		slog.Warn("a sink is failing; its alerts wait in its queue", "sink", c.Name, "queued", c.Stats().Queued, "error", err)
	}
	return max(asked, c.pause/2+rand.N(c.pause/2)) // sensors must not all come back at once
}

// keepRest saves what a queue that is not on disk would take with it.
func (c *courier) keepRest() {
	var texts [][]byte
	for _, m := range c.window {
		if m.fate == waiting || m.fate == rejectedForGood {
			texts = append(texts, m.item.Text)
		}
	}
	c.rest.limit = 0 // the queue had one
	for c.rest.keep(texts) == nil {
		var items []queue.Item
		if items, c.rest.err = c.queue.Next(windowBytes); len(items) == 0 {
			return
		}
		texts = texts[:0]
		for _, item := range items {
			texts = append(texts, item.Text)
		}
	}
}

// sleep reports whether the time passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
