package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A Log reads one topic at the offsets that its user names. It fetches nothing
// unasked, so a partition is paused by leaving it out and rewound by asking again.
type Log struct {
	client       client
	topic        kadm.TopicDetail
	decompressor kgo.Decompressor
}

// A Span is a partition's offsets from Start up to, but without, End.
type Span struct{ Start, End int64 }

// OpenLog connects, and returns for each partition the span that there is to
// read now. To follow a topic is to wait for it if it does not exist yet, and to
// heed the location's start option.
func OpenLog(ctx context.Context, at Location, follow bool) (*Log, []Span, error) {
	c, err := connect(ctx, at)
	if err != nil {
		return nil, nil, err
	}
	l := &Log{client: c, decompressor: kgo.DefaultDecompressor()}
	spans, err := l.Spans(ctx)
	if follow && errors.Is(err, ErrNoTopic) {
		slog.Info("waiting for the topic, which does not exist yet", "topic", at)
		for errors.Is(err, ErrNoTopic) {
			pause(ctx)
			spans, err = l.Spans(ctx)
		}
	} else if follow && at.Newest {
		for i := range spans {
			spans[i].Start = spans[i].End
		}
	}
	if err != nil {
		c.Close()
		return nil, nil, err
	}
	return l, spans, nil
}

// Spans returns what each partition holds.
func (l *Log) Spans(ctx context.Context) (spans []Span, err error) {
	admin, name := kadm.NewClient(l.client.Client), l.client.at.Topic
	err = l.client.retry(ctx, func(ctx context.Context) error {
		if err := l.refresh(ctx); err != nil {
			return err
		}
		starts, err := admin.ListStartOffsets(ctx, name)
		if err = cmp.Or(err, starts.Error()); err != nil {
			return err
		}
		ends, err := admin.ListEndOffsets(ctx, name)
		if err = cmp.Or(err, ends.Error()); err != nil {
			return err
		}
		spans = make([]Span, len(l.topic.Partitions))
		for i := range spans {
			start, hasStart := starts.Lookup(name, int32(i))
			end, hasEnd := ends.Lookup(name, int32(i))
			if !hasStart || !hasEnd {
				return kerr.LeaderNotAvailable
			}
			spans[i] = Span{start.Offset, end.Offset}
		}
		return nil
	})
	return spans, err
}

// refresh looks up the partitions' leaders.
func (l *Log) refresh(ctx context.Context) error {
	topic, err := l.client.describe(ctx)
	known := l.topic.Topic != ""
	if known && (errors.Is(err, ErrNoTopic) || err == nil && topic.ID != l.topic.ID) {
		return fmt.Errorf("%w any more: it was deleted while being read", ErrNoTopic)
	}
	if err == nil {
		l.topic = topic
	}
	return err
}

// Close disconnects.
func (l *Log) Close() { l.client.Close() }

// Read calls fn with the value of each message, in order within a partition,
// from the oldest. It stops at the newest, or if follow is set when ctx is done.
func Read(ctx context.Context, at Location, follow bool, fn func(value []byte) error) error {
	l, spans, err := OpenLog(ctx, at, follow)
	if err != nil {
		return err
	}
	defer l.Close()
	for {
		var pages []Page
		for i, span := range spans {
			if follow || span.Start < span.End {
				pages = append(pages, Page{Partition: i, From: span.Start})
			}
		}
		if len(pages) == 0 {
			return nil
		}
		if err := l.Fetch(ctx, pages); err != nil {
			return err
		}
		for _, page := range pages {
			span := &spans[page.Partition]
			span.Start = page.Next
			for _, record := range page.Records {
				if !follow && record.Offset >= span.End {
					break
				}
				if err := fn(record.Value); err != nil {
					return err
				}
			}
		}
	}
}
