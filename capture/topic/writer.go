package topic

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/internal/kafka"
)

const (
	defaultPartitions = 4
	// linger is how long a packet or mark waits for its message to fill.
	linger = 5 * time.Millisecond
	// heartbeat is how often a quiet writer shows that it is alive.
	heartbeat = time.Second
	// recordHeader is what a pcap spends on each record.
	recordHeader = 16
	// maxFrame is the most of a frame that is sent: libpcap reads no more.
	maxFrame = 256 << 10
)

var buffers = sync.Pool{New: func() any { return new([maxMessage]byte) }}

// A Writer sends one run of a probe to a topic. It is safe for concurrent use.
type Writer struct {
	producer *kafka.Producer

	mu      sync.Mutex
	drafts  []draft // one a partition
	at      position
	drops   int64
	headers []packet.Header
	timer   *time.Timer
	waiting bool // the timer is set to linger, not to the heartbeat
	closed  bool
}

// A draft is a partition's next message. Its pcap is a pooled buffer.
type draft struct {
	message
	partition int
	link      capture.Link
	records   int
}

// NewWriter starts a run on the topic at a kafka:// location, which it creates
// if need be. The probe's name appears in readers' reports of loss.
func NewWriter(ctx context.Context, location, probe string) (*Writer, error) {
	at, err := kafka.Parse(location)
	if err != nil {
		return nil, err
	}
	at.Partitions = cmp.Or(at.Partitions, defaultPartitions)
	producer, err := kafka.NewProducer(ctx, at)
	if err != nil {
		return nil, err
	}
	w := &Writer{producer: producer, at: position{step: noStep}}
	w.drafts = make([]draft, min(producer.Partitions(), packet.Lanes))
	first := message{probe: probe, run: rand.Text(), partitions: int64(len(w.drafts)), start: w.at}
	for i := range w.drafts {
		d := &w.drafts[i]
		*d = draft{message: first, partition: i, link: capture.Ethernet}
		d.pcap = pcap.AppendHeader(buffers.Get().(*[maxMessage]byte)[:0], d.link)
		// An empty first message tells readers to wait for this run's steps.
		w.send(d)
	}
	if err := producer.Flush(); err != nil {
		return nil, producer.Close()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(heartbeat, w.flush)
	return w, nil
}

// Write sends a chunk, and blocks while the broker is far behind. An error may
// concern an earlier chunk; after one, nothing more is sent.
func (w *Writer) Write(chunk capture.Chunk) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return errors.New("the topic's writer is closed")
	}
	err := capture.Runs(chunk.Records, chunk.Marks, w.add, w.mark)
	if !w.waiting {
		w.waiting = true
		w.timer.Reset(linger)
	}
	return cmp.Or(err, w.producer.Err())
}

// Dropped tells readers that the probe has lost n more packets.
func (w *Writer) Dropped(n int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.drops += n
}

func (w *Writer) add(records []capture.Record) error {
	if w.at.step == noStep {
		return errors.New("a stream's first record has no mark before it")
	}
	for _, record := range records {
		if uint64(record.Time) >= 1e9<<32 {
			return fmt.Errorf("a packet is dated %s, and pcap holds only the years 1970 to 2106", time.Unix(0, record.Time).UTC().Format(time.DateOnly))
		}
		record.Data = record.Data[:min(len(record.Data), maxFrame)]
		d := &w.drafts[0] // also for frames that do not decode, so that readers count them
		if len(w.drafts) > 1 {
			if w.headers, _ = packet.Decode(w.headers[:0], &record); len(w.headers) > 0 {
				d = &w.drafts[uint32(w.headers[0].Lane)%uint32(len(w.drafts))]
			}
		}
		if d.size()+recordHeader+len(record.Data) > maxMessage || record.Link != d.link && d.records > 0 {
			w.send(d)
		}
		if record.Link != d.link {
			d.link, d.pcap = record.Link, pcap.AppendHeader(d.pcap[:0], record.Link)
		}
		d.pcap = pcap.AppendRecord(d.pcap, record)
		d.records++
	}
	return nil
}

// mark goes into the messages, so a step costs a few bytes and no message of its own.
func (w *Writer) mark(m capture.Mark) error {
	for i := range w.drafts {
		d := &w.drafts[i]
		if d.size()+maxMark > maxMessage {
			w.send(d)
		}
		m.At = d.records
		d.marks = appendMark(d.marks, m)
	}
	w.at.pass(m)
	return nil
}

// send hands a draft to the producer, which keeps any error, and starts the next.
func (w *Writer) send(d *draft) {
	d.drops = w.drops
	record := d.record(d.partition)
	var stored func()
	if len(d.pcap) < maxMessage/2 {
		record.Value = bytes.Clone(d.pcap) // a small message must not pin a large buffer
	} else {
		buffer := (*[maxMessage]byte)(d.pcap[:maxMessage])
		stored = func() { buffers.Put(buffer) }
		d.pcap = buffers.Get().(*[maxMessage]byte)[:0]
	}
	_ = w.producer.Produce(record, stored)
	d.pcap = pcap.AppendHeader(d.pcap[:0], d.link)
	d.sequence++
	d.start, d.marks, d.records = w.at, nil, 0
}

// flush runs on the timer: it sends what has lingered, or else a heartbeat.
func (w *Writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return
	}
	for i := range w.drafts {
		if d := &w.drafts[i]; !w.waiting || d.records > 0 || len(d.marks) > 0 {
			w.send(d)
		}
	}
	w.waiting = false
	w.timer.Reset(heartbeat)
}

// Failed is closed once the broker is lost, even while nothing is written. Close says why.
func (w *Writer) Failed() <-chan struct{} { return w.producer.Failed() }

// Close ends the run. A nil error means that the broker has all of it.
func (w *Writer) Close() error { return w.finish(true) }

// Abort is Close without the end mark, so readers report the run as cut short.
func (w *Writer) Abort() error { return w.finish(false) }

func (w *Writer) finish(complete bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return w.producer.Err()
	}
	w.closed = true
	w.timer.Stop()
	for i := range w.drafts {
		w.drafts[i].end = complete
		w.send(&w.drafts[i])
	}
	return w.producer.Close()
}
