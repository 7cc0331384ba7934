package flow

import (
	"net/netip"

	"weir/capture/packet"
	"weir/features/column"
	"weir/features/tag"
)

// A Disguise replaces addresses before any column is computed from them.
// The zero value changes nothing.
type Disguise struct {
	Addr func(netip.Addr) netip.Addr
	MAC  func([6]byte) [6]byte
}

// A row is a finished flow that waits for its batch.
type row struct {
	state
	extra
	payload, length Spread // over both directions
	number          int64  // among the table's rows
}

func (r *row) finish(why reason) {
	r.state.finish(why)
	r.join(&r.payload, &r.Sides[fwd].Payload, &r.Sides[bwd].Payload)
	r.join(&r.length, &r.Details[fwd].Length, &r.Details[bwd].Length)
}

func (r *row) join(both, forward, backward *Spread) {
	both.Min, both.Max = r.least(forward.Min, backward.Min), max(forward.Max, backward.Max)
	both.Sum, both.Squares = forward.Sum+backward.Sum, forward.Squares+backward.Squares
}

// least is the smaller of two sides' values. A side without packets has 0, which does not count.
func (r *row) least(forward, backward int64) int64 {
	if r.Sides[fwd].Packets == 0 || r.Sides[bwd].Packets == 0 {
		return forward + backward
	}
	return min(forward, backward)
}

// batchRows rows stay in the core's cache while their columns are computed.
const batchRows = 256

// rows turns finished flows into batches. Flows of one forward packet have
// batches of their own, in which most columns are known to be zero.
type rows struct {
	layout      *Layout
	listLength  int
	activityGap int64
	tagged      bool
	hasExtras   bool
	disguise    Disguise
	emit        func(*column.Batch) error
	err         error
	count       int64

	plain, lone pending
	tags        [batchRows]tag.Count
}

type pending struct {
	rows  []row
	batch *column.Batch
}

func newRows(o Options) *rows {
	r := &rows{layout: o.Layout, activityGap: o.ActivityGap.Microseconds(), tagged: o.Tagged, hasExtras: o.Layout.hasExtras(), disguise: o.Disguise, emit: o.Emit}
	r.plain.batch, r.lone.batch = column.NewBatch(o.Layout.columns), column.NewBatch(o.Layout.columns)
	if o.Layout.hasLists() {
		r.listLength = o.FirstPackets
	}
	return r
}

func (r *rows) next(p *pending) *row {
	if len(p.rows) == batchRows {
		r.write(p)
	}
	if len(p.rows) == cap(p.rows) {
		p.rows = append(p.rows, row{})
	} else {
		p.rows = p.rows[:len(p.rows)+1]
	}
	next := &p.rows[len(p.rows)-1]
	next.number = r.count
	r.count++
	return next
}

func (r *rows) add(f *state, x *extra, why reason) {
	next := r.next(&r.plain)
	next.state = *f
	next.set(x)
	next.finish(why)
}

func (r *rows) addSingle(s *single, why reason) {
	if s.Written {
		return
	}
	h, p := &s.Header, &r.lone
	if h.Flags&(packet.SYN|packet.ACK) == packet.SYN|packet.ACK {
		p = &r.plain
	}
	next, now := r.next(p), h.Time/1000
	next.state = state{}
	side := next.begin(h, nil, now)
	if r.hasExtras {
		next.extra.add(&next.state, h, side, now, r.listLength)
	}
	next.state.add(h, side, now, s.Tag, r.activityGap)
	next.finish(why)
}

func (r *rows) flush() {
	r.write(&r.lone)
	r.write(&r.plain)
}

func (r *rows) write(p *pending) {
	rows, b := p.rows, p.batch
	if p.rows = p.rows[:0]; len(rows) == 0 || r.err != nil {
		return
	}
	for i := 0; i < len(rows) && r.disguise.Addr != nil; i++ {
		r.disguise.apply(&rows[i].Conn)
	}
	b.Len, b.Tags = len(rows), b.Tags[:0]
	for i := range r.layout.definitions {
		r.layout.definitions[i].fill(&b.Vectors[i], rows, p == &r.lone)
	}
	for i := 0; i < len(rows) && r.tagged; i++ {
		r.tags[i] = tag.Count{Tag: rows[i].Tag, Packets: rows[i].Packets}
		b.Tags = append(b.Tags, r.tags[i:i+1])
	}
	r.err = r.emit(b)
}

func (d Disguise) apply(c *Conn) {
	addrs := []*packet.Addr{&c.Src, &c.Dst, &c.Outer.Src, &c.Outer.Dst}
	if c.Tunnel == packet.NoTunnel {
		addrs = addrs[:2]
	}
	for _, a := range addrs {
		*a = packet.AddrOf(d.Addr(a.IP()))
	}
	if d.MAC != nil && c.MACs != (packet.MACs{}) {
		dst, src := (*[6]byte)(c.MACs[:6]), (*[6]byte)(c.MACs[6:])
		*dst, *src = d.MAC(*dst), d.MAC(*src)
	}
}
