package incident

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"weir/capture"
	"weir/features"
	"weir/features/window"
	"weir/infer/alert"
)

// Flows tracks the incidents that a model of the flows view finds.
//
// Rows leave the workers in no fixed order, and early when the table is full. So
// each is put off until it would have timed out, a second that the row alone
// decides, and a second is judged once all workers have passed it.
type Flows struct {
	*book
	settings features.Settings
	waiting  atomic.Int64 // entries that the readers hold
	dropped  atomic.Int64

	mu       sync.Mutex
	readers  []*FlowReader
	suspects map[netip.Addr]*charge
}

// A victim needs so many flagged flows, or fewer with so many packets, and they
// must be one in dilution of its flows: any model is wrong now and then.
const (
	enoughFlows             = 10
	fewFlows, enoughPackets = 3, 10_000
	dilution                = 10
	maxSuspects             = 1 << 15
)

// NewFlows returns a tracker of rows that are made with the given settings.
func NewFlows(settings features.Settings, o Options) (*Flows, error) {
	t, err := newTeller(o)
	if err != nil {
		return nil, err
	}
	// A flow that goes on is heard of only when it is cut.
	silence := settings.ActiveTimeout
	if settings.FlowWindow > 0 {
		silence = min(silence, settings.FlowWindow)
	}
	return &Flows{book: newBook(t, alert.DDoS, hold+int64(silence/capture.Step)), settings: settings, suspects: map[netip.Addr]*charge{}}, nil
}

// Totals returns the counts so far. It must not run beside a reader.
func (f *Flows) Totals() Totals {
	totals := f.totals
	for _, r := range f.readers {
		totals.Rows += r.rows
	}
	totals.Untracked += f.dropped.Load()
	return totals
}

// Close frees the model's runtime.
func (f *Flows) Close() error {
	for _, r := range f.readers {
		_ = r.scorer.Close() // as the tracker's own, whose error stands for all
	}
	return f.teller.Close()
}

// A charge sums up the flagged flows to one victim, in ways that merge in any order.
type charge struct {
	evidence
	flows, others int64 // flagged, and not
	first, last   int64
	heard         int64 // when the last of them was due
	bySecond      map[int64]volume
	best          hit
	bestRank      float64 // breaks ties of score
	classes       []int
}

const chargeSamples = 1024

func (c *charge) consider(h hit, rank float64) bool {
	if !slices.Contains(c.classes, h.class) {
		c.classes = append(c.classes, h.class)
		slices.Sort(c.classes)
	}
	better := h.score > c.best.score || h.score == c.best.score && rank > c.bestRank
	if better {
		c.best, c.bestRank = h, rank
	}
	return better
}

func (c *charge) join(other *charge) {
	c.merge(&other.evidence, chargeSamples)
	c.flows, c.first, c.last = c.flows+other.flows, min(c.first, other.first), max(c.last, other.last)
	for s, v := range other.bySecond {
		v.add(c.bySecond[s])
		c.bySecond[s] = v
	}
	c.consider(other.best, other.bestRank)
	for _, class := range other.classes {
		c.consider(hit{class: class}, 0)
	}
}

// A docket holds the flows that are due at one step.
type docket struct {
	charges map[netip.Addr]*charge
	others  map[netip.Addr]int64
}

func newDocket() *docket { return &docket{map[netip.Addr]*charge{}, map[netip.Addr]int64{}} }

func (d *docket) join(other *docket) {
	for victim, c := range other.charges {
		if own := d.charges[victim]; own != nil {
			own.join(c)
		} else {
			d.charges[victim] = c
		}
	}
	for addr, n := range other.others {
		d.others[addr] += n
	}
}

// A delivery is what one reader had due when it passed a mark.
type delivery struct {
	step    int64
	ended   bool
	dockets map[int64]*docket
}

