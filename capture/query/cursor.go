package query

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/index"
	"weir/capture/pcap"
	"weir/internal/store"
)

const (
	readSize = 128 << 10
	// On HDFS a jump costs a round trip, and so about as much as reading on for remoteGap bytes.
	remoteReadSize = 512 << 10
	remoteGap      = 1 << 20
)

// A cursor goes through one capture's hits.
type cursor struct {
	files.Entry
	set    *Set
	rank   int // its place among the captures, which breaks ties
	filter filter

	stretches []index.Stretch
	at        int // the next of them
	file      store.File
	stream    io.Closer
	reader    *pcap.Reader
	source    capture.Source // in place of a file
	block     capture.Block

	hits    []hit // of the block, not yet merged
	hasHits bool
	head    int64 // the time of the next hit

	style                    pcap.Style
	times                    period
	opened, scanned, leftOut bool
	warnings                 []string
}

// plan asks the index which stretches to read. If that fails in any way, all is read.
func (c *cursor) plan() {
	err := fs.ErrNotExist
	if !c.Pipe() {
		err = c.consult(c.set.indexPath(c.Entry))
		if c.set.IndexDir != "" && errors.Is(err, fs.ErrNotExist) {
			err = c.consult(index.Path(c.Name))
		}
	}
	if err != nil {
		c.stretches, c.scanned, c.times, c.style = []index.Stretch{index.All}, true, newPeriod(), pcap.StyleOf(nil)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.warnings = append(c.warnings, fmt.Sprintf("%s was scanned: %v", c.Name, err))
	}
	for i := 0; i < len(c.stretches) && !c.Pipe(); i++ {
		c.set.total.Add(min(c.stretches[i].End, c.Info.Size()) - c.stretches[i].Offset)
	}
}

func (c *cursor) consult(path string) error {
	x, err := index.Open(store.Anywhere, path, c.Info)
	if err != nil {
		return err
	}
	defer x.Close()
	gap := int64(0)
	if store.IsRemote(c.Name) {
		gap = remoteGap
	}
	c.style = x.Style
	c.times.first, c.times.last = x.Times()
	c.stretches, err = x.Find(c.filter.Query, gap)
	return err
}

// start reads up to the first hit.
func (c *cursor) start(ctx context.Context) error {
	err := c.advance(ctx)
	if warning, ok := leftOut(c.Entry, err); ok {
		c.warnings, c.leftOut = []string{warning}, true
		return nil
	}
	c.hasHits = len(c.hits) > 0
	return err
}

// rewind closes the capture and keeps its head. The next advance starts over.
func (c *cursor) rewind() {
	c.close()
	c.at = 0
}

func (c *cursor) close() {
	if c == nil {
		return
	}
	for _, open := range []io.Closer{c.file, c.stream} {
		if open != nil {
			_ = open.Close() // it was only read
		}
	}
	c.file, c.stream, c.reader, c.block, c.hits, c.filter = nil, nil, nil, capture.Block{}, nil, c.filter.fresh()
}

// advance reads until there are hits. At the end there are none, and the capture is closed.
func (c *cursor) advance(ctx context.Context) error {
	for c.hits = nil; len(c.hits) == 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		records, err := c.read(ctx)
		if err != nil {
			c.close()
			return c.end(err)
		}
		for i := 0; c.scanned && i < len(records); i++ {
			c.times.add(records[i].Time)
		}
		c.hits = c.filter.hits(records)
	}
	c.head = c.hits[0].Time
	return nil
}

// end returns nil if err only ends this capture.
func (c *cursor) end(err error) error {
	if c.Listed && errors.Is(err, fs.ErrNotExist) { // as by an archive's retention
		c.warnings = append(c.warnings, c.Name+": removed meanwhile; left out")
		return nil
	}
	damage, err := c.set.Survive(err)
	if damage != "" {
		c.warnings = append(c.warnings, c.Name+": "+damage+"; its whole packets were searched")
	}
	if err == nil || c.source != nil {
		return err
	}
	return files.Named(c.Name, err)
}

func (c *cursor) read(ctx context.Context) ([]capture.Record, error) {
	if c.source != nil {
		chunk, err := c.source.Next(ctx)
		return chunk.Records, err
	}
	if c.reader == nil {
		if c.at == len(c.stretches) {
			return nil, io.EOF
		}
		in, err := c.enter(c.stretches[c.at])
		if err == nil {
			c.reader, err = pcap.NewReader(in)
		}
		if err != nil {
			return nil, err
		}
		c.at, c.opened = c.at+1, true
	}
	err := c.reader.Read(ctx, &c.block)
	if !c.hasHits {
		c.style = pcap.StyleOf(c.reader.Position().Preamble)
	}
	if errors.Is(err, io.EOF) {
		c.reader, err = nil, nil
	}
	return c.block.Records, err
}

// enter returns a stretch as a capture of its own.
func (c *cursor) enter(s index.Stretch) (_ io.Reader, err error) {
	if s.End == index.All.End {
		in, _, err := c.Open(&c.set.done)
		c.stream = in
		return in, err
	}
	if c.file == nil {
		file, err := store.Anywhere.Open(c.Name)
		if err != nil {
			return nil, err
		}
		if c.file, c.block.Data = file, make([]byte, 0, readSize); store.IsRemote(c.Name) {
			c.block.Data = slices.Grow(c.block.Data, remoteReadSize)
		}
	}
	return io.MultiReader(bytes.NewReader(s.Preamble), io.NewSectionReader(c, s.Offset, s.End-s.Offset)), nil
}

// ReadAt counts what it reads of the file.
func (c *cursor) ReadAt(p []byte, offset int64) (int, error) {
	n, err := c.file.ReadAt(p, offset)
	c.set.done.Add(int64(n))
	return n, err
}
