// Package simulate makes seeded traffic, benign and hostile, with its labels.
// It writes packets to memory and files only, never to a network.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"weir/capture"
)

// The limits of a simulation.
const (
	MinDuration = time.Second
	MaxDuration = 24 * time.Hour
	MaxSnaplen  = 65535
	minSnaplen  = 64
)

// Options choose a simulation. The same options give the same packets.
type Options struct {
	Seed     uint64
	Scenario string        // one of Scenarios; by default demo
	Duration time.Duration // by default a minute, or for a load as long as Packets takes
	Packets  int64         // if not 0, the capture ends after so many
	Vectors  []string      // the attacks, in place of the scenario's own; Peace for none
	Tap      string        // one of Taps; by default both, or for the random scenario any
	Snaplen  int           // bytes kept of a frame; by default its headers, or what the load keeps
}

// Peace, as the only vector, asks for no attack.
const Peace = "none"

type scenario struct {
	build   func(*world)
	snaplen int
	packets int64 // a load's default length
}

var scenarios map[string]scenario

func init() { // anyNetwork reads the table
	scenarios = map[string]scenario{
		"demo":    {build: demo},
		"random":  {build: anyNetwork},
		"home":    {build: network(homeRoles, 8, 3)},
		"campus":  {build: network(campusRoles, 16, 6)},
		"hosting": {build: network(hostingRoles, 14, 8)},
		"dns":     {build: network(dnsRoles, 6, 4)},
		"lab":     {build: network(homeRoles, 0, 12)},
		"carpets": {build: carpets},
		"mixed":   {load{conversations: 3000, exchanges: 3}.build, 96, 10_000_000},
		"bulk":    {load{conversations: 40, exchanges: 400}.build, MaxSnaplen, 2_000_000},
		"flood":   {load{conversations: 1000, exchanges: 3, forged: 300_000}.build, 96, 5_000_000},
	}
}

// Scenarios lists the networks and the loads.
func Scenarios() []string { return slices.Sorted(maps.Keys(scenarios)) }

// Vectors lists the attacks, by their labels.
func Vectors() []string {
	names := make([]string, len(vectors))
	for i, v := range vectors {
		names[i] = v.name
	}
	return names
}

func named(name string) *vector {
	if i := slices.Index(Vectors(), name); i >= 0 {
		return &vectors[i]
	}
	return nil
}

// A Summary says what a simulation wrote.
type Summary struct {
	Capture string `json:"capture"`
	Labels  string `json:"labels,omitempty"`
	Totals
	Episodes []Episode `json:"episodes"`
}

// Totals count the packets made so far.
type Totals struct {
	Packets int64 `json:"packets"`
	IPBytes int64 `json:"ip_bytes"`
}

// A Simulation is a stream of Ethernet frames in time order.
type Simulation struct {
	options Options
	world   *world
	start   time.Time
	noise   []byte
	totals  Totals
	last    int64 // the latest packet's time
	whole   bool  // it has run to the end of its time
	done    atomic.Int64
}

// New plans a simulation.
func New(o Options) (*Simulation, error) {
	o.Scenario = cmp.Or(o.Scenario, "demo")
	if err := o.check(); err != nil {
		return nil, err
	}
	chosen := scenarios[o.Scenario]
	if chosen.packets > 0 && o.Duration == 0 {
		o.Duration, o.Packets = MaxDuration, cmp.Or(o.Packets, chosen.packets)
	}
	o.Duration, o.Snaplen = cmp.Or(o.Duration, time.Minute), cmp.Or(o.Snaplen, chosen.snaplen)
	w := &world{dice: dice{rand.New(rand.NewPCG(o.Seed, 0x77656972))}, haste: 1, sites: map[*host]*site{}}
	w.end, w.tap.sees = o.Duration.Seconds(), o.Tap
	w.reach, w.loss, w.ipv6 = w.scale(0.001, 0.045), pick(w.dice, 0, 0.001, w.scale(0.001, 0.04)), pick(w.dice, 0, 0.2, 0.5)
	if len(o.Vectors) > 0 {
		w.vectors = []*vector{}
	}
	for _, name := range o.Vectors {
		if name != Peace {
			w.vectors = append(w.vectors, named(name))
		}
	}
	s := &Simulation{options: o, world: w, start: time.Date(2026, 1, 1, 12, 0, 0, 1000*w.IntN(1e6), time.UTC)}
	if o.Snaplen > 0 {
		s.noise = noise()
	}
	chosen.build(w)
	slices.SortStableFunc(w.episodes, func(a, b scheduled) int { return cmp.Compare(a.from, b.from) })
	return s, nil
}

