package window

import (
	"cmp"
	"encoding/gob"
	"errors"
	"slices"
	"unsafe"

	"weir/capture/packet"
)

// Saved is a copy of a Counting's state.
type Saved struct {
	Now   uint32
	Open  Summary // of the step so far
	Lanes []savedLane
}

type savedLane struct {
	Lane        uint8
	Connections []placed[connection]
	Sources     []placed[source]
	Sizes       []uint16
}

type placed[T any] struct {
	At    int
	Entry T
}

// Save may come at any point of a step.
func (c *Counting) Save() Saved {
	c.spill()
	s := &c.summary
	all := Saved{Now: c.now, Open: Summary{Hosts: slices.Clone(s.Hosts), Counts: slices.Clone(s.Counts), Tags: slices.Clone(s.Tags), Samples: slices.Clone(s.Samples)}}
	for i, l := range c.lanes {
		if l.Connections == nil {
			continue
		}
		saved := savedLane{Lane: uint8(i), Sizes: slices.Clone(l.Sizes)}
		for set := range l.Connections {
			for way, conn := range l.Connections[set] {
				if conn.ID != 0 {
					saved.Connections = append(saved.Connections, placed[connection]{set*ways + way, conn})
				}
			}
		}
		for at, src := range l.Sources {
			if c.now-src.Last <= tenSeconds {
				saved.Sources = append(saved.Sources, placed[source]{at, src})
			}
		}
		all.Lanes = append(all.Lanes, saved)
	}
	return all
}

// Restore takes in what Save returned.
func (c *Counting) Restore(all Saved) {
	c.now, c.summary = all.Now, all.Open
	for _, saved := range all.Lanes {
		l := &c.lanes[saved.Lane%packet.Lanes]
		*l = newLane()
		copy(l.Sizes, saved.Sizes)
		for _, p := range saved.Connections {
			l.Connections[uint(p.At)/ways%connectionSets][uint(p.At)%ways] = p.Entry
		}
		for _, p := range saved.Sources {
			l.Sources[uint(p.At)%sourceSlots] = p.Entry
		}
	}
}

// The judge waits while it is saved, so its long lists go in as they lie in memory.
type savedJudge struct {
	Step, Origin, Learned int64
	Started               bool
	Watched               float64
	Targets               []savedTarget
	SampleSteps           [second + 1]int64
	SampleLeasts          [second + 1]uint64
}

type savedTarget struct {
	Key             key
	Tags            []stepTag
	NextRow, Newest int64
	Logged, Held    uint64
}

// Save writes the judge's histories and baselines.
func (j *Judge) Save(enc *gob.Encoder) error {
	saved := savedJudge{Step: j.step, Origin: j.origin, Learned: j.learned, Started: j.started, Watched: j.watched}
	var lists []byte
	var err error
	// In pieces, since growing one large buffer would take longer than all else.
	flush := func() { err, lists = cmp.Or(err, enc.Encode(lists)), lists[:0] }
	for _, t := range j.all() {
		saved.Targets = append(saved.Targets, savedTarget{t.Key, t.Tags, t.NextRow, t.Newest, t.Logged, t.Held})
	}
	for i := range j.samples {
		saved.SampleSteps[i], saved.SampleLeasts[i] = j.samples[i].step, j.samples[i].least
	}
	err = enc.Encode(saved)
	for i := range j.samples {
		lists = appendList(lists, j.samples[i].all())
		flush()
	}
	for _, t := range j.all() {
		var baseline []Baseline
		if t.Baseline != nil {
			baseline = unsafe.Slice(t.Baseline, 1)
		}
		if lists = appendList(appendList(appendList(lists, t.Steps), t.Counts), baseline); len(lists) > 256<<10 {
			flush()
		}
	}
	if len(lists) > 0 {
		flush()
	}
	return err
}

// Restore reads what Save wrote into a new judge.
func (j *Judge) Restore(dec *gob.Decoder) error {
	var saved savedJudge
	if err := dec.Decode(&saved); err != nil {
		return err
	}
	j.step, j.origin, j.learned, j.started, j.watched = saved.Step, saved.Origin, saved.Learned, saved.Started, saved.Watched
	var lists []byte
	more := func() bool { return len(lists) > 0 || dec.Decode(&lists) == nil }
	damaged := errors.New("the judge's state is damaged")
	for i := range j.samples {
		j.samples[i] = stepSamples{step: saved.SampleSteps[i], least: saved.SampleLeasts[i], parts: make([][]Sample, 1)}
		if !more() || !parseList(&lists, &j.samples[i].parts[0]) {
			return damaged
		}
	}
	for _, old := range saved.Targets {
		t, _ := j.home(old.Key).get(old.Key)
		t.Tags, t.NextRow, t.Newest, t.Logged, t.Held = old.Tags, old.NextRow, old.Newest, old.Logged, old.Held
		var steps []stepLog
		var counts []Count
		var baseline []Baseline
		if !more() || !parseList(&lists, &steps) || !parseList(&lists, &counts) || !parseList(&lists, &baseline) {
			return damaged
		}
		if t.Steps, t.Counts = append(t.Steps, steps...), append(t.Counts, counts...); len(baseline) > 0 {
			t.Baseline = &baseline[0]
		}
	}
	return nil
}
