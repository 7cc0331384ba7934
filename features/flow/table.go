package flow

import (
	"math/rand/v2"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/features/column"
	"weir/features/index"
	"weir/features/tag"
)

// Options configure a Table.
type Options struct {
	IdleTimeout, ActiveTimeout, ActivityGap, Window time.Duration
	FirstPackets                                    int

	Layout   *Layout
	Tagged   bool    // rows carry tags
	Budget   *Budget // may be shared by several tables
	Disguise Disguise
	// Emit receives the rows. Its first error stops the table.
	Emit func(*column.Batch) error
}

// Linger is how long after its last packet a closed connection still takes strays.
const Linger = 10 * time.Second

const stepLength = int64(capture.Step / time.Microsecond)

// A Table holds the open flows of any set of lanes. A flow's first packet is
// kept as it is, and full state comes with the second, since a forged flood
// never sends one.
type Table struct {
	idle, active, linger, activityGap int64
	window                            int64 // in steps

	seed    uint64
	byKey   index.Index // references are 2n for singles and 2n+1 for slab entries
	singles singles
	slab    slab
	budget  *Budget
	held    int64 // bytes, as last told to the budget
	share   int64 // its even share of the budget
	step    int64
	rows    *rows

	ended   int // full flows so far; a guess holds while this stands
	overdue []uint32
	guesses [run]guess
	touched uint64 // keeps the compiler from dropping the reads ahead
}

// run is how many packets are hashed before their slots are read.
const run = 128

// NewTable returns an empty table.
func NewTable(o Options) *Table {
	t := &Table{
		idle: o.IdleTimeout.Microseconds(), active: o.ActiveTimeout.Microseconds(), activityGap: o.ActivityGap.Microseconds(),
		linger: min(o.IdleTimeout, Linger).Microseconds(), window: int64(o.Window / capture.Step),
		seed: rand.Uint64(), byKey: index.New(), budget: o.Budget, rows: newRows(o),
	}
	t.slab.hasExtras, t.slab.listLength = t.rows.hasExtras, t.rows.listLength
	t.budget.tables.Add(1)
	return t
}

// hashOf is the same for both directions. A tunnelled flow adds its tunnel's to it.
func hashOf(k *packet.Tuple, seed uint64) uint32 {
	seed += uint64(k.Protocol) << 16
	return uint32(k.Src.Hash(seed+uint64(k.SrcPort)) + k.Dst.Hash(seed+uint64(k.DstPort)))
}

func tunnelHash(src, dst packet.Addr, seed uint64) uint32 {
	return uint32(src.Hash(seed) + dst.Hash(seed))
}

// Add takes headers of the open step. Tags is empty, or has a pair for each header.
func (t *Table) Add(headers []packet.Header, tags []tag.Pair) error {
	for from := 0; from < len(headers); from += run {
		guesses := t.guess(headers, from)
		ended := t.ended
		for i := range guesses {
			g, h, label := &guesses[i], &headers[from+i], tag.None
			if len(tags) > 0 {
				label = tags[from+i].Flow
			}
			switch h.Traits & (packet.Outer | packet.Tunnelled) {
			case 0:
				if g.flow == nil || t.ended != ended || !t.join(g.n, g.flow, h, nil, label) {
					t.add(h, nil, g.hash, label)
				}
			case packet.Tunnelled:
				if len(tags) > 0 {
					label = min(label, tags[from+i-1].Flow)
				}
				t.add(h, &headers[from+i-1], g.hash, label)
			}
		}
		t.keepToBudget()
	}
	return t.rows.err
}

// A guess is the full flow that a packet probably belongs to, if there is one.
type guess struct {
	hash, n uint32
	flow    *state
}

// guess looks up a run of headers and reads their flows. Each loop is short, so
// that dozens of cache misses overlap.
func (t *Table) guess(headers []packet.Header, from int) []guess {
	guesses, touched := t.guesses[:min(run, len(headers)-from)], t.touched
	for i := range guesses {
		h := &headers[from+i]
		guesses[i].hash = hashOf(&h.Tuple, t.seed)
		if h.Traits&packet.Tunnelled != 0 {
			guesses[i].hash += tunnelHash(headers[from+i-1].Src, headers[from+i-1].Dst, t.seed)
		}
	}
	for i := range guesses {
		touched += t.byKey.Touch(guesses[i].hash)
	}
	var full [run]uint8
	n := uint32(0)
	for i := range guesses {
		g := &guesses[i]
		ref := t.byKey.Guess(g.hash) - 1
		g.n, g.flow, full[n%run] = ref/2, nil, uint8(i)
		n += ref &^ (ref >> 31) & 1 // odd, and not the -1 of no entry
	}
	for _, i := range full[:n] {
		g := &t.guesses[i%run]
		g.flow = t.slab.at(g.n)
		touched += uint64(g.flow.touch())
	}
	t.touched = touched
	return guesses
}

