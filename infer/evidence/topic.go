package evidence

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/topic"
	"weir/infer/alert"
)

// A rereader takes evidence from the topic that the packets came by.
type rereader struct {
	*folder
	location      string
	wake, closing chan struct{}
	done          chan struct{}

	heard map[string]hearing // of the incidents that have not ended

	mu      sync.Mutex
	waiting []*clip // by their deadlines
}

// A hearing is when an incident's first alert came, by both clocks.
type hearing struct {
	clip         *clip
	wall, packet time.Time
}

// FromTopic returns a keeper of evidence that reads a topic again for each
// incident. It needs to see no packets, and no buffer.
func FromTopic(location string, o Options) (Keeper, error) {
	f, err := newFolder(o)
	if err != nil {
		return nil, err
	}
	r := &rereader{folder: f, location: location, wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}), heard: map[string]hearing{}}
	go r.work()
	return r, nil
}

// Alert implements Keeper. In a backlog an incident may end before its evidence is due. The
// end then waits for that, since after a checkpoint no successor would hear of the incident.
func (r *rereader) Alert(a *alert.Alert) {
	if c := r.begin(a); c != nil {
		c.settled, r.heard[a.ID] = make(chan struct{}), hearing{c, time.Now(), a.Time}
		r.change(func() { r.waiting = append(r.waiting, c) })
	}
	if a.Event != alert.End {
		return
	}
	h := r.heard[a.ID]
	delete(r.heard, a.ID)
	if backlog := time.Since(h.wall) < a.Time.Sub(h.packet)/2; backlog && r.hasten(h.clip, a.Time.UnixNano()) {
		<-h.clip.settled
	}
}

// hasten makes the clips due whose packets are all before a time, and reports whether c need not wait.
func (r *rereader) hasten(c *clip, now int64) (due bool) {
	r.change(func() {
		n := 0
		for ; n < len(r.waiting) && r.waiting[n].to <= now; n++ {
			r.waiting[n].deadline = time.Time{}
		}
		due = !slices.Contains(r.waiting[n:], c)
	})
	return due
}

// change changes the waiting clips, and tells the worker.
func (r *rereader) change(do func()) {
	r.mu.Lock()
	do()
	r.mu.Unlock()
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *rereader) work() {
	defer close(r.done)
	for {
		var next <-chan time.Time
		r.mu.Lock()
		if len(r.waiting) > 0 {
			// Alerts of one step come together, and so are read for together.
			next = time.After(time.Until(r.waiting[0].deadline.Add(capture.Step)))
		}
		r.mu.Unlock()
		select {
		case <-r.wake:
		case now := <-next:
			r.collect(r.take(now))
		case <-r.closing:
			r.collect(r.take(time.Now().Add(r.After + grace)))
			return
		}
	}
}

// take removes the clips whose deadlines a time has reached.
func (r *rereader) take(now time.Time) []*clip {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := 0
	for n < len(r.waiting) && !now.Before(r.waiting[n].deadline) {
		n++
	}
	due := slices.Clone(r.waiting[:n])
	r.waiting = slices.Delete(r.waiting, 0, n)
	return due
}

// collect reads the topic once for each group of clips whose times overlap.
func (r *rereader) collect(clips []*clip) {
	for _, c := range clips {
		defer close(c.settled)
	}
	defer r.writing.Wait() //nolint:errcheck // failures are counted
	clips = slices.DeleteFunc(clips, r.saved)
	slices.SortFunc(clips, func(a, b *clip) int { return cmp.Compare(a.from, b.from) })
	for len(clips) > 0 {
		n, to := 1, clips[0].to
		for ; n < len(clips) && clips[n].from <= to; n++ {
			to = max(to, clips[n].to)
		}
		roster, limit := newRoster(clips[:n]), r.limit(n)
		// A stop must not cut this short, and the location's timeout bounds each request.
		err := topic.Between(context.Background(), r.location, clips[0].from, to, func(records []capture.Record) {
			for i := range records {
				roster.offer(&records[i], limit)
			}
		})
		for _, c := range clips[:n] {
			if r.report(c, err); err == nil {
				r.save(c)
			} else {
				c.steps = nil
			}
		}
		clear(clips[:n])
		clips = clips[n:]
	}
}

// Close implements Keeper.
func (r *rereader) Close() error {
	close(r.closing)
	<-r.done
	return r.close()
}
