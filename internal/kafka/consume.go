package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	consumeBatch = 4000
	consumePoll  = 250 * time.Millisecond
)

// Consume reads a topic as a member of a group, from where the group has got to. It
// commits each batch of values once take has returned nil for it. It stops at the
// newest message, or if follow is set when ctx is done.
func Consume(ctx context.Context, at Location, group string, follow bool, take func(values [][]byte) error) error {
	l, spans, err := OpenLog(ctx, at, follow)
	if err != nil {
		return err
	}
	defer l.Close()
	if follow && at.Newest {
		if err := l.begin(ctx, group, spans); err != nil {
			return err
		}
	}
	c, err := connect(ctx, at,
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(at.Topic), kgo.DisableAutoCommit(),
		kgo.SessionTimeout(Session), kgo.HeartbeatInterval(groupHeartbeat),
		kgo.KeepControlRecords(), // they have offsets, which must be passed
	)
	if err != nil {
		return err
	}
	defer c.Close()
	for ctx.Err() == nil {
		if !follow {
			if behind, err := l.behind(ctx, group, spans); err != nil || !behind {
				return err
			}
		}
		if err := c.consume(ctx, group, take); err != nil {
			return err
		}
	}
	return nil
}

func (c client) consume(ctx context.Context, group string, take func([][]byte) error) error {
	polling, cancel := context.WithTimeout(ctx, consumePoll)
	defer cancel()
	fetches := c.PollRecords(polling, consumeBatch)
	for _, e := range fetches.Errors() {
		if errors.Is(e.Err, kerr.GroupAuthorizationFailed) || errors.Is(e.Err, kerr.TopicAuthorizationFailed) || errors.Is(e.Err, kerr.InconsistentGroupProtocol) {
			return fmt.Errorf("%s: cannot read as group %q: %w", c.at, group, e.Err)
		} else if polling.Err() == nil {
			slog.Warn("reading a topic failed, and goes on", "topic", c.at, "cause", e.Err)
		}
	}
	records := fetches.Records()
	if len(records) == 0 {
		return nil
	}
	var values [][]byte
	for _, record := range records {
		if !record.Attrs.IsControl() && len(record.Value) > 0 {
			values = append(values, record.Value)
		}
	}
	if err := take(values); err != nil {
		return err
	}
	// A failed commit only causes repeats: a later one covers it, or a rebalance reads again.
	if err := c.retry(context.WithoutCancel(ctx), func(ctx context.Context) error { return c.CommitRecords(ctx, records...) }); err != nil {
		slog.Warn("offsets were not committed, so some alerts may be sent again", "group", group, "cause", err)
	}
	return nil
}

func (l *Log) committed(ctx context.Context, group string) (offsets kadm.OffsetResponses, err error) {
	err = l.client.retry(ctx, func(ctx context.Context) error {
		if offsets, err = kadm.NewClient(l.client.Client).FetchOffsets(ctx, group); errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return cmp.Or(err, offsets.Error())
	})
	return offsets, err
}

// behind reports whether the group has not committed all of the spans.
func (l *Log) behind(ctx context.Context, group string, spans []Span) (bool, error) {
	offsets, err := l.committed(ctx, group)
	for partition, span := range spans {
		if done, _ := offsets.Lookup(l.client.at.Topic, int32(partition)); max(done.At, span.Start) < span.End {
			return true, err
		}
	}
	return false, err
}

// begin places a new group at the spans' starts, where it then resumes even if it delivers nothing.
func (l *Log) begin(ctx context.Context, group string, spans []Span) error {
	return l.client.retry(ctx, func(ctx context.Context) error {
		if offsets, err := l.committed(ctx, group); err != nil || len(offsets[l.client.at.Topic]) > 0 {
			return err
		}
		var starts kadm.Offsets
		for partition, span := range spans {
			starts.AddOffset(l.client.at.Topic, int32(partition), span.Start, -1)
		}
		return kadm.NewClient(l.client.Client).CommitAllOffsets(ctx, group, starts)
	})
}
