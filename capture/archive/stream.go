package archive

import (
	"cmp"
	"slices"

	"weir/capture"
)

// maxSegment keeps a crash's recovery, and an index's memory, small.
const maxSegment = 512 << 20

// A Stream writes a track. Gob can store its Copy.
type Stream struct {
	Track
	Restarts, Step int64
	Lost, Drops    int64    // for the notes
	Drafts         []*draft // one for each link type

	archive *Archive
}

// NewStream starts a track.
func (a *Archive) NewStream(t Track) *Stream { return &Stream{Track: t.plain(), archive: a} }

// Resume takes over a saved stream. What it writes from there on may be in the
// archive already, and is not written twice.
func (a *Archive) Resume(s *Stream) error {
	s.archive = a
	for _, d := range s.Drafts {
		if err := d.adopt(a); err != nil {
			return err
		}
	}
	return nil
}

// Place sets the clock, as at the start of a message.
func (s *Stream) Place(restarts, step int64) (err error) {
	if restarts != s.Restarts || step/stepsPerMinute != s.Step/stepsPerMinute {
		err = s.Seal()
	}
	s.Restarts, s.Step = restarts, step
	return err
}

// Write adds a chunk. Sequence grows with each, and is the same for one that comes again.
func (s *Stream) Write(sequence int64, chunk capture.Chunk) error {
	var index int64
	return capture.Runs(chunk.Records, chunk.Marks, func(records []capture.Record) error {
		for len(records) > 0 {
			link := records[0].Link
			d, err := s.draft(Name{s.Step / stepsPerMinute, s.Track, s.Restarts, link, sequence, index})
			if err != nil {
				return err
			}
			n := slices.IndexFunc(records, func(r capture.Record) bool { return r.Link != link })
			if n < 0 {
				n = len(records)
			}
			if n, err = d.add(s.Step, records[:n]); err != nil {
				return err
			}
			records, index = records[n:], index+int64(n)
		}
		return nil
	}, func(m capture.Mark) error {
		if m.Restart {
			return s.Place(s.Restarts+1, m.Step)
		}
		return s.Place(s.Restarts, m.Step)
	})
}

// draft returns the segment for the next packet, which may begin one.
func (s *Stream) draft(name Name) (*draft, error) {
	if i := slices.IndexFunc(s.Drafts, func(d *draft) bool { return d.Name.Link == name.Link }); i >= 0 {
		d := s.Drafts[i]
		if !d.full() {
			return d, nil
		}
		s.Drafts = slices.Delete(s.Drafts, i, i+1)
		if err := s.seal(d); err != nil {
			return nil, err
		}
	}
	d := &draft{Name: name}
	s.Drafts = append(s.Drafts, d)
	return d, d.create(s.archive)
}

func (s *Stream) seal(d *draft) error {
	d.Notes.Lost, d.Notes.Drops, s.Lost = s.Lost, s.Drops, 0
	return d.seal(s.archive)
}

// Seal completes the open segments. Later packets begin new ones.
func (s *Stream) Seal() (err error) {
	for _, d := range s.Drafts {
		err = cmp.Or(err, s.seal(d))
	}
	s.Drafts = nil
	return err
}

// Repeating reports whether the next packets are in the archive already.
func (s *Stream) Repeating() bool {
	return slices.ContainsFunc(s.Drafts, func(d *draft) bool { return d.Notes.Packets < d.found })
}

// Sync returns once all packets are durable, and readers see them.
func (s *Stream) Sync() (err error) {
	for _, d := range s.Drafts {
		err = cmp.Or(err, d.sync())
	}
	return err
}

// Copy returns what there is to save. It is true once Sync has returned.
func (s *Stream) Copy() *Stream {
	c := *s
	c.Drafts = nil
	for _, d := range s.Drafts {
		c.Drafts = append(c.Drafts, &draft{Name: d.Name, Notes: d.Notes}) // steps are only appended to
	}
	return &c
}

// Abandon closes the files and writes nothing more, since they may have a new owner.
func (s *Stream) Abandon() {
	for _, d := range s.Drafts {
		if d.file != nil {
			_ = d.file.Close()
		}
	}
	s.Drafts = nil
}
