package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	retryPause = 50 * time.Millisecond
	// startGrace lets a script start a broker and its clients together.
	startGrace = 500 * time.Millisecond
	maxDial    = 10 * time.Second
)

// ErrNoTopic is the cause of errors about a topic that does not exist.
var ErrNoTopic = errors.New("the topic does not exist")

// A client is a connection to a location's brokers.
type client struct {
	*kgo.Client
	at Location
}

// welcomed has the brokers that have let this process in, with the security that it used.
var welcomed sync.Map

// connect fails quickly if the brokers refuse the client. It does so too if none
// answers, unless the timeout is Forever.
func connect(ctx context.Context, at Location, options ...kgo.Opt) (client, error) {
	// A dead first broker must leave time to ask the others.
	security, err := at.Security.options(min(at.Timeout/time.Duration(len(at.Brokers)), maxDial))
	if err != nil {
		return client{}, fmt.Errorf("%s: %w", at, err)
	}
	watch := &watch{at: at}
	kc, err := kgo.NewClient(slices.Concat(options, security, []kgo.Opt{
		kgo.SeedBrokers(at.Brokers...),
		kgo.ClientID("weir"),
		kgo.DisableClientMetrics(),
		kgo.WithHooks(watch),
		kgo.AlwaysRetryEOF(), // greet has ruled out wrong settings
		kgo.RetryBackoffFn(func(int) time.Duration { return retryPause }),
		kgo.MetadataMinAge(retryPause),
	})...)
	if err != nil {
		return client{}, fmt.Errorf("%s: %w", at, err)
	}
	c := client{kc, at}
	if err := c.greet(ctx, watch); err != nil {
		c.Close()
		return client{}, cmp.Or(ctx.Err(), fmt.Errorf("%s: %w", at, err))
	}
	watch.loud.Store(true)
	return c, nil
}

func (c client) greet(ctx context.Context, watch *watch) error {
	ctx, cancel := context.WithTimeout(ctx, c.at.Timeout)
	defer cancel()
	key := fmt.Sprint(c.at.Brokers, c.at.Security)
	start := time.Now()
	for otherwise := start; ; pause(ctx) { // when a broker last did anything but hang up
		err := c.Ping(ctx)
		if err == nil {
			welcomed.Store(key, true)
			return nil
		}
		_, known := welcomed.Load(key)
		if !hungUp(err) || known {
			otherwise = time.Now()
		}
		switch refusal := c.at.Security.refusal(err); {
		case refusal != nil:
			return refusal
		case time.Since(otherwise) >= startGrace:
			return c.at.Security.guess(err)
		case ctx.Err() == nil && (time.Since(start) < startGrace || hungUp(err) && !known):
		case c.at.Timeout != Forever || ctx.Err() != nil:
			return fmt.Errorf("no Kafka broker answers: %w", cause(err))
		default:
			watch.loud.Store(true)
		}
	}
}

// A watch tells of failed connections, which the client retries in silence.
type watch struct {
	at     Location
	loud   atomic.Bool  // it logs: a failure is no longer the caller's error
	logged atomic.Int64 // when it last did, in Unix seconds
}

// OnBrokerConnect implements [kgo.HookBrokerConnect].
func (w *watch) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err == nil || errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed) {
		return
	}
	err = cmp.Or(w.at.Security.refusal(err), cause(err))
	if w.at.Trouble != nil {
		w.at.Trouble(err)
	}
	const everySeconds = 30
	if last, now := w.logged.Load(), time.Now().Unix(); w.loud.Load() && now-last >= everySeconds && w.logged.CompareAndSwap(last, now) {
		slog.Warn("cannot reach a broker; trying again", "topic", w.at, "cause", err)
	}
}

// explain names the location, and the cure of a refusal.
func (c client) explain(err error) error {
	return fmt.Errorf("%s: %w", c.at, cmp.Or(c.at.Security.refusal(err), err))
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
	return fmt.Errorf("%s: the broker has not answered for %s; the option timeout waits longer", c.at, c.at.Timeout)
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
			return c.explain(err)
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
		// Only whole segments expire, and by default one stays open for a week.
		configs["segment.ms"] = new(strconv.FormatInt(min(c.at.Retention, 24*time.Hour).Milliseconds(), 10))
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
