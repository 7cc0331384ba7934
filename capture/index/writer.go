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
)

// A writer writes an index as its capture's records come.
type writer struct {
	out      io.Writer
	gatherer *gatherer
	block    block // the open one
	all      period
	packets  int64
	// whole says that the capture can only be read from its start.
	whole bool

	preambles []byte // as the directory has them
	preamble  []byte // the last of those
	count     int64

	// One draft is filled while the other is sorted and written, on another core.
	filling, written *draft
	writing          sync.WaitGroup
	encoder          encoder
	err              error
}

func newWriter(out io.Writer) *writer {
	w := &writer{out: out, gatherer: newGatherer(), all: never, filling: &draft{}, written: &draft{}}
	w.write([]byte(magic))
	return w
}

func (w *writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

// add takes the records that lie between two places.
func (w *writer) add(from pcap.Position, end int64, records []capture.Record) {
	if w.gatherer.packets == 0 {
		if w.count == 0 || !w.whole && !bytes.Equal(from.Preamble, w.preamble) {
			w.preambles, w.preamble, w.count = appendBytes(w.preambles, from.Preamble), from.Preamble, w.count+1
			w.whole = w.whole || len(w.preambles) > maxPreambles
		}
		w.block = block{period: never, offset: from.Offset, preamble: w.count - 1}
	}
	times := w.block.period
	for i := range records {
		times.join(period{records[i].Time, records[i].Time})
	}
	w.block.period, w.block.size = times, end-w.block.offset
	w.packets += int64(len(records))
	if w.gatherer.add(records); w.gatherer.packets >= blockPackets || w.block.size >= blockBytes {
		w.endBlock()
	}
}

func (w *writer) endBlock() {
	w.gatherer.finish(w.filling)
	w.all.join(w.block.period)
	if w.filling.blocks = append(w.filling.blocks, w.block); w.filling.full() {
		w.endSection()
	}
}

func (w *writer) endSection() {
	w.writing.Wait()
	w.filling, w.written = w.written, w.filling
	w.writing.Go(func() {
		w.encoder.encode(w.written)
		w.write(w.encoder.body)
	})
}

// finish ends the index of a capture in a state.
func (w *writer) finish(s stamp, style pcap.Style) error {
	if w.gatherer.packets > 0 {
		w.endBlock()
	}
	if len(w.filling.blocks) > 0 {
		w.endSection()
	}
	w.writing.Wait()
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
