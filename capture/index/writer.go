package index

import (
	"bytes"
	"io"
	"sync"

	"weir/capture"
	"weir/capture/pcap"
)

const (
	// A block ends once it has this many packets or bytes.
	blockPackets = 512
	blockBytes   = 256 << 10
	// maxPreambles bounds the bytes spent on a pcapng file of many sections or interfaces.
	maxPreambles = 1 << 20
	haulFlows    = 1 << 15
)

// A relay hands work from one stage to the next, which does it on another core
// while the first fills the other buffer. No goroutine waits between pieces.
type relay[T any] struct {
	filling, busy T
	sync.WaitGroup
}

func (r *relay[T]) pass(work func(*T)) {
	r.Wait()
	r.filling, r.busy = r.busy, r.filling
	r.Go(func() { work(&r.busy) })
}

// A writer writes an index as its capture's records come. It gathers their
// flows, posts those, and encodes the postings, in three stages.
type writer struct {
	gatherer *gatherer
	block    gathered // the open one
	all      period
	packets  int64
	whole    bool // the capture can only be read from its start

	preambles []byte // as the directory has them
	preamble  []byte // the last of those
	count     int64

	hauls  relay[haul]
	poster poster

	drafts  relay[draft]
	encoder encoder
	out     io.Writer
	size    int64
	err     error
}

func newWriter(out io.Writer) *writer {
	w := &writer{out: out, gatherer: newGatherer(), all: never}
	w.write([]byte(magic))
	return w
}

func (w *writer) write(b []byte) {
	if w.size += int64(len(b)); w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

// add takes the records that lie between two places.
func (w *writer) add(from pcap.Position, end int64, records []capture.Record) {
	b, h := &w.block, &w.hauls.filling
	if b.packets == 0 {
		if w.count == 0 || !w.whole && !bytes.Equal(from.Preamble, w.preamble) {
			w.preambles, w.preamble, w.count = appendBytes(w.preambles, from.Preamble), from.Preamble, w.count+1
			w.whole = w.whole || len(w.preambles) > maxPreambles
		}
		b.block = block{period: never, offset: from.Offset, preamble: w.count - 1}
	}
	w.packets += int64(len(records))
	b.size, h.flows = end-b.offset, w.gatherer.add(b, h.flows, records)
	if b.packets < blockPackets && b.size < blockBytes {
		return
	}
	if w.endBlock(); len(h.flows) >= haulFlows || len(h.blocks) == maxBlocks {
		w.hauls.pass(w.post)
	}
}

func (w *writer) endBlock() {
	w.all.join(w.block.period)
	w.hauls.filling.blocks, w.block = append(w.hauls.filling.blocks, w.block), gathered{}
}

func (w *writer) post(h *haul) {
	flows := h.flows
	for i := range h.blocks {
		b := &h.blocks[i]
		w.poster.post(&w.drafts.filling, b, flows[:b.flows])
		if flows = flows[b.flows:]; w.drafts.filling.full() {
			w.drafts.pass(w.encode)
		}
	}
	h.blocks, h.flows = h.blocks[:0], h.flows[:0]
}

func (w *writer) encode(s *draft) {
	w.encoder.encode(s)
	w.write(w.encoder.body)
}

func (w *writer) wait() {
	w.hauls.Wait()
	w.drafts.Wait()
}

// finish ends the index of a capture in a state.
func (w *writer) finish(s stamp, style pcap.Style) error {
	if w.block.packets > 0 {
		w.endBlock()
	}
	w.hauls.Wait()
	w.post(&w.hauls.filling)
	if w.drafts.Wait(); len(w.drafts.filling.blocks) > 0 {
		w.encode(&w.drafts.filling)
	}
	directory := seal(append(appendBytes(nil, w.preambles), w.encoder.directory...), 0)
	summary := seal(appendNumbers(nil, s.size, s.modified, s.changed, w.packets, w.all.first, w.all.last,
		int64(style.Link), int64(style.Snap), flag(style.Micros), flag(w.whole), int64(len(directory))), 0)
	trailer := append(le.AppendUint32(le.AppendUint32(nil, uint32(len(summary))), version), magic...)
	w.write(append(append(directory, summary...), trailer...))
	return w.err
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}
