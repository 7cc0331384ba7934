package window

import (
	"encoding/gob"
	"slices"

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

type savedJudge struct {
	Step, Origin, Learned int64
	Started               bool
	Watched               float64
	Targets               []*target
	SampleSteps           [second + 1]int64
	SampleLeasts          [second + 1]uint64
	Samples               [second + 1][]Sample
}

// Save writes the judge's histories and baselines.
func (j *Judge) Save(enc *gob.Encoder) error {
	saved := savedJudge{Step: j.step, Origin: j.origin, Learned: j.learned, Started: j.started, Watched: j.watched}
	for _, t := range j.all() {
		saved.Targets = append(saved.Targets, t)
	}
	for i := range j.samples {
		kept := &j.samples[i]
		saved.SampleSteps[i], saved.SampleLeasts[i], saved.Samples[i] = kept.step, kept.least, kept.all()
	}
	return enc.Encode(saved)
}

// Restore reads what Save wrote into a new judge.
func (j *Judge) Restore(dec *gob.Decoder) error {
	var saved savedJudge
	if err := dec.Decode(&saved); err != nil {
		return err
	}
	j.step, j.origin, j.learned, j.started, j.watched = saved.Step, saved.Origin, saved.Learned, saved.Started, saved.Watched
	for i := range j.samples {
		j.samples[i] = stepSamples{step: saved.SampleSteps[i], least: saved.SampleLeasts[i], parts: [][]Sample{saved.Samples[i]}}
	}
	for _, old := range saved.Targets {
		t, _ := j.home(old.Key).get(old.Key)
		old.ref, old.Steps, old.Counts = t.ref, append(t.Steps, old.Steps...), append(t.Counts, old.Counts...)
		*t = *old
	}
	return nil
}