// deliver queues a delivery, and judges what all readers have delivered.
func (f *Flows) deliver(r *FlowReader, d delivery) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.delivered = append(r.delivered, d)
	if slices.ContainsFunc(f.readers, func(r *FlowReader) bool { return len(r.delivered) == 0 }) {
		return f.err
	}
	dockets := map[int64]*docket{}
	for _, r := range f.readers {
		d = r.delivered[0]
		r.delivered = slices.Delete(r.delivered, 0, 1)
		for due, part := range d.dockets {
			f.waiting.Add(-int64(len(part.charges) + len(part.others)/lightEntries))
			if due = min(due, d.step); dockets[due] == nil {
				dockets[due] = newDocket()
			}
			dockets[due].join(part)
		}
	}
	for _, due := range slices.Sorted(maps.Keys(dockets)) {
		f.hear(dockets[due], due)
	}
	if f.expire(d.step); d.ended {
		f.endAll(d.step)
		clear(f.suspects)
	}
	return f.err
}

// hear takes in the flows that are due now.
func (f *Flows) hear(d *docket, now int64) {
	f.expire(now)
	f.ration()
	maps.DeleteFunc(f.suspects, func(_ netip.Addr, c *charge) bool {
		return now-c.heard > f.hold || c.others > dilution*max(c.flows, enoughFlows)
	})
	for _, victim := range slices.SortedFunc(maps.Keys(d.charges), netip.Addr.Compare) {
		c, host := d.charges[victim], netip.PrefixFrom(victim, victim.BitLen())
		if in := f.covering(host); in != nil {
			if dilution*c.flows >= d.others[victim] {
				f.convict(in, c, now)
			}
			continue
		}
		if earlier := f.suspects[victim]; earlier != nil {
			earlier.join(c)
			c = earlier
		}
		c.heard = now
		if enough := c.flows >= enoughFlows || c.flows >= fewFlows && c.sums[window.Packets] >= enoughPackets; enough && dilution*c.flows >= c.others+d.others[victim] {
			delete(f.suspects, victim)
			f.indict(host, c, now)
		} else if len(f.suspects) < maxSuspects {
			f.suspects[victim] = c
		}
	}
	for victim, c := range f.suspects {
		c.others += d.others[victim]
	}
	for _, in := range f.open {
		f.tell(in, now)
	}
}

// indict opens an incident on a host, or on a prefix if its neighbours have theirs.
func (f *Flows) indict(host netip.Prefix, c *charge, now int64) {
	fresh := func(target netip.Prefix) *incident {
		return &incident{target: target, opened: now, first: c.first, last: c.last, settled: true, bySecond: map[int64]volume{}}
	}
	in := fresh(host)
	f.convict(in, c, now)
	body := dissect(&c.sums, nil, in.recent.steps, 0)
	if in.lead = body.lead(); !f.insert(in) {
		return
	}
	if whole, ok := f.carpet(in, now); ok {
		wide, parts := fresh(whole), slices.Clone(f.overlapping(whole))
		f.insert(wide)
		f.absorb(wide, parts, now, func(part *incident) { wide.tally(part.bySecond) })
		wide.lead, wide.recent, wide.earlier = in.lead, wide.earlier, evidence{}
	}
}

// convict adds flagged flows to an incident.
func (f *Flows) convict(in *incident, c *charge, now int64) {
	in.flag(c.best, now)
	for _, class := range c.classes {
		in.flag(hit{class: class}, now)
	}
	in.first, in.last = min(in.first, c.first), max(in.last, c.last)
	in.recent.merge(&c.evidence, f.samples)
	in.recent.steps = max(in.last-in.first+1-in.earlier.steps, 1)
	in.tally(c.bySecond)
	if len(in.bySecond) > int(2*f.hold/second) { // no flow that is still to come reaches so far back
		maps.DeleteFunc(in.bySecond, func(s int64, _ volume) bool { return s < (in.last-f.hold)/second })
	}
}

// tally adds to the traffic of some seconds. The busiest of them is the incident's rate.
func (in *incident) tally(bySecond map[int64]volume) {
	var busiest volume
	for s, v := range bySecond {
		v.add(in.bySecond[s])
		in.bySecond[s] = v
		busiest.raise(v)
	}
	in.peak.raise(busiest)
	in.rate = busiest.over(second)
}
