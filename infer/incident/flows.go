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
	Evidence      evidence
	Flows, Others int64 // flagged, and not
	First, Last   int64
	Heard         int64 // when the last of them was due
	BySecond      map[int64]volume
	Best          hit
	BestRank      float64 // breaks ties of score
	Classes       []int
}

const chargeSamples = 1024

func (c *charge) consider(h hit, rank float64) bool {
	if !slices.Contains(c.Classes, h.Class) {
		c.Classes = append(c.Classes, h.Class)
		slices.Sort(c.Classes)
	}
	better := h.Score > c.Best.Score || h.Score == c.Best.Score && rank > c.BestRank
	if better {
		c.Best, c.BestRank = h, rank
	}
	return better
}

func (c *charge) join(other *charge) {
	c.Evidence.merge(&other.Evidence, chargeSamples)
	c.Flows, c.First, c.Last = c.Flows+other.Flows, min(c.First, other.First), max(c.Last, other.Last)
	for s, v := range other.BySecond {
		v.add(c.BySecond[s])
		c.BySecond[s] = v
	}
	c.consider(other.Best, other.BestRank)
	for _, class := range other.Classes {
		c.consider(hit{Class: class}, 0)
	}
}

// A docket holds the flows that are due at one step.
type docket struct {
	Charges map[netip.Addr]*charge
	Others  map[netip.Addr]int64
}

func newDocket() *docket { return &docket{map[netip.Addr]*charge{}, map[netip.Addr]int64{}} }

func (d *docket) join(other *docket) {
	for victim, c := range other.Charges {
		if own := d.Charges[victim]; own != nil {
			own.join(c)
		} else {
			d.Charges[victim] = c
		}
	}
	for addr, n := range other.Others {
		d.Others[addr] += n
	}
}

// A Delivery is what one reader had due when it passed a mark. Gob can carry it to a tracker elsewhere.
type Delivery struct {
	Step    int64
	Ended   bool
	Dockets map[int64]*docket
}

// deliver queues a delivery, and judges what all readers have delivered.
func (f *Flows) deliver(r *FlowReader, d *Delivery) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.delivered = append(r.delivered, d)
	if slices.ContainsFunc(f.readers, func(r *FlowReader) bool { return len(r.delivered) == 0 }) {
		return f.err
	}
	all := make([]*Delivery, len(f.readers))
	for i, r := range f.readers {
		all[i] = r.delivered[0]
		r.delivered = slices.Delete(r.delivered, 0, 1)
	}
	return f.Hear(all, d.Ended)
}

// Hear judges all readers' deliveries at one mark, after which the stream may have ended.
func (f *Flows) Hear(all []*Delivery, ended bool) error {
	dockets, step := map[int64]*docket{}, int64(0)
	for _, d := range all {
		step = max(step, d.Step)
		for due, part := range d.Dockets {
			if due = min(due, d.Step); dockets[due] == nil {
				dockets[due] = newDocket()
			}
			dockets[due].join(part)
		}
	}
	for _, due := range slices.Sorted(maps.Keys(dockets)) {
		f.hear(dockets[due], due)
	}
	if f.expire(step); ended {
		f.endAll(step)
		clear(f.suspects)
	}
	return f.err
}

// hear takes in the flows that are due now.
func (f *Flows) hear(d *docket, now int64) {
	f.expire(now)
	f.ration()
	maps.DeleteFunc(f.suspects, func(_ netip.Addr, c *charge) bool {
		return now-c.Heard > f.hold || c.Others > dilution*max(c.Flows, enoughFlows)
	})
	for _, victim := range slices.SortedFunc(maps.Keys(d.Charges), netip.Addr.Compare) {
		c, host := d.Charges[victim], netip.PrefixFrom(victim, victim.BitLen())
		if in := f.covering(host); in != nil {
			if dilution*c.Flows >= d.Others[victim] {
				f.convict(in, c, now)
			}
			continue
		}
		if earlier := f.suspects[victim]; earlier != nil {
			earlier.join(c)
			c = earlier
		}
		c.Heard = now
		if enough := c.Flows >= enoughFlows || c.Flows >= fewFlows && c.Evidence.Sums[window.Packets] >= enoughPackets; enough && dilution*c.Flows >= c.Others+d.Others[victim] {
			delete(f.suspects, victim)
			f.indict(host, c, now)
		} else if len(f.suspects) < maxSuspects {
			f.suspects[victim] = c
		}
	}
	for victim, c := range f.suspects {
		c.Others += d.Others[victim]
	}
	for _, in := range f.open {
		f.tell(in, now)
	}
}

// indict opens an incident on a host, or on a prefix if its neighbours have theirs.
func (f *Flows) indict(host netip.Prefix, c *charge, now int64) {
	fresh := func(target netip.Prefix) *incident {
		return &incident{Target: target, Opened: now, First: c.First, Last: c.Last, Settled: true, BySecond: map[int64]volume{}}
	}
	in := fresh(host)
	f.convict(in, c, now)
	body := dissect(&c.Evidence.Sums, nil, in.Recent.Steps, 0)
	if in.Lead = body.lead(); !f.insert(in) {
		return
	}
	if whole, ok := f.carpet(in, now); ok {
		wide, parts := fresh(whole), slices.Clone(f.overlapping(whole))
		f.insert(wide)
		f.absorb(wide, parts, now, func(part *incident) { wide.tally(part.BySecond) })
		wide.Lead, wide.Recent, wide.Earlier = in.Lead, wide.Earlier, evidence{}
	}
}

// convict adds flagged flows to an incident.
func (f *Flows) convict(in *incident, c *charge, now int64) {
	in.flag(c.Best, now)
	for _, class := range c.Classes {
		in.flag(hit{Class: class}, now)
	}
	in.First, in.Last = min(in.First, c.First), max(in.Last, c.Last)
	in.Recent.merge(&c.Evidence, f.samples)
	in.Recent.Steps = max(in.Last-in.First+1-in.Earlier.Steps, 1)
	in.tally(c.BySecond)
	if len(in.BySecond) > int(2*f.hold/second) { // no flow that is still to come reaches so far back
		maps.DeleteFunc(in.BySecond, func(s int64, _ volume) bool { return s < (in.Last-f.hold)/second })
	}
}

// tally adds to the traffic of some seconds. The busiest of them is the incident's rate.
func (in *incident) tally(bySecond map[int64]volume) {
	var busiest volume
	for s, v := range bySecond {
		v.add(in.BySecond[s])
		in.BySecond[s] = v
		busiest.raise(v)
	}
	in.Peak.raise(busiest)
	in.Rate = busiest.over(second)
}
