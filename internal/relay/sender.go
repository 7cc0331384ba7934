package relay

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/internal/kafka"
)

// A Sender sends one partition's steps.
type Sender struct {
	producer  *kafka.Producer
	name      string
	partition int32
	stored    chan struct{} // closed once the broker has the last step
}

// NewSender connects to a topic that it makes, or widens, if need be.
func NewSender(ctx context.Context, at kafka.Location, partition int) (*Sender, error) {
	at.Partitions = max(at.Partitions, partition+1)
	if err := kafka.Provide(ctx, at); err != nil {
		return nil, err
	}
	producer, err := kafka.NewProducer(ctx, at)
	if err != nil {
		return nil, err
	}
	s := &Sender{producer, rand.Text()[:8], int32(partition), make(chan struct{})}
	close(s.stored)
	return s, nil
}

// Send waits only if the broker is far behind.
func (s *Sender) Send(step Step) error {
	data, err := step.encode()
	if err != nil {
		return err
	}
	parts, stored := slices.Collect(slices.Chunk(data, partBytes)), make(chan struct{})
	s.stored = stored
	for i, part := range parts {
		var done func()
		if i == len(parts)-1 {
			done = func() { close(stored) }
		}
		record := &kgo.Record{Partition: s.partition, Key: fmt.Appendf(nil, keyForm, s.name, i+1, len(parts)), Value: part}
		if err := s.producer.Produce(record, done); err != nil {
			return err
		}
	}
	return nil
}

// Barrier returns a function that waits until the broker has all that is sent by now.
func (s *Sender) Barrier() func() error {
	stored := s.stored
	return func() error {
		select {
		case <-stored:
		case <-s.producer.Failed():
		}
		return s.producer.Err()
	}
}

// Close gives up on what the broker does not have yet. It may be called from any goroutine.
func (s *Sender) Close() { s.producer.Abandon() }
