package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"weir/capture"
	"weir/capture/index"
	"weir/capture/pcap"
	"weir/internal/store"
)

const (
	fileHeader = 24
	bufferSize = 256 << 10
)

// A draft is a segment that is not sealed. If an earlier writer left it, its
// packets are only counted off as they come again, and it takes no others.
type draft struct {
	Name  Name
	Notes notes

	file   store.Writer // nil if it was left
	found  int64        // packets in it then
	buffer []byte
	size   int64 // with the buffer
	synced int64
	index  *index.Builder
	permit func() error
}

func (d *draft) path(a *Archive) string { return filepath.Join(a.root, d.Name.Path()) }

func (d *draft) create(a *Archive) (err error) {
	path := d.path(a)
	if _, err := a.fs.Stat(path); err == nil {
		if err := d.adopt(a); err != nil || d.found > 0 {
			return err
		}
	}
	if err := cmp.Or(a.fs.MkdirAll(filepath.Dir(path)), a.permit()); err != nil {
		return err
	}
	file, err := a.fs.Create(path)
	if err != nil {
		return err
	}
	d.file, d.buffer, d.size, d.index = file, pcap.AppendHeader(nil, d.Name.Link), fileHeader, index.NewBuilder()
	d.permit = a.permit
	return a.fs.Sync(filepath.Dir(path))
}

// adopt takes the file from its writer, and cuts it after its last whole packet.
func (d *draft) adopt(a *Archive) error {
	path := d.path(a)
	d.size, d.index = fileHeader, index.NewBuilder()
	if err := a.permit(); err != nil {
		return err
	}
	err := a.fs.Seize(path)
	if err == nil {
		err = d.scan(a)
	}
	if err := a.permit(); err != nil {
		return err
	}
	_, torn := errors.AsType[*pcap.DamageError](err)
	switch {
	case errors.Is(err, fs.ErrNotExist): // retention has deleted it
		return nil
	case !torn && !errors.Is(err, io.EOF):
		return err
	case d.found == 0:
		return a.fs.Remove(path)
	case torn:
		return cmp.Or(a.fs.Truncate(path, d.size), a.fs.Sync(path))
	}
	return a.fs.Sync(path)
}

func (d *draft) scan(a *Archive) error {
	f, err := a.fs.Open(d.path(a))
	if err != nil {
		return err
	}
	defer f.Close()
	r, err := newReader(f, d.Name.Link)
	for block := (capture.Block{}); err == nil; {
		if err = r.read(&block); err == nil {
			d.index.Add(d.size, block.Records)
			for i := range block.Records {
				d.size += pcap.RecordSize(&block.Records[i])
			}
			d.found += int64(len(block.Records))
		}
	}
	return err
}

func (d *draft) full() bool {
	return d.file == nil && d.Notes.Packets >= d.found || d.file != nil && d.size >= maxSegment
}

// add returns how many of the records it took.
func (d *draft) add(step int64, records []capture.Record) (int, error) {
	n := &d.Notes
	if len(n.Steps) == 0 || n.Steps[len(n.Steps)-1][1] < step {
		n.Steps = append(n.Steps, [2]int64{n.Packets, step})
	}
	if d.file == nil {
		taken := min(int64(len(records)), d.found-n.Packets)
		n.Packets += taken
		return int(taken), nil
	}
	d.index.Add(d.size, records)
	for _, record := range records {
		d.buffer = pcap.AppendRecord(d.buffer, record)
		if d.size += pcap.RecordSize(&record); len(d.buffer) >= bufferSize {
			if err := d.flush(); err != nil {
				return 0, err
			}
		}
	}
	n.Packets += int64(len(records))
	return len(records), nil
}

func (d *draft) flush() error {
	if err := d.permit(); err != nil {
		return err
	}
	_, err := d.file.Write(d.buffer)
	d.buffer = d.buffer[:0]
	return err
}

func (d *draft) sync() error {
	if d.file == nil || d.synced == d.size {
		return nil
	}
	d.synced = d.size
	return cmp.Or(d.flush(), d.file.Sync())
}

func (d *draft) seal(a *Archive) error {
	if d.file != nil {
		if err := cmp.Or(d.sync(), d.file.Close()); err != nil {
			return err
		}
	} else if d.found != d.Notes.Packets { // the messages have expired, so its steps are left to its timestamps
		return nil
	}
	if err := a.permit(); err != nil {
		return err
	}
	if err := cmp.Or(d.index.Save(a.fs, d.path(a)), a.permit()); err != nil {
		return err
	}
	d.Notes.Version = Version
	return a.writeJSON(notesPath(d.path(a)), d.Notes)
}

// A reader reads a segment of any link type. Package pcap refuses one that Weir
// cannot decode, but in a stream its frames are only counted as skipped.
type reader struct {
	pcap *pcap.Reader
	link capture.Link
}

func newReader(file io.Reader, link capture.Link) (reader, error) {
	header := make([]byte, fileHeader)
	if _, err := io.ReadFull(file, header); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return reader{}, &pcap.DamageError{Cause: "it ends inside its header", CutShort: true}
	} else if err != nil {
		return reader{}, err
	}
	if !bytes.Equal(header, pcap.AppendHeader(nil, link)) {
		return reader{}, &pcap.DamageError{Cause: "its header is not the one that Weir wrote"}
	}
	if link.Check() != nil {
		header = pcap.AppendHeader(nil, capture.Ethernet)
	}
	r, err := pcap.NewReader(io.MultiReader(bytes.NewReader(header), file))
	return reader{r, link}, err
}

func (r reader) read(b *capture.Block) error {
	err := r.pcap.Read(context.Background(), b)
	for i := 0; i < len(b.Records) && b.Records[i].Link != r.link; i++ {
		b.Records[i].Link = r.link
	}
	return err
}
