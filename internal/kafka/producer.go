package kafka

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// maxBuffered bounds the bytes that wait for the broker. Sending blocks beyond it.
	maxBuffered = 16 << 20
	// maxUnknown bounds the wait for a topic that brokers say they lack, which is no outage.
	maxUnknown = 10 * time.Second
)

// A Producer writes to one topic. Each message is stored once and in order, on
// all replicas in sync, or else the producer fails: it then takes nothing more,
// and all its methods say why. It is safe for concurrent use.
type Producer struct {
	client     client
	partitions int
	ctx        context.Context // done once the producer has failed
	fail       context.CancelCauseFunc

	mu      sync.Mutex
	pending int
	settled sync.Cond // nothing is pending, or the producer has failed
	// watchdog runs while messages are pending, and each answer rewinds it. The
	// client's own delivery timeout would also fire on a link that is merely
	// slow, and never for a message in flight.
	watchdog *time.Timer
}

// NewProducer connects, and creates the topic unless it exists. The producer
// outlives ctx, so that an interrupted program can still flush it.
func NewProducer(ctx context.Context, at Location) (*Producer, error) {
	// The client's defaults are idempotent writes, acks from all replicas in
	// sync, and retries without end.
	c, err := connect(ctx, at,
		kgo.DefaultProduceTopic(at.Topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.WithCompressor(newCompressor(codecs[at.Compression])),
		kgo.ProducerLinger(0),
		kgo.MaxBufferedBytes(maxBuffered),
		kgo.UnknownTopicRetries(int(min(at.Timeout, maxUnknown)/retryPause/2)), // a new topic takes a while to reach every broker
		kgo.StopProducerOnDataLossDetected(),
		// Else a message in flight waits for ever for a topic that is gone. Nothing follows a failure, so nothing is doubled.
		kgo.AllowIdempotentProduceCancellation(),
	)
	if err != nil {
		return nil, err
	}
	p := &Producer{client: c}
	if p.partitions, err = c.ensure(ctx); err != nil {
		c.Close()
		return nil, err
	}
	p.client.at.Timeout = max(at.Timeout, at.Outage)
	p.ctx, p.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	p.watchdog = time.AfterFunc(at.Timeout, func() { p.fail(p.client.away()) })
	p.watchdog.Stop()
	p.settled.L = &p.mu
	context.AfterFunc(p.ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.settled.Broadcast()
	})
	return p, nil
}

// Partitions counts the topic's partitions.
func (p *Producer) Partitions() int { return p.partitions }

// Send queues a message, and keeps key and value. Messages with equal keys
// share a partition. An error may be that of an earlier message.
func (p *Producer) Send(key, value []byte) error {
	partition := crc32.ChecksumIEEE(key) % uint32(p.partitions)
	return p.Produce(&kgo.Record{Key: key, Value: value, Partition: int32(partition)}, nil)
}

// Produce is Send for a record that names its partition. If stored is not nil,
// it is called once the broker has the record.
func (p *Producer) Produce(record *kgo.Record, stored func()) error {
	if err := p.Err(); err != nil {
		return err
	}
	p.count(+1)
	p.client.Produce(p.ctx, record, func(_ *kgo.Record, err error) {
		if err != nil {
			p.fail(p.client.explain(fmt.Errorf("a message was not stored: %w", err)))
		} else if stored != nil {
			stored()
		}
		p.count(-1)
	})
	return p.Err()
}

func (p *Producer) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch p.pending += change; {
	case p.pending == 0:
		p.watchdog.Stop()
		p.settled.Broadcast()
	case p.pending == 1 || change < 0:
		p.watchdog.Reset(p.client.at.Timeout)
	}
}

// Fail gives up on the messages that wait, for a reason that the methods then return.
func (p *Producer) Fail(reason error) { p.fail(reason) }

// Err says why the producer has failed, or is nil.
func (p *Producer) Err() error { return context.Cause(p.ctx) }

// Failed is closed once the producer has failed.
func (p *Producer) Failed() <-chan struct{} { return p.ctx.Done() }

// Flush waits until the broker has every message.
func (p *Producer) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.pending > 0 && p.Err() == nil {
		p.settled.Wait()
	}
	return p.Err()
}

// Close flushes and disconnects. A nil error means that nothing was lost.
func (p *Producer) Close() error {
	defer p.client.Close()
	return p.Flush()
}
