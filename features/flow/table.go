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

	hashes  [run]uint32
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
	t.slab.listLength = t.rows.listLength
	t.budget.tables.Add(1)
	return t
}

// hash is the same for both directions.
func (t *Table) hash(k *packet.Tuple, outerSrc, outerDst packet.Addr) uint32 {
	seed := t.seed + uint64(k.Protocol)<<16
	sum := k.Src.Hash(seed+uint64(k.SrcPort)) + k.Dst.Hash(seed+uint64(k.DstPort))
	if outerSrc != outerDst {
		sum += outerSrc.Hash(t.seed) + outerDst.Hash(t.seed)
	}
	return uint32(sum>>32 ^ sum)
}

// Add takes headers of the open step. Tags is empty, or has a pair for each header.
func (t *Table) Add(headers []packet.Header, tags []tag.Pair) error {
	for from := 0; from < len(headers); from += run {
		to, touched := min(from+run, len(headers)), t.touched
		for i := from; i < to; i++ {
			var src, dst packet.Addr
			if headers[i].Traits&packet.Tunnelled != 0 {
				src, dst = headers[i-1].Src, headers[i-1].Dst
			}
			hash := t.hash(&headers[i].Tuple, src, dst)
			t.hashes[(i-from)%run] = hash
			touched += t.byKey.Touch(hash)
		}
		t.touched = touched
		for i := from; i < to; i++ {
			h, label := &headers[i], tag.None
			if len(tags) > 0 {
				label = tags[i].Flow
			}
			switch hash := t.hashes[(i-from)%run]; h.Traits & (packet.Outer | packet.Tunnelled) {
			case 0:
				t.add(h, nil, hash, label)
			case packet.Tunnelled:
				if len(tags) > 0 {
					label = min(label, tags[i-1].Flow)
				}
				t.add(h, &headers[i-1], hash, label)
			}
		}
		t.keepToBudget()
	}
	return t.rows.err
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

// within reports whether o is the tunnel of a packet, which may have none.
func (o *Outer) within(outer *packet.Header) bool {
	if outer == nil || o.Kind == packet.NoTunnel {
		return outer == nil && o.Kind == packet.NoTunnel
	}
	return o.Src == outer.Src && o.Dst == outer.Dst || o.Src == outer.Dst && o.Dst == outer.Src
}

func (t *Table) add(h, outer *packet.Header, hash uint32, label tag.Tag) {
	for ref, at, ok := t.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = t.byKey.Find(hash, at+1) {
		if ref&1 == 0 {
			s := t.singles.at(ref / 2)
			if outer != nil || direction(&s.Header.Tuple, h) < 0 {
				continue
			}
			ref = 2*t.promote(s) + 1
			t.byKey.Replace(at, ref)
		}
		f := t.slab.at(ref / 2)
		side := direction(&f.Tuple, h)
		if side < 0 || !f.Outer.within(outer) {
			continue
		}
		now := h.Time / 1000
		if h.Traits&packet.Wild != 0 {
			now = max(now, f.Last)
		}
		if now-f.Last > t.linger || h.Flags&packet.SYN != 0 || now-f.Start >= t.active || f.Packets == maxPackets {
			if !t.carryOn(ref/2, f, h, now) {
				break
			}
		}
		t.count(ref/2, f, h, side, now, label)
		return
	}
	if outer == nil {
		t.byKey.Insert(hash, 2*t.singles.push(h, hash, label, t.step))
		return
	}
	n, f := t.slab.take(hash, h.Lane)
	t.byKey.Insert(hash, 2*n+1)
	now := h.Time / 1000
	t.count(n, f, h, f.begin(h, outer, now), now, label)
	t.slab.expect(n, t.deadline(f))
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
	if int(f.Packets) < t.slab.listLength {
		t.slab.list(n)[f.Packets] = itemOf(f, h, side, now)
	}
	f.add(h, side, now, label, t.activityGap)
	if f.Closed != open {
		t.slab.expect(n, t.deadline(f))
	}
}

// promote gives a single packet's flow its full state.
func (t *Table) promote(s *single) uint32 {
	n, f := t.slab.take(s.hash, s.Header.Lane)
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
		t.rows.add(f, t.slab.list(n), why)
		f.Row = Row{}
	}
}

func (t *Table) end(n uint32, why reason) {
	if f := t.slab.at(n); f.Packets > 0 {
		t.rows.add(f, t.slab.list(n), why)
	}
	t.byKey.Delete(t.slab.release(n), 2*n+1)
}
