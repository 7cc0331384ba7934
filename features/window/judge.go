package window

import (
	"slices"

	"weir/capture/packet"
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

	visits  []visit
	added   []uint32 // for each host of the summary being added, its visit
	counts  []Count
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
// valid until the next call. It may swap the summaries' samples for spent memory.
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
		if t.Baseline == nil && t.NextRow == 0 && (len(t.Steps) == 0 || t.Newest < until) {
			in.remove(t) // a brief visitor
			continue
		}
		n := t.since(until)
		if t.Baseline == nil && n > 0 {
			t.Baseline = in.baseline()
			t.Baseline.Seconds = j.watched
		}
		if t.Baseline != nil {
			var sums Sums
			sums.merge(t.counts(0, n))
			t.Baseline.learn(&sums, seconds, j.options.Peacetime)
			t.drop(n, &sums)
		}
		if len(t.Steps) == 0 && (t.Baseline == nil || t.Baseline.Rates[Packets] < worthKeeping) {
			in.remove(t)
		}
	}
	j.learned, j.watched = until, j.watched+seconds
}

// A visit is a host's part in the open step. The visits lie together, so the
// passes over them leave most hosts' own memory alone.
type visit struct {
	host    *target
	addr    packet.Addr
	counts  []Count
	packets uint32
	fresh   bool // the host is new
	split   bool // it stands in the summaries more than once
	small   bool // it can get no row, and needs no upkeep
}

// hostRun is how many hosts are looked up together.
const hostRun = 32

// add puts a summary into its hosts' logs.
func (j *Judge) add(s *Summary) {
	j.added = j.added[:0]
	from := uint32(0)
	for run := range slices.Chunk(s.Hosts, hostRun) {
		j.warmth += j.hosts.warm(run)
		for i := range run {
			h := &run[i]
			t, fresh := j.hosts.get(key{h.Addr, hostBits})
			counts := s.Counts[from:h.End]
			t.log(j.step, h.Packets, h.Held, counts)
			if int(t.visit) < len(j.visits) && j.visits[t.visit].host == t {
				j.visits[t.visit].split = true
			} else {
				t.visit, j.visits = uint32(len(j.visits)), append(j.visits, visit{})
				v := &j.visits[t.visit]
				v.host, v.addr, v.counts, v.fresh = t, h.Addr, counts, fresh
			}
			v := &j.visits[t.visit]
			v.packets, v.small = v.packets+h.Packets, t.Logged < min(FloorPackets/2, FloorConnections) && len(t.Steps) < maxLogs && len(t.Tags) == 0
			j.added, from = append(j.added, t.visit), h.End
		}
	}
	for _, count := range s.Tags {
		t := j.visits[j.added[count.Host]].host
		t.Tags = append(t.Tags, stepTag{j.step, count.Count})
	}
}

// closeHosts finishes the step for every host that it touched, and for their prefixes.
func (j *Judge) closeHosts(last bool) {
	for i := range j.visits {
		if v := &j.visits[i]; v.split {
			t, newest := v.host, len(v.host.Steps)-1
			j.scratch.merge(t.newest())
			t.Counts = j.scratch.drain(t.Counts[:t.start(newest)])
			t.Steps[newest].End = uint32(len(t.Counts))
			v.counts = t.newest()
		}
	}
	for level := range prefixBits {
		j.closePrefixes(level, last)
	}
	for i := range j.visits {
		if v := &j.visits[i]; v.fresh && !j.admits(v.packets) {
			j.hosts.remove(v.host)
		} else if !v.small {
			j.closeTarget(v.host, last)
		}
	}
	j.visits = j.visits[:0]
}

// admits reports whether a new target with so many packets in the step is kept.
func (j *Judge) admits(packets uint32) bool { return packets >= max(j.crowded, 1) }

func (j *Judge) closeTarget(t *target, last bool) {
	if len(t.Tags) > 0 && t.Tags[0].Step <= j.step-second {
		t.Tags = slices.DeleteFunc(t.Tags, func(c stepTag) bool { return c.Step <= j.step-second })
	}
	if len(t.Steps) >= maxLogs {
		t.compact(j.step, &j.scratch)
	}
	j.consider(t, last)
}
