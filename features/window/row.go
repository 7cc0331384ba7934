package window

import (
	"cmp"
	"net/netip"
	"slices"

	"weir/capture"
	"weir/features/tag"
)

// The floor. A target gets rows while it has FloorPackets in a second, or in ten
// seconds FloorConnections with fewer packets than that. A prefix's busiest host
// does not count towards it. For a host, half of FloorPackets will do in a step
// that has FloorMisdirected.
const (
	FloorPackets     = 50
	FloorConnections = 60
	FloorMisdirected = 8
)

// A step surges if it has surgeFactor times the mean of the second before it,
// and surgeMargin more: of all packets, or from unusualMargin of the unusual kinds.
const (
	surgeFactor   = 2
	surgeMargin   = 8
	unusualMargin = 40
)

// A Row is what a row's columns are computed from.
type Row struct {
	Target netip.Prefix
	Step   int64

	Now, Second, Long Sums // of the step, the last second and the last ten
	// The steps that Second and Long cover: fewer when the stream has just begun.
	SecondSteps, LongSteps int
	ActiveSteps            int      // those of Second that had packets
	Baseline               Baseline // zero if there is none
	Watched                float64  // seconds of history behind all baselines

	tags []tag.Count
}

// End returns the time at which the row's step ends, in Unix nanoseconds.
func (r *Row) End() int64 { return (r.Step + 1) * int64(capture.Step) }

// consider adds a row for a target that is above the floor: once a second, in
// each step of a surge, and in a stream's last step.
func (j *Judge) consider(t *target, last bool) {
	// First the tests that need no counts.
	packets, due := uint64(t.Steps[len(t.Steps)-1].Packets), last || j.step >= t.NextRow
	if packets == 0 || !due && packets < surgeMargin {
		return
	}
	recent := t.packetsSince(j.step - second + 1)
	suspect := FloorPackets/2 <= recent && recent < FloorPackets && packets >= FloorMisdirected && t.Key.Bits == hostBits && t.misdirected() >= FloorMisdirected
	// Held connections change slowly, so they are looked at in a second's first packet only.
	firstInSecond := len(t.Steps) == 1 || t.Steps[len(t.Steps)-2].Step/second != j.step/second
	if recent < FloorPackets && !suspect && (!due || t.Held < FloorConnections || !firstInSecond && !last || t.packetsSince(longStart(j.step)) < FloorConnections) {
		return
	}

	newest, from := len(t.Steps)-1, t.since(j.step-second+1)
	j.rows = slices.Grow(j.rows, 1)
	r := &j.rows[:len(j.rows)+1][len(j.rows)]
	r.Now = Sums{}
	r.Now.merge(t.counts(newest, newest+1))
	if !due && !surges(packets, recent) && r.Now[Unanswered] < surgeMargin && r.Now.unusual() < unusualMargin {
		return
	}
	r.Second = r.Now
	r.Second.merge(t.counts(from, newest))
	if !due && !surges(packets, recent) && !opensFast(r.Now[Unanswered], r.Second[Unanswered]) &&
		(r.Now.unusual() < unusualMargin || !surges(r.Now.unusual(), r.Second.unusual())) {
		return
	}
	busy := recent-r.Second[TopHost] >= FloorPackets || suspect
	if !busy && (t.Held < FloorConnections || !firstInSecond && !last) {
		return
	}
	t.compact(j.step, &j.scratch) // so that the next ten rows need not add these steps up again
	from = t.since(j.step - second + 1)
	r.Long = r.Second
	r.Long.merge(t.counts(t.since(longStart(j.step)), from))
	if !busy && (r.Long[Connections10] < FloorConnections || r.Long[Packets]-r.Long[TopHost] < FloorConnections) {
		return
	}

	r.Target, r.Step, r.Watched, r.Baseline = t.Key.prefix(), j.step, j.watched, Baseline{}
	if !suspect { // whose next row is due as soon as it reaches the floor
		t.NextRow = j.step + second
	}
	r.SecondSteps = int(min(second, j.step-j.origin+1))
	r.LongSteps, r.ActiveSteps = int(j.step-max(j.origin, longStart(j.step))+1), 0
	for _, log := range t.Steps[from:] {
		r.ActiveSteps += int(min(log.Packets, 1))
	}
	if t.Baseline != nil {
		r.Baseline = *t.Baseline
	}
	if j.options.Tagged {
		r.tags = t.tagCounts(r.tags[:0], recent)
	}
	j.rows = j.rows[:len(j.rows)+1]
}

// misdirected returns that counter of the open step.
func (t *target) misdirected() (n uint64) {
	for _, c := range t.newest() {
		if c.counter() == Misdirected {
			n += c.value()
		}
	}
	return n
}

// surges compares a step with the second that it ends.
func surges(step, sum uint64) bool {
	return step >= surgeMargin+surgeFactor*(sum-step)/(second-1)
}

// opensFast is surges for first packets of connections. They come more evenly than others, so half as many again count.
func opensFast(step, sum uint64) bool {
	return step >= surgeMargin+3*(sum-step)/(2*(second-1))
}

// tagCounts appends one count for each tag of the last second, in order.
func (t *target) tagCounts(counts []tag.Count, packets uint64) []tag.Count {
	for _, c := range t.Tags {
		counts, packets = append(counts, c.Count), packets-uint64(c.Packets)
	}
	if packets > 0 {
		counts = append(counts, tag.Count{Tag: tag.None, Packets: uint32(packets)})
	}
	slices.SortFunc(counts, func(a, b tag.Count) int { return cmp.Compare(a.Tag, b.Tag) })
	merged := counts[:1]
	for _, c := range counts[1:] {
		if last := &merged[len(merged)-1]; last.Tag == c.Tag {
			last.Packets += c.Packets
		} else {
			merged = append(merged, c)
		}
	}
	return merged
}

// A Disguise replaces an address in rows. It must keep common prefixes common.
type Disguise func(netip.Addr) netip.Addr

// fill sorts the rows, whose order depended on the grouping of lanes, and computes their columns.
func (j *Judge) fill() {
	if j.batch.Len > 0 {
		j.batch.Reset()
	}
	j.sorted = j.sorted[:0]
	if j.batch.Len = len(j.rows); j.batch.Len == 0 {
		return
	}
	for i := range j.rows {
		j.sorted = append(j.sorted, &j.rows[i])
	}
	order := j.sorted
	slices.SortFunc(order, func(a, b *Row) int { return a.Target.Compare(b.Target) })
	for i, d := range j.columns {
		d.fill(&j.batch.Vectors[i], order, j.options.Disguise)
	}
	if j.options.Tagged {
		for _, r := range order {
			j.batch.Tags = append(j.batch.Tags, r.tags)
		}
	}
}
