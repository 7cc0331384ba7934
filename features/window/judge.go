package window

import (
	"math/rand/v2"
	"slices"

	"weir/features/column"
	"weir/features/index"
)

// Options configure a Judge.
type Options struct {
	Columns  []string // nil for all
	Tagged   bool     // rows carry tag counts
	Samples  bool     // keep the last second's samples
	Disguise Disguise
}

// A Judge merges summaries and writes rows.
type Judge struct {
	options Options
	step    int64 // the last one closed
	started bool
	origin  int64   // the first step since the stream started or restarted
	learned int64   // baselines hold the steps before it
	watched float64 // seconds that baselines have learned from

	seed    uint64
	byKey   index.Index
	targets []*target // by reference; nil where free
	free    []*target
	crowded uint32 // the packets that a new target needs in a step to be kept

	touched [3][]*target // in this step: hosts, their prefixes, and those prefixes' prefixes
	hosts   []*target    // of the summary being added
	tallies []tally
	scratch tally
	samples [second + 1]stepSamples

	rows    []Row
	sorted  []*Row
	columns []definition
	batch   *column.Batch
}

const (
	// Past maxTargets, new ones are kept only if they are busy. Replies to a
	// forged flood, and scans, would otherwise make millions.
	maxTargets = 1 << 16
	// learnEvery is the number of steps between updates of the baselines.
	learnEvery = 5 * second
)

// NewJudge returns a judge without history.
func NewJudge(options Options) *Judge {
	j := &Judge{options: options, seed: rand.Uint64(), byKey: index.New()}
	j.columns, j.batch = selected(options.Columns)
	return j
}

// Close merges all lanes' summaries of a step, and returns its rows, which are
// valid until the next call. The judge keeps no reference to the summaries.
func (j *Judge) Close(summaries []*Summary) ([]*Row, *column.Batch) {
	last := summaries[0].Last
	j.advance(summaries[0].Step)
	for _, s := range summaries {
		j.add(s)
	}
	j.keepSamples(summaries)
	j.rows = j.rows[:0]
	for level := range j.touched {
		j.closeLevel(level, last)
	}
	j.started = !last
	j.fill()
	return j.sorted, j.batch
}

// Columns returns those of the rows.
func (j *Judge) Columns() []column.Column { return j.batch.Columns }

// Step returns the last step that was closed.
func (j *Judge) Step() int64 { return j.step }

func (j *Judge) advance(step int64) {
	if !j.started {
		// What came before a restart goes into the baselines, which carry on.
		if len(j.targets) > 0 {
			j.learn(j.step + 1)
		}
		j.origin, j.learned, j.samples = step, step, [second + 1]stepSamples{}
		for _, t := range j.targets {
			if t != nil {
				t.NextRow, t.Tags = 0, t.Tags[:0]
			}
		}
	} else if until := longStart(step); until-j.learned >= learnEvery {
		if step-j.step > forget { // the capture had a gap, which is not silence to learn from
			j.learn(j.step + 1)
			j.origin, j.learned = step, step
		} else {
			j.learn(until)
		}
	}
	j.step, j.crowded = step, 0
	if over := j.byKey.Len() / maxTargets; over > 0 {
		j.crowded = 4 << min(2*(over-1), 20)
	}
}

// learn moves the steps before until into the baselines, and forgets the targets that are left with nothing.
func (j *Judge) learn(until int64) {
	if until <= j.learned {
		return
	}
	const worthKeeping = 1 // packets a second
	seconds := float64(until-j.learned) / second
	var idle []*target
	for _, t := range j.targets {
		if t == nil {
			continue
		}
		n := t.since(until)
		if t.Baseline == nil && n > 0 && (n < len(t.Steps) || t.NextRow != 0) {
			t.Baseline = &Baseline{Seconds: j.watched}
		}
		if t.Baseline != nil {
			var sums Sums
			sums.merge(t.counts(0, n))
			t.Baseline.learn(&sums, seconds)
		}
		t.drop(n)
		if len(t.Steps) == 0 && (t.Baseline == nil || t.Baseline.Rates[Packets] < worthKeeping) {
			idle = append(idle, t)
		}
	}
	for _, t := range idle {
		j.remove(t)
	}
	j.learned, j.watched = until, j.watched+seconds
}

