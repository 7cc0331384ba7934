package sink

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"

	"weir/infer/alert"
	"weir/infer/queue"
)

// A transport carries messages. One goroutine uses it.
type transport interface {
	// connect is called until it works, so that a fault shows before the first attack.
	connect(ctx context.Context) error
	// send tries the first messages, as many as suit it, and sets the fate of those
	// that need no other try. It sets at least one, or else fails.
	send(ctx context.Context, batch []*message) error
	close() error
}

// connectionless is part of the transports that hold nothing open of their own.
type connectionless struct{}

func (connectionless) connect(context.Context) error { return nil }
func (connectionless) close() error                  { return nil }

// A message is an alert on its way to one sink.
type message struct {
	*alert.Alert
	text   []byte // in the sink's format
	item   queue.Item
	fate   fate
	reason error // of a rejection
}

// key tells a repeat. Sensors that see one attack begin in the same step give the same event ids.
func (m *message) key() string {
	const most = 100 // Elastic refuses a whole request for one id of over 512 bytes
	id, rest := m.EventID, m.Sensor
	if len(id) > most {
		id, rest = "", id+" "+rest
	}
	sum := sha256.Sum256([]byte(rest))
	return fmt.Sprintf("%s.%x", url.PathEscape(id), sum[:6])
}

type fate int

const (
	waiting fate = iota
	delivered
	repeated
	rejectedForGood
	dropped
	fates
)

func (m *message) reject(reason error) { m.fate, m.reason = rejectedForGood, reason }

func deliver(batch []*message) {
	for _, m := range batch {
		m.fate = delivered
	}
}

// maxRequest is what nginx, Kafka and older Splunks allow by default.
const maxRequest = 1_000_000

// envelope is room enough for what a protocol adds to a message.
const envelope = 512

// leading returns the first messages that fit one request, and at least one.
func leading(batch []*message, overhead int) []*message {
	size := 0
	for i, m := range batch {
		if size += len(m.text) + overhead; i > 0 && size > maxRequest {
			return batch[:i]
		}
	}
	return batch
}

func lines(batch []*message) (text []byte) {
	for _, m := range batch {
		text = append(append(text, m.text...), '\n')
	}
	return text
}

// A refusal says that something in a batch will never be taken, and not what.
type refusal struct{ error }

// isolate calls try, and halves a batch that is refused until single messages are to blame.
func isolate(batch []*message, try func([]*message) error) error {
	err := try(batch)
	refused, ok := errors.AsType[refusal](err)
	if !ok {
		return err
	}
	if len(batch) == 1 {
		batch[0].reject(refused.error)
		return nil
	}
	half := len(batch) / 2
	if err := isolate(batch[:half], try); err != nil || batch[half-1].fate == waiting { // the order holds
		return err
	}
	return isolate(batch[half:], try)
}
