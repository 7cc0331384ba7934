package topic

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/capture"
)

// A Message is for a reader that keeps the runs apart.
type Message struct {
	Probe, Run      string
	Partitions      int
	Sequence, Drops int64
	// Restarts and Step are the run's clock before the chunk, if Stepped is set.
	Restarts, Step int64
	Stepped, End   bool
	capture.Chunk
}

// Parse reuses m's memory. It reports false for a record that is damaged or from another program.
func (m *Message) Parse(record *kgo.Record) (bool, error) {
	raw, err := parseMessage(record)
	if errors.Is(err, errForeign) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	t := track{records: m.Records, marks: m.Marks}
	sound := t.load(raw)
	*m = Message{
		raw.probe, raw.run, int(raw.partitions), raw.sequence, raw.drops,
		raw.start.restarts, raw.start.step, raw.start.step != noStep, raw.end, capture.Chunk{Records: t.records, Marks: t.marks},
	}
	return sound, nil
}
