package sink

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/internal/kafka"
)

// Forward carries a topic of alerts to the sinks, and commits what is delivered, or
// rejected and kept. Each sink reads as a consumer group of its own, so the topic is
// its queue, and its outage neither holds up another sink nor repeats alerts there.
// A group's name is the prefix and the sink's key; a lone sink's is the prefix, if
// there is one. Forward stops at the newest message, or if follow is set with the
// set's context.
func (s *Set) Forward(at kafka.Location, prefix string, follow bool) error {
	all, ctx := errgroup.WithContext(s.ctx)
	// What is under way at an interruption is committed if it arrives soon.
	flushing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	context.AfterFunc(ctx, func() { time.AfterFunc(grace/2, cancel) })
	errUndelivered := errors.New("undelivered")
	for _, sink := range s.sinks {
		group, patience := prefix, sink.options.Patience
		if prefix == "" {
			group = "weir-forward." + sink.Key
		} else if len(s.sinks) > 1 {
			group += "." + sink.Key
		}
		if follow {
			patience = Forever
			slog.Info("forwarding", "topic", at, "sink", sink.Name, "group", group)
		}
		all.Go(func() error {
			err := kafka.Consume(ctx, at, group, follow, func(texts [][]byte) error {
				for _, text := range texts {
					if err := sink.Push(text); err != nil {
						return err
					}
				}
				if sink.Flush(flushing, patience) != nil {
					sink.stop()
					return errUndelivered
				}
				return nil
			})
			if errors.Is(err, errUndelivered) { // Close tells why
				return nil
			}
			return err
		})
	}
	return all.Wait()
}