// direction returns the side of flow k that h belongs to, or -1.
func direction(k *packet.Tuple, h *packet.Header) int {
	// No branch on the direction itself, which a processor cannot guess.
	along := differ(k.Src, h.Src) | differ(k.Dst, h.Dst) | uint64((k.SrcPort^h.SrcPort)|(k.DstPort^h.DstPort))
	against := differ(k.Src, h.Dst) | differ(k.Dst, h.Src) | uint64((k.SrcPort^h.DstPort)|(k.DstPort^h.SrcPort))
	if min(along, against) != 0 || k.Protocol != h.Protocol {
		return -1
	}
	return int(min(along, 1))
}

func differ(a, b packet.Addr) uint64 { return (a.Hi ^ b.Hi) | (a.Lo ^ b.Lo) }

// within reports whether c has the tunnel of a packet, which may have none.
func (c *Conn) within(outer *packet.Header) bool {
	if outer == nil || c.Tunnel == packet.NoTunnel {
		return outer == nil && c.Tunnel == packet.NoTunnel
	}
	o := &c.Outer
	return o.Src == outer.Src && o.Dst == outer.Dst || o.Src == outer.Dst && o.Dst == outer.Src
}

// add finds a packet's flow, or begins one.
func (t *Table) add(h, outer *packet.Header, hash uint32, label tag.Tag) {
	ended := t.ended
	for ref, at, ok := t.byKey.Find(hash, index.Slot(hash)); ok && t.ended == ended; ref, at, ok = t.byKey.Find(hash, at+1) {
		if ref&1 == 0 {
			s := t.singles.at(ref / 2)
			if outer != nil || direction(&s.Header.Tuple, h) < 0 {
				continue
			}
			ref = 2*t.promote(s) + 1
			t.byKey.Replace(at, ref)
		}
		if t.join(ref/2, t.slab.at(ref/2), h, outer, label) {
			return
		}
	}
	if outer == nil {
		t.byKey.Insert(hash, 2*t.singles.push(h, hash, label, t.step))
		return
	}
	n, f := t.slab.take(hash)
	t.byKey.Insert(hash, 2*n+1)
	now := h.Time / 1000
	t.count(n, f, h, f.begin(h, outer, now), now, label)
	t.slab.expect(n, t.deadline(f))
}

// join counts a packet, unless it is another flow's or ends this one.
func (t *Table) join(n uint32, f *state, h, outer *packet.Header, label tag.Tag) bool {
	side := direction(&f.Tuple, h)
	if side < 0 || !f.within(outer) {
		return false
	}
	now := int64(uint64(h.Time) / 1000)
	if h.Traits&packet.Wild != 0 {
		now = max(now, f.Last)
	}
	if (now-f.Last > t.linger || h.Flags&packet.SYN != 0 || now-f.Start >= t.active || f.Packets == maxPackets) && !t.carryOn(n, f, h, now) {
		return false
	}
	if t.slab.hasExtras || f.Closed != open || h.Flags&(packet.FIN|packet.RST) != 0 {
		t.count(n, f, h, side, now, label)
	} else { // all that count would do
		f.add(h, side, now, label, t.activityGap)
	}
	return true
}

// carryOn ends the row if h cannot join it, and reports whether the flow goes on.
func (t *Table) carryOn(n uint32, f *state, h *packet.Header, now int64) bool {
	switch {
	case now > t.deadline(f):
		t.end(n, byIdle)
		return false
	case f.reopenedBy(h):
		t.end(n, byEnd)
		return false
	case f.Packets == maxPackets, now-f.Start >= t.active && (f.Closed == open || now-f.Start >= t.active+t.linger):
		t.cut(n, byActive) // a teardown may finish first
	}
	return true
}

func (t *Table) count(n uint32, f *state, h *packet.Header, side int, now int64, label tag.Tag) {
	if x := t.slab.extra(n); x != nil {
		x.add(f, h, side, now, t.slab.listLength)
	}
	f.add(h, side, now, label, t.activityGap)
	if f.Closed != open {
		t.slab.expect(n, t.deadline(f))
	}
}

// promote gives a single packet's flow its full state.
func (t *Table) promote(s *single) uint32 {
	n, f := t.slab.take(s.hash)
	now := s.Header.Time / 1000
	t.count(n, f, &s.Header, f.begin(&s.Header, nil, now), now, s.Tag)
	if s.Written {
		f.Row = Row{}
	}
	t.slab.expect(n, t.deadline(f))
	s.vacant = true
	return n
}

// deadline is the last time at which a packet still joins f.
func (t *Table) deadline(f *state) int64 {
	if f.Closed != open {
		return f.Last + t.linger
	}
	return f.Last + t.idle
}

// cut writes a flow's row, and keeps the flow for the next one.
func (t *Table) cut(n uint32, why reason) {
	if f := t.slab.at(n); f.Packets > 0 {
		t.rows.add(f, t.slab.extra(n), why)
		f.Row = Row{}
	}
}

func (t *Table) end(n uint32, why reason) {
	if f := t.slab.at(n); f.Packets > 0 {
		t.rows.add(f, t.slab.extra(n), why)
	}
	t.byKey.Delete(t.slab.hash(n), 2*n+1)
	t.slab.release(n)
	t.ended++
}
