// Package topic carries a packet stream through Kafka. A Source gives back the
// steps that a Writer took, with the same packets in the same order in each lane.
// docs/kafka.md describes the messages.
package topic

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/internal/kafka"
)

const (
	formatVersion = 1
	// maxMessage bounds a message's pcap and marks together.
	maxMessage = kafka.MaxMessage
	// maxMark is the longest that appendMark makes a mark.
	maxMark = len(",524288:-9223372036854775808r")
)

// The keys of a message's headers. All values are text.
const (
	keyVersion    = "weir-version"
	keyProbe      = "weir-probe"
	keyRun        = "weir-run"
	keyPartitions = "weir-partitions"
	keySequence   = "weir-sequence"
	keyDrops      = "weir-drops"
	keyRestarts   = "weir-restarts"
	keyStep       = "weir-step"
	keyMarks      = "weir-marks"
	keyEnd        = "weir-end"
)

// noStep is the step before a stream's first mark.
const noStep = math.MinInt64

// sane keeps sums of steps and their times from overflowing.
func sane(step int64) bool { return step >= 0 && step < math.MaxInt64/int64(capture.Step) }

var (
	errForeign = errors.New("not a packet message")
	emptyPcap  = pcap.AppendHeader(nil, capture.Ethernet)
)

// A position is a reading of a run's clock.
type position struct{ restarts, step int64 }

func (p *position) pass(m capture.Mark) {
	p.step = m.Step
	if m.Restart {
		p.restarts++
	}
}

// A message stands alone: it can be placed without those before it.
type message struct {
	probe, run      string
	partitions      int64 // how many the run writes to
	sequence, drops int64
	start           position
	marks           []byte // as appendMark writes them
	end             bool
	pcap            []byte

	offset int64 // Kafka's, as is the time of sending
	sent   time.Time
}

func (m *message) size() int { return len(m.pcap) + len(m.marks) }

// firstStep returns the step that is open as it begins, or else the first that it opens.
func (m *message) firstStep() int64 {
	first, _, _ := bytes.Cut(m.marks, []byte{','})
	if m.start.step == noStep {
		if marks, _ := parseMarks(first, math.MaxInt, nil); len(marks) > 0 {
			return marks[0].Step
		}
	}
	return m.start.step
}

func (m *message) record(partition int) *kgo.Record {
	number := func(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
	headers := []kgo.RecordHeader{
		{Key: keyVersion, Value: number(formatVersion)},
		{Key: keyProbe, Value: []byte(m.probe)},
		{Key: keyRun, Value: []byte(m.run)},
		{Key: keyPartitions, Value: number(m.partitions)},
		{Key: keySequence, Value: number(m.sequence)},
		{Key: keyDrops, Value: number(m.drops)},
		{Key: keyRestarts, Value: number(m.start.restarts)},
	}
	if m.start.step != noStep {
		headers = append(headers, kgo.RecordHeader{Key: keyStep, Value: number(m.start.step)})
	}
	if len(m.marks) > 0 {
		headers = append(headers, kgo.RecordHeader{Key: keyMarks, Value: m.marks})
	}
	if m.end {
		headers = append(headers, kgo.RecordHeader{Key: keyEnd, Value: number(1)})
	}
	return &kgo.Record{Partition: int32(partition), Headers: headers, Value: m.pcap}
}

// parseMessage reads a record's headers, and passes over those it does not know.
func parseMessage(r *kgo.Record) (*message, error) {
	m := &message{pcap: r.Value, offset: r.Offset, sent: r.Timestamp, sequence: -1, start: position{step: noStep}}
	var version int64
	wellFormed := true
	number := func(text []byte) int64 {
		n, err := strconv.ParseInt(string(text), 10, 64)
		wellFormed = wellFormed && err == nil
		return n
	}
	for _, h := range r.Headers {
		switch h.Key {
		case keyVersion:
			version = number(h.Value)
		case keyProbe:
			m.probe = string(h.Value)
		case keyRun:
			m.run = string(h.Value)
		case keyPartitions:
			m.partitions = number(h.Value)
		case keySequence:
			m.sequence = number(h.Value)
		case keyDrops:
			m.drops = number(h.Value)
		case keyRestarts:
			m.start.restarts = number(h.Value)
		case keyStep:
			m.start.step = number(h.Value)
			wellFormed = wellFormed && sane(m.start.step)
		case keyMarks:
			m.marks = h.Value
		case keyEnd:
			m.end = true
		}
	}
	if version > formatVersion {
		return nil, fmt.Errorf("a message has format version %d, and this Weir reads up to %d; upgrade it", version, formatVersion)
	}
	if !wellFormed || version < 1 || m.run == "" || m.sequence < 0 || m.partitions <= int64(r.Partition) || m.partitions > packet.Lanes {
		return nil, errForeign
	}
	return m, nil
}

// parsePcap also takes a link type that Weir does not decode. A file of that
// type is refused, but in a mixed stream its frames are only counted as skipped.
func parsePcap(data []byte, into []capture.Record) ([]capture.Record, error) {
	const linkField = 20
	if len(data) < len(emptyPcap) || !bytes.HasPrefix(data, emptyPcap[:4]) {
		return into, errForeign
	}
	link := capture.Link(binary.LittleEndian.Uint32(data[linkField:]))
	if link.Check() == nil {
		return pcap.Parse(data, into)
	}
	records, err := pcap.Parse(slices.Concat(emptyPcap, data[len(emptyPcap):]), into)
	for i := len(into); i < len(records); i++ {
		records[i].Link = link
	}
	return records, err
}

// appendMark adds AT:STEP to a list with commas, and an r for a restart.
func appendMark(list []byte, m capture.Mark) []byte {
	if len(list) > 0 {
		list = append(list, ',')
	}
	list = append(strconv.AppendInt(list, int64(m.At), 10), ':')
	list = strconv.AppendInt(list, m.Step, 10)
	if m.Restart {
		list = append(list, 'r')
	}
	return list
}

// parseMarks appends the marks of a message that has so many records.
func parseMarks(list []byte, records int, into []capture.Mark) ([]capture.Mark, error) {
	for last := 0; len(list) > 0; {
		var text []byte
		text, list, _ = bytes.Cut(list, []byte{','})
		text, restart := bytes.CutSuffix(text, []byte{'r'})
		atText, stepText, _ := bytes.Cut(text, []byte{':'})
		at, atErr := strconv.Atoi(string(atText))
		step, stepErr := strconv.ParseInt(string(stepText), 10, 64)
		if atErr != nil || stepErr != nil || at < last || at > records || !sane(step) {
			return nil, errForeign
		}
		into, last = append(into, capture.Mark{At: at, Step: step, Restart: restart}), at
	}
	return into, nil
}
