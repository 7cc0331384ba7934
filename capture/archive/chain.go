package archive

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/store"
)

// A chain is the segments that follow each other in a track, with one link type
// and no jump of the clock. It has one open at a time.
type chain struct {
	source   *Source
	stretch  *stretch
	segments []Segment // the first is being read
	owned    bool      // else only its steps are wanted

	opened  bool
	file    store.File // nil if the notes say all that is wanted
	reader  reader
	block   capture.Block
	records []capture.Record // what is left of it
	notes   notes
	taken   int64 // of the segment's packets
	step    int64 // of the next one; while the segment is not open, the earliest that it can be
}

// ready reports whether the chain is at a packet of its step.
func (c *chain) ready() bool {
	return c.opened && c.taken < c.notes.Packets && (c.file == nil || len(c.records) > 0)
}

// fill makes the chain ready, or moves it to its next segment. It reuses the memory of the records.
func (c *chain) fill() (err error) {
	seg := c.segments[0]
	if !c.opened {
		err = c.open(seg)
	}
	if err == nil && c.taken >= c.notes.Packets {
		err = io.EOF
	} else if err == nil && c.file != nil {
		err = c.reader.read(&c.block)
		c.records = c.block.Records
	}
	if err == nil {
		c.locate()
		return nil
	}
	name := c.source.archive.fs.Location(filepath.Join(c.source.archive.root, seg.Path()))
	damage, damaged := errors.AsType[*pcap.DamageError](err)
	short := errors.Is(err, io.EOF) || damaged && damage.CutShort
	switch {
	case short && (!seg.Sealed || c.taken == c.notes.Packets):
	case errors.Is(err, fs.ErrNotExist):
		c.source.warn("%s was deleted before it was read", name)
	case short, damaged && c.source.options.Salvage:
		c.source.warn("%s is cut short or damaged; its first %d packets were kept", name, c.taken)
	case damaged:
		return fmt.Errorf("%s: %w; --salvage keeps the packets before the damage", name, err)
	default:
		return err
	}
	c.close()
	c.source.done.Add(seg.Size)
	if c.segments = c.segments[1:]; len(c.segments) > 0 {
		c.step = max(c.step, c.segments[0].Minute*stepsPerMinute)
	}
	return nil
}

func (c *chain) open(seg Segment) (err error) {
	a := c.source.archive
	path := filepath.Join(a.root, seg.Path())
	c.opened, c.taken, c.notes = true, 0, notes{Packets: math.MaxInt64}
	if seg.Sealed {
		if err := a.readJSON(notesPath(path), &c.notes); err != nil {
			return err
		}
		if !c.notes.check(seg.Minute) {
			return fmt.Errorf("%s is damaged; without it, the segment is read by its timestamps", a.fs.Location(notesPath(path)))
		}
		if !c.owned {
			return nil
		}
		c.stretch.run.lost, c.stretch.run.drops = c.stretch.run.lost+c.notes.Lost, max(c.stretch.run.drops, c.notes.Drops)
	}
	if c.file, err = a.fs.Open(path); err != nil {
		c.file = nil
		return err
	}
	var in io.Reader = c.file
	if !seg.Sealed && c.source.options.Shares > 1 { // all must see the same, while it grows
		in = io.LimitReader(in, seg.Size)
	}
	c.reader, err = newReader(in, seg.Link)
	return err
}

func (c *chain) close() {
	if c.file != nil {
		_ = c.file.Close() // it was only read
	}
	c.opened, c.file, c.records = false, nil, nil
}

// locate finds the step of the next packet.
func (c *chain) locate() {
	if seg := &c.segments[0]; seg.Sealed {
		for len(c.notes.Steps) > 1 && c.notes.Steps[1][0] <= c.taken {
			c.notes.Steps = c.notes.Steps[1:]
		}
		c.step = max(c.step, c.notes.Steps[0][1])
	} else if len(c.records) > 0 && c.later(c.records[0]) {
		c.step = c.records[0].Time / int64(capture.Step)
	}
}

// later reports whether a record of a segment without notes opens a step. One from another minute is wild.
func (c *chain) later(r capture.Record) bool {
	step := r.Time / int64(capture.Step)
	return step > c.step && step/stepsPerMinute == c.segments[0].Minute
}

// take returns the next packet, and those after it in its step that are no later than a time.
func (c *chain) take(until int64) []capture.Record {
	left, sealed := c.notes.Packets-c.taken, c.segments[0].Sealed
	if len(c.notes.Steps) > 1 {
		left = c.notes.Steps[1][0] - c.taken
	}
	var records []capture.Record
	if c.file != nil {
		n := 1
		for most := int(min(left, int64(len(c.records)))); n < most && c.records[n].Time <= until && (sealed || !c.later(c.records[n])); {
			n++
		}
		records, c.records, left = c.records[:n], c.records[n:], int64(n)
	}
	c.taken += left
	if c.locate(); !c.owned {
		return nil
	}
	return records
}
