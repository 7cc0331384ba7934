package sink

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"weir/infer/format"
	"weir/internal/kafka"
)

// A topic keys messages by incident, so that each one's alerts stay in order.
type topic struct {
	at       kafka.Location
	producer *kafka.Producer // nil after a failure
}

func openTopic(base string, s *settings) (route, error) {
	r := route{kind: "kafka", format: s.format(format.JSON)}
	at, err := kafka.Parse(base + "?" + s.rest())
	if err == nil {
		r.name, r.transport = at.String(), &topic{at: at}
	}
	return r, err
}

func (t *topic) connect(ctx context.Context) (err error) {
	if t.producer == nil {
		t.producer, err = kafka.NewProducer(ctx, t.at)
	}
	return t.judge(err)
}

func (t *topic) send(ctx context.Context, batch []*message) error {
	return isolate(leading(batch, envelope), func(batch []*message) error {
		if err := t.connect(ctx); err != nil {
			return err
		}
		defer context.AfterFunc(ctx, t.producer.Abandon)()
		var err error
		for _, m := range batch {
			err = cmp.Or(err, t.producer.Send([]byte(m.ID), m.text))
		}
		if err = cmp.Or(err, t.producer.Flush()); err != nil {
			_ = t.close() // it says the same
			return t.judge(err)
		}
		deliver(batch)
		return nil
	})
}

// judge sorts an error by what may cure it, and takes off the sink's name.
func (t *topic) judge(err error) error {
	if err == nil {
		return nil
	}
	short := errors.New(strings.TrimPrefix(err.Error(), t.at.String()+": "))
	switch answer, _ := errors.AsType[*kerr.Error](err); answer {
	case kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord:
		return refusal{short}
	case kerr.SaslAuthenticationFailed, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed:
		return misconfigured{short}
	}
	return short
}

func (t *topic) close() error {
	if t.producer == nil {
		return nil
	}
	defer func() { t.producer = nil }()
	return t.producer.Close()
}
