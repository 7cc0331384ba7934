package sink

import (
	"context"

	"weir/infer/alert"
	"weir/internal/kafka"
)

// A topic keys messages by incident, so that each one's alerts stay in order.
type topic struct {
	producer *kafka.Producer
	closed   chan struct{}
}

func openTopic(ctx context.Context, location string, fail func(error)) (transport, error) {
	at, err := kafka.Parse(location)
	if err != nil {
		return nil, err
	}
	producer, err := kafka.NewProducer(ctx, at)
	if err != nil {
		return nil, err
	}
	t := topic{producer, make(chan struct{})}
	go func() {
		select {
		case <-producer.Failed():
			fail(producer.Err())
		case <-t.closed:
		}
	}()
	return t, nil
}

func (t topic) send(a *alert.Alert, text []byte) error { return t.producer.Send([]byte(a.ID), text) }

func (t topic) Close() error {
	close(t.closed)
	return t.producer.Close()
}
