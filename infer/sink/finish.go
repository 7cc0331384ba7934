package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// grace is how long a sink may take once the run is interrupted.
const grace = 3 * time.Second

// finish delivers what it can, stops the sink, and accounts for the rest.
func (s *Sink) finish(interrupted context.Context) error {
	ctx, giveUp := context.WithCancel(s.ctx)
	defer giveUp()
	if _, pager := s.transport.(*stream); !pager { // a person may be reading
		defer context.AfterFunc(interrupted, func() { s.hurry(ctx); giveUp() })()
	}
	_ = s.Flush(ctx, s.options.Patience) // the state tells more
	s.stop()
	s.running.Wait()
	err := cmp.Or(s.close(), s.queue.Close())

	stats := s.Stats()
	var problems []string
	if stats.Queued > 0 {
		problems = append(problems, fmt.Sprintf("%s not delivered (%v)%s", were(stats.Queued), cmp.Or(s.failure, errors.New("interrupted")), s.whereabouts()))
	} else if !s.reached && s.failure != nil {
		problems = append(problems, s.failure.Error())
	}
	if stats.Rejected > 0 {
		problems = append(problems, fmt.Sprintf("%s rejected (%v); see %s", were(stats.Rejected), s.rejection, s.kept.path))
	}
	if s.diskFault != nil {
		problems = append(problems, fmt.Sprintf("%s lost for want of room (%v)", were(stats.Dropped), s.diskFault))
	} else if stats.Dropped > 0 {
		problems = append(problems, fmt.Sprintf("%s lost at the limit of %s (--queue-size)", were(stats.Dropped), humanize.IBytes(uint64(s.options.Limit))))
	}
	if err != nil {
		problems = append(problems, err.Error())
	}
	if len(problems) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s", s.Name, strings.Join(problems, "; "))
}

// hurry returns when an interrupted run has waited enough: after the grace if its
// alerts are safe, and otherwise once the sink has taken none for that long.
func (s *Sink) hurry(ctx context.Context) {
	for before := s.Stats().Queued; sleep(ctx, grace) && !s.safe(); {
		now := s.Stats().Queued
		if now == before {
			return
		}
		before = now
	}
}

// safe reports whether undelivered alerts outlive the process.
func (s *Sink) safe() bool {
	return s.options.Queues != "" && s.queue.Unsaved() == nil || s.options.Replayable
}

func (s *Sink) whereabouts() string {
	switch {
	case s.options.Queues != "" && s.safe():
		return "; the next run sends what waits in " + filepath.Dir(s.kept.path)
	case s.options.Replayable:
		return "; the next run reads them again"
	case s.rest.err != nil:
		return fmt.Sprintf(", and could not be kept: %v", s.rest.err)
	}
	return "; to try again: weir alerts forward " + s.rest.path + " --sink ..."
}

func were(n int64) string {
	return humanize.Comma(n) + english.PluralWord(int(n), " alert was", " alerts were")
}
