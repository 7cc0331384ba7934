package window

import (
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
	// Peacetime vouches for the traffic, so that baselines are its plain mean.
	Peacetime bool
}

// A Judge merges summaries and writes rows.
type Judge struct {
	options Options
	step    int64 // the last one closed
	started bool
	origin  int64   // the first step since the stream started or restarted
	learned int64   // baselines hold the steps before it
	watched float64 // seconds that baselines have learned from

	hosts, prefixes targets
	crowded         uint32 // the packets that a new target needs in a step to be kept

	touched []*target // the hosts of the open step
	added   []*target // those of the summary being added
	groups  groups
	scratch tally
	warmth  uint64 // keeps the compiler from dropping the reads ahead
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
	j := &Judge{options: options, hosts: newTargets(), prefixes: newTargets(), groups: groups{byKey: index.New()}}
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
	j.closeHosts(last)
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
		if j.hosts.byKey.Len() > 0 {
			j.learn(j.step + 1)
		}
		j.origin, j.learned, j.samples = step, step, [second + 1]stepSamples{}
		for _, t := range j.all() {
			t.NextRow, t.Tags = 0, t.Tags[:0]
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
	if over := (j.hosts.byKey.Len() + j.prefixes.byKey.Len()) / maxTargets; over > 0 {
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
	for in, t := range j.all() {
		if t.Baseline == nil && t.NextRow == 0 && (len(t.Steps) == 0 || t.Steps[len(t.Steps)-1].Step < until) {
			in.remove(t) // a brief visitor
			continue
		}
		n := t.since(until)
		if t.Baseline == nil && n > 0 {
			t.Baseline = &Baseline{Seconds: j.watched}
		}
		if t.Baseline != nil {
			var sums Sums
			sums.merge(t.counts(0, n))
			t.Baseline.learn(&sums, seconds, j.options.Peacetime)
			t.drop(n)
		}
		if len(t.Steps) == 0 && (t.Baseline == nil || t.Baseline.Rates[Packets] < worthKeeping) {
			in.remove(t)
		}
	}
	j.learned, j.watched = until, j.watched+seconds
}

// add puts a summary into its hosts' logs. The passes over a run of hosts let
// the cache misses of each stage overlap, which halves the judge's time.
func (j *Judge) add(s *Summary) {
	j.added = j.added[:0]
	from, touched := uint32(0), j.warmth
	for run := range slices.Chunk(s.Hosts, 32) {
		for i := range run {
			touched += j.hosts.byKey.Touch(j.hosts.hash(key{run[i].Addr, hostBits}))
		}
		for i := range run {
			touched += j.hosts.touch(key{run[i].Addr, hostBits})
		}
		for i := range run {
			j.added = append(j.added, j.hosts.get(key{run[i].Addr, hostBits}))
		}
		targets := j.added[len(j.added)-len(run):]
		for _, t := range targets {
			if n := len(t.Steps); n > 0 {
				touched += uint64(t.Steps[n-1].End) + uint64(t.Steps[max(n-5, 0)].End) + uint64(t.Counts[len(t.Counts)-1])
			}
		}
		for i, t := range targets {
			if t.parts == 0 {
				j.touched, t.Steps = append(j.touched, t), append(t.Steps, stepLog{Step: j.step})
			}
			t.parts, t.Counts = min(t.parts+1, 2), append(t.Counts, s.Counts[from:run[i].End]...)
			log := &t.Steps[len(t.Steps)-1]
			log.Packets, log.End, from = log.Packets+run[i].Packets, uint32(len(t.Counts)), run[i].End
		}
	}
	j.warmth = touched
	for _, count := range s.Tags {
		t := j.added[count.Host]
		t.Tags = append(t.Tags, stepTag{j.step, count.Count})
	}
}

// closeHosts finishes the step for every host that it touched, and for their prefixes.
func (j *Judge) closeHosts(last bool) {
	for _, t := range j.touched {
		if newest := len(t.Steps) - 1; t.parts > 1 {
			j.scratch.merge(t.newest())
			t.Counts = j.scratch.drain(t.Counts[:t.start(newest)])
			t.Steps[newest].End = uint32(len(t.Counts))
		}
	}
	for level := range prefixBits {
		j.closePrefixes(level, last)
	}
	for _, t := range j.touched {
		j.closeTarget(&j.hosts, t, last)
	}
	j.touched = j.touched[:0]
}

func (j *Judge) closeTarget(in *targets, t *target, last bool) {
	if t.fresh && t.Steps[len(t.Steps)-1].Packets < max(j.crowded, 1) {
		in.remove(t)
		return
	}
	t.parts, t.fresh = 0, false
	if len(t.Tags) > 0 && t.Tags[0].Step <= j.step-second {
		t.Tags = slices.DeleteFunc(t.Tags, func(c stepTag) bool { return c.Step <= j.step-second })
	}
	if len(t.Steps) >= maxLogs {
		t.compact(j.step, &j.scratch)
	}
	j.consider(t, last)
}
