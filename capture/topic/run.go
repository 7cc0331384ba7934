package topic

import (
	"fmt"
	"time"

	"weir/capture"
)

// A run is all that one writer sent.
type run struct {
	probe, id  string
	partitions int64     // that it writes to
	tracks     []track   // one for each of those that is read
	began, met time.Time // when its first message was sent, and seen
	// heard and advanced are when the reader first saw the run's latest
	// message, and its latest with packets or marks.
	heard, advanced time.Time
	stepped         bool // it has sent a mark
	live            bool // its packets are as new as its messages

	restarts int64 // of the stretch that is being read
	state    state
	next     int64 // the step that it is at, once it has passed the open one

	drops, lost, stale int64
	unfinished, apart  bool
	logged             int // warnings
}

type state uint8

const (
	retired  state = iota // nothing more is expected
	waiting               // for its turn, or for proof that it ran beside a member
	member                // of the crew that is being merged
	deferred              // too far behind to join this crew
)

// beside reports whether two runs were written at the same time: in some
// partition, each has a message after the other's first. No clock is trusted.
func (r *run) beside(other *run) bool {
	for i := range min(len(r.tracks), len(other.tracks)) {
		a, b := &r.tracks[i], &other.tracks[i]
		if a.last > b.first && b.last > a.first {
			return true
		}
	}
	return false
}

func (r *run) warnings() (sentences []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			sentences = append(sentences, fmt.Sprintf("probe %q (run %.8q) ", r.probe, r.id)+fmt.Sprintf(format, args...))
		}
	}
	note(r.drops > 0, "dropped %d packets before sending them", r.drops)
	note(r.lost > 0, "lost %d of its messages: they are missing from the topic, or damaged", r.lost)
	note(r.stale > 0, "fell behind the other probes, and %d of its packets came too late to be used", r.stale)
	note(r.apart, "is too far behind the runs beside it to be merged with them, and is read after they end")
	note(r.unfinished, "breaks off without an end mark: it failed, or was still sending")
	return sentences
}

// A track is one run's messages in one partition.
type track struct {
	partition *partition
	// first and last are the offsets of the messages seen so far. Those before
	// next have been queued; any others have to be fetched again.
	first, last, next int64
	ended             bool // the end mark has been seen
	taking            bool // from the page that is being scanned
	hungry            bool // whatever the reader's budget says
	sequence          int64

	queue  []*message
	queued int // bytes

	// What is left of the message that is being read.
	current place
	resume  bool // at, record and mark are from a checkpoint, and wait for that message
	at      position
	records []capture.Record
	marks   []capture.Mark
	record  int
	mark    int
}

// behind reports whether messages were passed over for lack of room.
func (t *track) behind() bool { return t.next <= t.last }

// wanted is the offset from which the track has to be fetched.
func (t *track) wanted() int64 {
	if t.behind() {
		return t.next
	}
	return t.partition.scanned
}

// spent reports whether the current message has been read.
func (t *track) spent() bool { return t.record >= len(t.records) && t.mark >= len(t.marks) }

// load makes m the current message, and reports whether it is sound.
func (t *track) load(m *message) bool {
	at, record, mark, resume := t.at, t.record, t.mark, t.resume && t.current.Sequence == m.sequence
	t.at, t.record, t.mark, t.current, t.resume = m.start, 0, 0, place{m.offset, m.sequence}, false
	clear(t.records) // they would pin the pages of earlier messages
	var err error
	if t.records, err = parsePcap(m.pcap, t.records[:0]); err == nil {
		t.marks, err = parseMarks(m.marks, len(t.records), t.marks[:0])
	}
	if err != nil || t.at.step == noStep && t.stretch() > 0 {
		t.records, t.marks = nil, nil
		return false
	}
	if resume {
		t.at, t.record, t.mark = at, min(record, len(t.records)), min(mark, len(t.marks))
	}
	return true
}

// stretch is where the records before the next mark end.
func (t *track) stretch() int {
	if t.mark < len(t.marks) {
		return t.marks[t.mark].At
	}
	return len(t.records)
}

// read returns the records up to the next mark, and passes that mark.
func (t *track) read() []capture.Record {
	records := t.records[t.record:t.stretch()]
	t.record += len(records)
	if t.mark < len(t.marks) {
		t.at.pass(t.marks[t.mark])
		t.mark++
	}
	return records
}
