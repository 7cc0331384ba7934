package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	retryPause = 50 * time.Millisecond
	// startGrace lets a script start a broker and its clients together.
	startGrace = 500 * time.Millisecond
)

// ErrNoTopic is the cause of errors about a topic that does not exist.
var ErrNoTopic = errors.New("the topic does not exist")

// A client is a connection to a location's brokers.
type client struct {
	*kgo.Client
	at Location
}

// connect fails quickly if no broker answers.
func connect(ctx context.Context, at Location, options ...kgo.Opt) (client, error) {
	kc, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(at.Brokers...),
		kgo.ClientID("weir"),
		kgo.DisableClientMetrics(),
		// A dead first broker must leave time to ask the others.
		kgo.DialTimeout(at.Timeout/time.Duration(len(at.Brokers))),
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
	)...)
	if err != nil {
		return client{}, fmt.Errorf("%s: %w", at, err)
	}
	c := client{kc, at}
	limited, cancel := context.WithTimeout(ctx, at.Timeout)
	defer cancel()
	err = c.Ping(limited)
	for start := time.Now(); err != nil && time.Since(start) < startGrace && limited.Err() == nil; err = c.Ping(limited) {
		pause(limited)
	}
	if err != nil {
		c.Close()
		return client{}, cmp.Or(ctx.Err(), fmt.Errorf("%s: no Kafka broker answers: %w", at, cause(err)))
	}
	return c, nil
}

// cause strips a network error of the addresses that the location shows already.
func cause(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("timed out")
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}

func (c client) away() error {
	return fmt.Errorf("%s: the broker has not answered for %s", c.at, c.at.Timeout)
}

// retry calls try until it works, fails for good, or has used up the timeout.
func (c client) retry(ctx context.Context, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, c.at.Timeout)
	defer cancel()
	var refusal error
	for limited.Err() == nil {
		err := try(limited)
		if err == nil {
			return nil
		}
		answer, answered := errors.AsType[*kerr.Error](err)
		if errors.Is(err, ErrNoTopic) || answered && !answer.Retriable {
			return fmt.Errorf("%s: %w", c.at, err)
		}
		if answered {
			refusal = fmt.Errorf("%s: %w", c.at, err)
		}
		pause(limited)
	}
	return cmp.Or(ctx.Err(), refusal, c.away())
}

func pause(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(retryPause):
	}
}

// describe asks for the topic's partitions and their leaders.
func (c client) describe(ctx context.Context) (kadm.TopicDetail, error) {
	metadata, err := kadm.NewClient(c.Client).Metadata(ctx, c.at.Topic)
	if err != nil {
		return kadm.TopicDetail{}, err
	}
	topic := metadata.Topics[c.at.Topic]
	if errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
		return topic, ErrNoTopic
	}
	if topic.Err == nil && len(topic.Partitions) == 0 {
		return topic, kerr.LeaderNotAvailable
	}
	return topic, topic.Err
}

// ensure creates the topic unless it exists, and counts its partitions.
func (c client) ensure(ctx context.Context) (partitions int, err error) {
	configs := map[string]*string{}
	if c.at.Retention > 0 {
		configs["retention.ms"] = new(strconv.FormatInt(c.at.Retention.Milliseconds(), 10))
	}
	err = c.retry(ctx, func(ctx context.Context) error {
		// Looking first lets in a user who may write but not create.
		topic, err := c.describe(ctx)
		if partitions = len(topic.Partitions); !errors.Is(err, ErrNoTopic) {
			return err
		}
		const brokersDefault = -1
		partitions = cmp.Or(c.at.Partitions, 1)
		_, err = kadm.NewClient(c.Client).CreateTopic(ctx,
			int32(partitions), int16(cmp.Or(c.at.Replicas, brokersDefault)), configs, c.at.Topic)
		if errors.Is(err, kerr.TopicAlreadyExists) {
			return kerr.LeaderNotAvailable // somebody else was faster: look again
		}
		if err != nil {
			return fmt.Errorf("cannot create the topic: %w", err)
		}
		return nil
	})
	return partitions, err
}