func (j *Judge) add(s *Summary) {
	j.hosts = j.hosts[:0]
	from := uint32(0)
	for _, h := range s.Hosts {
		t := j.target(key{h.Addr, hostBits})
		if t.parts++; t.parts == 1 {
			j.touched[0], t.Steps = append(j.touched[0], t), append(t.Steps, stepLog{Step: j.step})
		}
		t.Counts = append(t.Counts, s.Counts[from:h.End]...)
		log := &t.Steps[len(t.Steps)-1]
		log.Packets, log.End, from = log.Packets+h.Packets, uint32(len(t.Counts)), h.End
		j.hosts = append(j.hosts, t)
	}
	for _, count := range s.Tags {
		t := j.hosts[count.Host]
		t.Tags = append(t.Tags, stepTag{j.step, count.Count})
	}
}

// closeLevel finishes the step's log of each touched target, and adds it to the next wider one.
func (j *Judge) closeLevel(level int, last bool) {
	for _, t := range j.touched[level] {
		if level > 0 {
			tally := &j.tallies[t.scratch]
			packets := tally.sums[Packets]
			t.Counts = tally.drain(t.Counts)
			t.Steps = append(t.Steps, stepLog{j.step, uint32(packets), uint32(len(t.Counts))})
		}
		newest := len(t.Steps) - 1
		if level == 0 && t.parts > 1 {
			j.scratch.merge(t.counts(newest, newest+1))
			t.Counts = j.scratch.drain(t.Counts[:t.start(newest)])
			t.Steps[newest].End = uint32(len(t.Counts))
		}
		if level+1 < len(j.touched) {
			j.widen(t, level+1)
		}
		fresh := t.fresh
		t.parts, t.fresh = 0, false
		if fresh && t.Steps[newest].Packets < max(j.crowded, 1) {
			j.remove(t)
			continue
		}
		if len(t.Tags) > 0 && t.Tags[0].Step <= j.step-second {
			t.Tags = slices.DeleteFunc(t.Tags, func(c stepTag) bool { return c.Step <= j.step-second })
		}
		if len(t.Steps) >= maxLogs {
			t.compact(j.step, &j.scratch)
		}
		j.consider(t, last)
	}
	j.touched[level] = j.touched[level][:0]
	if level == len(j.touched)-1 {
		j.tallies = j.tallies[:0]
	}
}

func (j *Judge) widen(t *target, level int) {
	if k, _ := t.Key.parent(); t.parent == nil || t.parent.Key != k {
		t.parent = j.target(k)
	}
	p := t.parent
	if p.parts++; p.parts == 1 {
		j.touched[level], p.scratch = append(j.touched[level], p), int32(len(j.tallies))
		j.tallies = slices.Grow(j.tallies, 1)[:len(j.tallies)+1] // drain left it blank
	}
	newest, tally := len(t.Steps)-1, &j.tallies[p.scratch]
	top := tally.sums[TopHost]
	tally.merge(t.counts(newest, newest+1))
	if packets := uint64(t.Steps[newest].Packets); level == 1 && packets > 0 {
		tally.add(Hosts, 1)
		tally.add(TopHost, packets)
	}
	tally.sums[TopHost] = max(top, tally.sums[TopHost]-top)
	for i := len(t.Tags) - 1; i >= 0 && t.Tags[i].Step == j.step; i-- {
		p.Tags = append(p.Tags, t.Tags[i])
	}
}

func (j *Judge) hash(k key) uint32 { return uint32(k.Addr.Hash(j.seed + uint64(k.Bits))) }

func (j *Judge) find(k key) *target {
	hash := j.hash(k)
	for ref, at, ok := j.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = j.byKey.Find(hash, at+1) {
		if t := j.targets[ref]; t.Key == k {
			return t
		}
	}
	return nil
}

func (j *Judge) target(k key) *target {
	if t := j.find(k); t != nil {
		return t
	}
	if len(j.free) == 0 {
		j.free, j.targets = append(j.free, &target{ref: uint32(len(j.targets))}), append(j.targets, nil)
	}
	t := j.free[len(j.free)-1]
	j.free = j.free[:len(j.free)-1]
	t.Key, t.fresh, j.targets[t.ref] = k, true, t
	j.byKey.Insert(j.hash(k), t.ref)
	return t
}

func (j *Judge) remove(t *target) {
	j.byKey.Delete(j.hash(t.Key), t.ref)
	*t = target{ref: t.ref, Steps: t.Steps[:0], Counts: t.Counts[:0]}
	j.targets[t.ref], j.free = nil, append(j.free, t)
}
