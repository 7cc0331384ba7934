package index

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/store"
)

// A Builder indexes a pcap file while it is being written with pcap.AppendHeader
// and pcap.AppendRecord. It holds the index in memory, and up to 40 MB besides.
type Builder struct {
	w        *writer
	index    bytes.Buffer
	preamble []byte
	end      int64 // of the records so far
	gap      bool
}

// NewBuilder starts an index. A builder that is not saved needs no closing.
func NewBuilder() *Builder {
	b := &Builder{end: int64(len(pcap.AppendHeader(nil, 0)))}
	b.w = newWriter(&b.index)
	return b
}

// Add takes records that lie one after another from an offset of the file. It
// must get all of the file's records, in order, and keeps none of them.
func (b *Builder) Add(offset int64, records []capture.Record) {
	if len(records) == 0 {
		return
	}
	if b.gap = b.gap || offset != b.end; b.preamble == nil {
		b.preamble = pcap.AppendHeader(nil, records[0].Link)
	}
	for len(records) > 0 {
		n, from := 0, b.end
		for ; n < min(len(records), blockPackets/4) && b.end-from < blockBytes/4; n++ {
			b.end += pcap.RecordSize(&records[n])
		}
		b.w.add(pcap.Position{Offset: from, Preamble: b.preamble}, b.end, records[:n])
		records = records[n:]
	}
}

// Save writes the index at Path, and ends the builder. The capture must be
// closed and have its final name: any later change to it makes the index stale.
func (b *Builder) Save(fsys store.FS, capturePath string) error {
	info, err := fsys.Stat(capturePath)
	if err != nil {
		return err
	}
	if b.gap || info.Size() != b.end {
		return fmt.Errorf("%s holds other records than its index was given", capturePath)
	}
	if err := b.w.finish(stampOf(info), pcap.StyleOf(b.preamble)); err != nil {
		return err
	}
	return store.WriteDerived(Beside(fsys, info), Path(capturePath), func(w io.Writer) error {
		_, err := b.index.WriteTo(w)
		return err
	})
}

// Beside returns the place for an index beside a capture. Since an index gives
// addresses away, it is its owner's alone unless all may read the capture.
func Beside(fsys store.FS, capture fs.FileInfo) store.FS {
	if capture.Mode()&0o044 == 0o044 {
		return fsys
	}
	return fsys.Private()
}

// A Capture is a file to index.
type Capture struct {
	io.Reader             // its bytes from the start, decompressed
	Info      fs.FileInfo // from before it was opened, so that a change meanwhile makes the index stale
	// Compressed files cannot be entered midway, so their index only says whether to read them.
	Compressed bool
}

// Written is the account of an index.
type Written struct {
	Packets  int64
	Size     int64 // of the index
	Growing  bool  // the capture is longer than it was said to be, so the index is stale from the start
	CutShort error // says where the capture ends inside a record, if it does
}

// Write indexes a pcap or pcapng capture. The index appears at path when it is complete.
func Write(ctx context.Context, fsys store.FS, path string, c Capture) (done Written, err error) {
	in := &pieces{Reader: c}
	r, err := pcap.NewReader(in)
	if err != nil {
		return done, err
	}
	var readErr error
	err = store.WriteDerived(fsys, path, func(out io.Writer) error {
		w := newWriter(out)
		defer w.wait()
		w.whole = c.Compressed
		var b capture.Block
		for from := r.Position(); readErr == nil; {
			if readErr = ctx.Err(); readErr == nil {
				readErr = r.Read(ctx, &b)
			}
			if readErr == nil && len(b.Records) > 0 {
				to := r.Position()
				w.add(from, to.Offset, b.Records)
				from = to
			}
		}
		if damage, ok := errors.AsType[*pcap.DamageError](readErr); ok && damage.CutShort {
			done.CutShort = readErr
		} else if !errors.Is(readErr, io.EOF) {
			return readErr
		}
		readErr, done.Packets, w.whole = nil, w.packets, w.whole || !r.Resumable()
		state := stampOf(c.Info)
		// On HDFS a file that is still open may go on growing with the size and time that it was listed with.
		if done.Growing = !c.Compressed && in.read > state.size; done.Growing {
			state.size = -1
		}
		err := w.finish(state, pcap.StyleOf(r.Position().Preamble))
		done.Size = w.size
		return err
	})
	if readErr != nil {
		return done, readErr // which is no failure to write
	}
	return done, err
}

// pieces reads little at a time, since blocks end only where reads do.
type pieces struct {
	io.Reader
	read int64
}

func (p *pieces) Read(b []byte) (int, error) {
	n, err := p.Reader.Read(b[:min(len(b), blockBytes/4)])
	p.read += int64(n)
	return n, err
}