func (o *Options) check() error {
	oneOf := func(flag, value string, known []string) error {
		if slices.Contains(known, value) {
			return nil
		}
		return fmt.Errorf("--%s is %q, and must be one of %s", flag, value, strings.Join(known, ", "))
	}
	if err := cmp.Or(oneOf("scenario", o.Scenario, Scenarios()), oneOf("tap", cmp.Or(o.Tap, Taps[0]), Taps)); err != nil {
		return err
	}
	for _, name := range o.Vectors {
		if err := oneOf("vectors", name, append(Vectors(), Peace)); err != nil {
			return err
		}
	}
	const mostVectors = 64
	switch {
	case len(o.Vectors) > mostVectors:
		return fmt.Errorf("--vectors names %d attacks, and the most is %d", len(o.Vectors), mostVectors)
	case len(o.Vectors) > 0 && scenarios[o.Scenario].packets > 0:
		return fmt.Errorf("--vectors does not go with the %s load, whose traffic is fixed", o.Scenario)
	case o.Duration != 0 && (o.Duration < MinDuration || o.Duration > MaxDuration):
		return fmt.Errorf("--duration is %v, and must be between %v and %v", o.Duration, MinDuration, MaxDuration)
	case o.Packets < 0:
		return fmt.Errorf("--packets is %d, and must not be negative", o.Packets)
	case o.Snaplen != 0 && (o.Snaplen < minSnaplen || o.Snaplen > MaxSnaplen):
		return fmt.Errorf("--snaplen is %d, and must be between %d and %d", o.Snaplen, minSnaplen, MaxSnaplen)
	}
	return nil
}

// Source returns the simulation as a source of chunks.
func (s *Simulation) Source() capture.Source { return capture.NewClock(s) }

// Read implements capture.Reader.
func (s *Simulation) Read(ctx context.Context, b *capture.Block) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	const mostRecords, mostData = 8192, 1 << 20
	records, data := b.Records[:0], b.Data[:0]
	start, limit := s.start.UnixNano(), cmp.Or(s.options.Packets, 1<<62)
	emit := func(nanos int64, d *datagram) {
		if s.totals.Packets == limit {
			return
		}
		grown, length := d.appendFrame(data, s.options.Snaplen, s.noise)
		frame := slices.Clip(grown[len(data):])
		data = grown
		s.last = start + int64(float64(nanos)/s.world.haste)
		records = append(records, capture.Record{Data: frame, Time: s.last, Wire: uint32(max(ethernetHeader+length, minFrame)), Link: capture.Ethernet})
		s.totals.Packets++
		s.totals.IPBytes += int64(length)
	}
	for !s.whole && len(records) < mostRecords && len(data) < mostData && s.totals.Packets < limit {
		s.whole = !s.world.advance(emit)
	}
	if b.Records, b.Data = records, data; len(records) == 0 {
		return io.EOF
	}
	share := max(float64(s.totals.Packets)/float64(limit), float64(s.last-start)/float64(s.options.Duration))
	s.done.Store(int64(share * progressSteps))
	return nil
}

const progressSteps = 1000

// Progress says how far the simulation has come. It may run beside Read.
func (s *Simulation) Progress() (done, total int64) { return s.done.Load(), progressSteps }

// Totals returns what has been made so far.
func (s *Simulation) Totals() Totals { return s.totals }
