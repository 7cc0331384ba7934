package kafka

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

// ID tells the topic from an earlier one of its name.
func (l *Log) ID() string { return hex.EncodeToString(l.topic.ID[:]) }

// Replicas counts those of the topic's first partition.
func (l *Log) Replicas() int { return len(l.topic.Partitions[0].Replicas) }

// Trim deletes the messages before an offset in each partition.
func (l *Log) Trim(ctx context.Context, before map[int]int64) error {
	var offsets kadm.Offsets
	for partition, offset := range before {
		offsets.AddOffset(l.client.at.Topic, int32(partition), offset, -1)
	}
	answers, err := kadm.NewClient(l.client.Client).DeleteRecords(ctx, offsets)
	return cmp.Or(err, answers.Error())
}

// Provide makes a topic that keeps its messages until they are trimmed, or adds
// to one that has fewer partitions than the location asks for.
func Provide(ctx context.Context, at Location) error {
	c, err := connect(ctx, at)
	if err != nil {
		return err
	}
	defer c.Close()
	admin := kadm.NewClient(c.Client)
	// Small segments, since only whole ones leave the disk.
	configs := map[string]*string{"retention.ms": new("-1"), "retention.bytes": new("-1"), "cleanup.policy": new("delete"), "segment.bytes": new("67108864")}
	return c.retry(ctx, func(ctx context.Context) error {
		topic, err := c.describe(ctx)
		switch {
		case errors.Is(err, ErrNoTopic):
			_, err = admin.CreateTopic(ctx, int32(at.Partitions), int16(at.Replicas), configs, at.Topic)
		case err != nil, len(topic.Partitions) >= at.Partitions:
			return err
		default:
			var answers kadm.CreatePartitionsResponses
			answers, err = admin.UpdatePartitions(ctx, at.Partitions, at.Topic)
			err = cmp.Or(err, answers.Error())
		}
		if err == nil || errors.Is(err, kerr.TopicAlreadyExists) || errors.Is(err, kerr.InvalidPartitions) {
			return kerr.LeaderNotAvailable // look again, also if somebody else was faster
		}
		return fmt.Errorf("cannot create the topic: %w", err)
	})
}

// Abandon disconnects without waiting for the broker, and fails the producer.
func (p *Producer) Abandon() {
	p.fail(fmt.Errorf("%s: stopped before the broker had every message", p.client.at))
	p.client.Close()
}
