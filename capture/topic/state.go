package topic

import (
	"slices"
	"time"
)

// Saved is how far a partition's source has come, for gob to store. It holds no
// packets: messages that were read ahead are fetched again.
type Saved struct {
	Scanned                          int64
	Step, Unclosed                   int64
	Restart                          bool
	Foreign, Expired, Stale, Packets int64
	Midway                           bool
	Done                             []uint64
	Runs                             []savedRun
	Pending, Crew                    []int // in Runs
}

type savedRun struct {
	Probe, ID                        string
	Partitions                       int64
	Began                            time.Time
	Stepped, Live, Unfinished, Apart bool
	Restarts, Drops, Lost, Stale     int64
	State                            state

	First, Last       int64
	Ended             bool
	Next              place // of the first message that is not spent
	Resume            bool  // within that
	Record, Mark      int
	AtRestart, AtStep int64
}

// A place is where a message stands in its partition and in its run.
type place struct{ Offset, Sequence int64 }

// Start is the place at an offset. Midway says that the messages before it are left out on purpose.
func Start(offset int64, midway bool) *Saved {
	return &Saved{Scanned: offset, Step: noStep, Unclosed: noStep, Midway: midway}
}

// Offset is the first that the source still needs.
func (s *Saved) Offset() int64 {
	offset := s.Scanned
	for _, i := range s.Pending {
		if r := &s.Runs[i]; r.Next.Offset <= r.Last {
			offset = min(offset, r.Next.Offset)
		}
	}
	return offset
}

// Save returns the place after the last chunk of a partition's source.
func (s *Source) Save() *Saved {
	saved := &Saved{
		Scanned: s.partitions[0].scanned, Step: s.step, Unclosed: s.unclosed, Restart: s.restart,
		Stale: s.stale, Midway: s.midway, Foreign: s.foreign, Expired: s.expired, Packets: s.packets.Load(), Done: slices.Clone(s.done),
	}
	for _, r := range s.runs {
		t := &r.tracks[0]
		next, unread := place{t.next, t.sequence}, int64(len(t.queue))
		resume := t.resume || !t.spent()
		if resume {
			next = t.current
		} else if unread > 0 {
			next = place{t.queue[0].offset, t.queue[0].sequence}
		}
		if !t.spent() {
			unread++
		}
		saved.Runs = append(saved.Runs, savedRun{
			Probe: r.probe, ID: r.id, Partitions: r.partitions, Began: r.began,
			Stepped: r.stepped, Live: r.live, Unfinished: r.unfinished, Apart: r.apart,
			Restarts: r.restarts, Drops: r.drops, Stale: r.stale, State: r.state,
			Lost:  r.lost - (t.sequence - next.Sequence - unread), // gaps that are still ahead will be counted again
			First: t.first, Last: t.last, Ended: t.ended, Next: next,
			Resume: resume, Record: t.record, Mark: t.mark, AtRestart: t.at.restarts, AtStep: t.at.step,
		})
	}
	for _, r := range s.pending {
		saved.Pending = append(saved.Pending, slices.Index(s.runs, r))
	}
	for _, r := range s.crew {
		saved.Crew = append(saved.Crew, slices.Index(s.runs, r))
	}
	return saved
}

func (s *Source) restore(saved *Saved) {
	p, now := s.partitions[0], time.Now()
	p.scanned, s.step, s.unclosed, s.restart = saved.Scanned, saved.Step, saved.Unclosed, saved.Restart
	s.foreign, s.expired, s.done = saved.Foreign, saved.Expired, saved.Done
	s.stale, s.midway = saved.Stale, saved.Midway
	s.packets.Store(saved.Packets)
	for _, old := range saved.Runs {
		r := &run{
			probe: old.Probe, id: old.ID, partitions: old.Partitions, began: old.Began, heard: now, advanced: now,
			stepped: old.Stepped, live: old.Live, unfinished: old.Unfinished, apart: old.Apart,
			restarts: old.Restarts, drops: old.Drops, lost: old.Lost, stale: old.Stale, state: old.State,
			tracks: []track{{
				partition: p, first: old.First, last: old.Last, ended: old.Ended, next: old.Next.Offset, sequence: old.Next.Sequence,
				current: old.Next, resume: old.Resume, record: old.Record, mark: old.Mark, at: position{old.AtRestart, old.AtStep},
			}},
		}
		r.logged = len(r.warnings())
		s.known[r.id], s.runs = r, append(s.runs, r)
	}
	for _, i := range saved.Pending {
		s.pending = append(s.pending, s.runs[i])
	}
	for _, i := range saved.Crew {
		s.crew = append(s.crew, s.runs[i])
	}
}
