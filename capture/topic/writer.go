package topic

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/internal/kafka"
)

const (
	defaultPartitions = 4
	// linger is how long a packet waits for its message to fill, and markLinger how long a mark does.
	// Nothing is judged before a mark, and the broker pays for each message.
	linger, markLinger = 25 * time.Millisecond, time.Millisecond
	// heartbeat is how often a quiet writer shows that it is alive.
	heartbeat = time.Second
	// recordHeader is what a pcap spends on each record.
	recordHeader = 16
	// maxFrame is the most of a frame that is sent: libpcap reads no more.
	maxFrame = 256 << 10
	// decodeRun records are decoded at a time, which keeps their headers in the first cache.
	decodeRun = 64
	// defaultOutage lets a run outlive a broker's restart.
	defaultOutage = time.Minute
)

// A Writer sends one run of a probe to a topic. It is safe for concurrent use.
type Writer struct {
	producer *kafka.Producer
	size     int       // at which messages are cut
	buffers  sync.Pool // of that size
	stored   func(packets int)

	mu      sync.Mutex
	drafts  []draft // one a partition
	at      position
	drops   int64
	run     []capture.Record // scratch for decoding
	headers []packet.Header
	timer   *time.Timer
	waiting bool // the timer is set to linger, not to the heartbeat
	marked  bool // and a mark waits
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
	return newWriter(ctx, at, probe, func(int) {})
}

// outage is how long a run that has begun waits for a broker that is away.
func outage(at kafka.Location) time.Duration { return cmp.Or(at.Outage, defaultOutage) }

// newWriter calls stored for each message that the broker has taken.
func newWriter(ctx context.Context, at kafka.Location, probe string, stored func(packets int)) (*Writer, error) {
	at.Partitions, at.Outage = cmp.Or(at.Partitions, defaultPartitions), outage(at)
	producer, err := kafka.NewProducer(ctx, at)
	if err != nil {
		return nil, err
	}
	w := &Writer{producer: producer, size: cmp.Or(at.MessageSize, maxMessage), stored: stored, at: position{step: noStep}}
	w.buffers.New = func() any { return new(make([]byte, 0, w.size)) }
	w.drafts = make([]draft, min(producer.Partitions(), packet.Lanes))
	first := message{probe: probe, run: rand.Text(), partitions: int64(len(w.drafts)), start: w.at}
	for i := range w.drafts {
		d := &w.drafts[i]
		*d = draft{message: first, partition: i, link: capture.Ethernet}
		d.pcap = pcap.AppendHeader(w.buffer(), d.link)
		// An empty first message tells readers to wait for this run's steps.
		w.send(d)
	}
	defer context.AfterFunc(ctx, func() { producer.Fail(ctx.Err()) })()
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
	if len(chunk.Marks) > 0 && !w.marked {
		w.timer.Reset(markLinger)
	} else if !w.waiting {
		w.timer.Reset(linger)
	}
	w.waiting, w.marked = true, w.marked || len(chunk.Marks) > 0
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
	for run := range slices.Chunk(records, decodeRun) {
		partitions := w.place(run)
		for i := range run {
			if err := w.append(&w.drafts[partitions[i]], run[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// place returns each record's partition. Frames that do not decode go to the
// first, so that readers count them.
func (w *Writer) place(run []capture.Record) (partitions [decodeRun]uint8) {
	if len(w.drafts) == 1 {
		return partitions
	}
	// A record gives no header, one or two. Its time tells them which it was.
	w.run = append(w.run[:0], run...)
	for i := range w.run {
		w.run[i].Time = int64(i)
	}
	var skips [packet.Skips]int64
	w.headers = packet.DecodeAll(w.headers[:0], w.run, &skips)
	for i := range w.headers {
		h := &w.headers[i]
		partitions[h.Time] = h.Lane % uint8(len(w.drafts))
	}
	return partitions
}

func (w *Writer) append(d *draft, record capture.Record) error {
	if uint64(record.Time) >= 1e9<<32 {
		return fmt.Errorf("a packet is dated %s, and pcap holds only the years 1970 to 2106", time.Unix(0, record.Time).UTC().Format(time.DateOnly))
	}
	record.Data = record.Data[:min(len(record.Data), maxFrame)]
	// A frame that is larger than the size of messages gets one to itself.
	if d.size()+recordHeader+len(record.Data) > w.size && d.size() > len(emptyPcap) || record.Link != d.link && d.records > 0 {
		w.send(d)
	}
	if record.Link != d.link {
		d.link, d.pcap = record.Link, pcap.AppendHeader(d.pcap[:0], record.Link)
	}
	d.pcap = pcap.AppendRecord(d.pcap, record)
	d.records++
	return nil
}

// mark goes into the messages, so a step costs a few bytes and no message of its own.
func (w *Writer) mark(m capture.Mark) error {
	for i := range w.drafts {
		d := &w.drafts[i]
		if d.size()+maxMark > w.size {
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
	record, packets := d.record(d.partition), d.records
	var used []byte
	if len(d.pcap) < w.size/2 {
		record.Value = bytes.Clone(d.pcap) // a small message must not pin a large buffer
	} else {
		used, d.pcap = d.pcap, w.buffer()
	}
	_ = w.producer.Produce(record, func() {
		if w.stored(packets); used != nil {
			w.buffers.Put(&used)
		}
	})
	d.pcap = pcap.AppendHeader(d.pcap[:0], d.link)
	d.sequence++
	d.start, d.marks, d.records = w.at, nil, 0
}

func (w *Writer) buffer() []byte { return (*w.buffers.Get().(*[]byte))[:0] }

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
	w.waiting, w.marked = false, false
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
