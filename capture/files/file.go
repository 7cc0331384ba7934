package files

import (
	"context"
	"io"

	"weir/capture"
	"weir/capture/pcap"
)

// A file is one input. It is open only while its packets are due, so a set may
// hold any number of rotated files.
type file struct {
	capture.Input
	set   *set
	pipe  bool  // it can be read only once
	start int64 // the time of its first packet
	rank  int   // its place among the files by start, which breaks ties

	stream *stream
	reader *pcap.Reader
	ended  bool

	block   capture.Block
	records []capture.Record // read, and not yet merged
}

func (f *file) open() (err error) {
	if f.stream, err = openStream(f.Name, f.pipe, &f.set.done); err == nil {
		f.reader, err = pcap.NewReader(f.stream)
	}
	if err != nil {
		return Named(f.Name, err)
	}
	if f.stream.direct != nil && len(f.set.active) == 1 { // not for each of many files that overlap
		f.reader.Share(counted{f.stream.file, &f.set.done})
	}
	f.Format = f.reader.Format() + f.stream.suffix
	return nil
}

func (f *file) close() error {
	if f.stream == nil {
		return nil
	}
	if f.reader != nil {
		f.reader.Close()
	}
	err := f.stream.Close()
	f.stream, f.reader = nil, nil
	return err
}

// peek learns the file's format and start. A pipe keeps what it read.
func (f *file) peek() error {
	done := f.set.done.Load()
	if err := f.open(); err != nil {
		return err
	}
	if err := f.refill(context.Background()); err != nil {
		return err
	}
	if len(f.records) > 0 {
		f.start = f.head()
	}
	if f.pipe {
		return nil
	}
	err := f.close()
	f.block, f.records, f.ended, f.Packets, f.Damage = capture.Block{}, nil, false, 0, ""
	f.set.done.Store(done)
	return err
}

// read is capture.Reader's Read. It turns damage that the run survives into the file's end.
func (f *file) read(ctx context.Context, b *capture.Block) error {
	if f.ended {
		return io.EOF
	}
	if f.reader == nil {
		if err := f.open(); err != nil {
			return err
		}
	}
	f.stream.patient = false
	err := f.reader.Read(ctx, b)
	if err == nil {
		f.Packets += int64(len(b.Records))
		return nil
	}
	if f.Damage, err = f.set.options.Survive(err); err != nil {
		return Named(f.Name, err)
	}
	f.ended = true
	if err := f.close(); err != nil {
		return Named(f.Name, err)
	}
	return io.EOF
}

// A corruptError is damage to a file's bytes, as against a failure to read them.
type corruptError struct {
	cause error
	note  string
}

func (e *corruptError) Error() string { return e.cause.Error() + e.note }
func (e *corruptError) Unwrap() error { return e.cause }
