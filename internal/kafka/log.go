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
	spans, err := l.Spans(ctx, 1)
	if follow && errors.Is(err, ErrNoTopic) {
		slog.Info("waiting for the topic, which does not exist yet", "topic", at)
		for errors.Is(err, ErrNoTopic) {
			pause(ctx)
			spans, err = l.Spans(ctx, 1)
		}
		if ctx.Err() != nil {
			err = fmt.Errorf("%s: stopped while waiting for the topic to exist: %w", at, ctx.Err())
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

// OpenPartition is OpenLog for the reader of one partition, which may have just been added.
func OpenPartition(ctx context.Context, at Location, partition int, follow bool) (*Log, Span, error) {
	l, spans, err := OpenLog(ctx, at, follow)
	if err == nil && partition >= len(spans) {
		if spans, err = l.Spans(ctx, partition+1); err != nil {
			l.Close()
		}
	}
	if err != nil {
		return nil, Span{}, err
	}
	return l, spans[partition], nil
}

// Spans returns what each partition holds. If there are fewer partitions than
// expected it asks again, since news of added ones takes a while to spread.
func (l *Log) Spans(ctx context.Context, expected int) (spans []Span, err error) {
	admin, name := kadm.NewClient(l.client.Client), l.client.at.Topic
	err = l.client.retry(ctx, func(ctx context.Context) error {
		if err := l.refresh(ctx); err != nil {
			return err
		}
		if n := len(l.topic.Partitions); n < expected {
			return fmt.Errorf("the topic has %d of the %d partitions that its messages were written to: %w", n, expected, kerr.UnknownTopicOrPartition)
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
				pages = append(pages, Page{Partition: i, From: span.Start, End: span.End})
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
			if page.Expired {
				slog.Warn("messages expired before they were read", "topic", at, "count", page.Next-page.From)
			}
			if span.Start = page.Next; follow {
				span.End = page.End
			}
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
