package pipeline

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"net"

	"weir/capture"
	"weir/features"
	"weir/features/column"
	"weir/features/window"
	"weir/infer/incident"
)

// An analysis can be cut in two, for processes that share it: each meters some
// lanes, and one judges what they all send.
type analysis interface {
	// lanes may put its rows into pieces of a dataset.
	lanes(*pieces) (*lanesHalf, error)
	// judging returns nil if nothing is sent. Fresh says that no state will be restored.
	judging(p *pieces, fresh bool) (*judgeHalf, error)
	judged() bool
}

// A lanesHalf meters a stream on one goroutine.
type lanesHalf struct {
	meter *features.Meter
	// flows is set for a model of that view, whose evidence is sent in place of summaries.
	flows *incident.FlowReader
	close func() error

	dealer  dealer
	batch   [1]batch
	summary window.Summary
	body    []byte
}

// add meters a chunk. For each of its marks it calls closed with the step before
// and what the judge needs of that, which is nil if nothing, and valid during the call.
func (h *lanesHalf) add(chunk capture.Chunk, closed func(mark int, step int64, body []byte) error) error {
	d, b, marks := &h.dealer, &h.batch[0], 0
	step := d.step
	d.rest, d.taken = chunk, 0
	for d.pending() {
		d.fill(h.batch[:])
		err := capture.Runs(b.headers, b.marks, h.meter.Add, func(m capture.Mark) error {
			body, err := h.mark(m)
			if err == nil {
				err = closed(marks, step, body)
			}
			marks, step = marks+1, m.Step
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *lanesHalf) mark(m capture.Mark) ([]byte, error) {
	summed, err := h.meter.Mark(m, &h.summary)
	if summed {
		h.body = h.summary.Append(h.body[:0])
		return h.body, err
	}
	if err != nil || h.flows == nil {
		return nil, err
	}
	if err := h.meter.Flush(); err != nil {
		return nil, err
	}
	due := h.flows.Due(m)
	if due == nil {
		return nil, nil
	}
	var body bytes.Buffer
	err = gob.NewEncoder(&body).Encode(due)
	return body.Bytes(), err
}

type savedLanes struct {
	Step  int64
	Meter *features.Saved
	Flows spool
}

// save returns a copy of the state.
func (h *lanesHalf) save() (saved savedLanes, err error) {
	saved.Step = h.dealer.step
	if saved.Meter, err = h.meter.Save(); err == nil && h.flows != nil {
		saved.Flows, err = encode(h.flows)
	}
	return saved, err
}

func (h *lanesHalf) restore(saved savedLanes) error {
	h.dealer.step = saved.Step
	if h.meter.Restore(saved.Meter); h.flows == nil {
		return nil
	}
	return decode(saved.Flows, h.flows)
}

// A judgeHalf takes whole steps.
type judgeHalf struct {
	step  func(number int64, last bool, bodies [][]byte) error
	state []stateful
	// flush returns once a crash could lose none of its alerts.
	flush  func() error
	totals func() incident.Totals
	close  func() error
}

// judgeWindows returns the step function for summaries.
func judgeWindows(judge *window.Judge, take func([]*window.Row, *column.Batch) error) func(int64, bool, [][]byte) error {
	var summaries []*window.Summary
	return func(number int64, last bool, bodies [][]byte) error {
		for i, body := range bodies {
			if i == len(summaries) {
				summaries = append(summaries, &window.Summary{})
			}
			if err := summaries[i].Parse(body); err != nil {
				return err
			}
			summaries[i].Step, summaries[i].Last = number, last
		}
		return take(judge.Close(summaries[:len(bodies)]))
	}
}

// judgeFlows returns the step function for the evidence of a model of flows.
func judgeFlows(tracker *incident.Flows) func(int64, bool, [][]byte) error {
	return func(_ int64, last bool, bodies [][]byte) error {
		all := make([]*incident.Delivery, len(bodies))
		for i, body := range bodies {
			if err := gob.NewDecoder(bytes.NewReader(body)).Decode(&all[i]); err != nil {
				return fmt.Errorf("a summary is damaged: %w", err)
			}
		}
		return tracker.Hear(all, last)
	}
}

type stateful interface {
	Save(*gob.Encoder) error
	Restore(*gob.Decoder) error
}

// A spool keeps each write by itself, so that nothing is copied again as it grows.
type spool [][]byte

func (s *spool) Write(b []byte) (int, error) {
	*s = append(*s, bytes.Clone(b))
	return len(b), nil
}

func encode(parts ...stateful) (state spool, err error) {
	enc := gob.NewEncoder(&state)
	for _, part := range parts {
		err = cmp.Or(err, part.Save(enc))
	}
	return state, err
}

func decode(state spool, parts ...stateful) (err error) {
	dec := gob.NewDecoder((*net.Buffers)((*[][]byte)(&state)))
	for _, part := range parts {
		err = cmp.Or(err, part.Restore(dec))
	}
	return err
}
