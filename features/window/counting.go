package window

import (
	"math/bits"
	"math/rand/v2"

	"weir/capture/packet"
	"weir/features/index"
	"weir/features/tag"
)

// A Counting sums up the packets of any set of lanes, step by step.
type Counting struct {
	lanes  [packet.Lanes]lane
	now    uint32
	sample bool

	seed    uint64
	byAddr  index.Index
	slots   []slot
	counted int // headers in the slots
	summary Summary
	lookups [run]lookup
	rare    [run]uint8
	touched uint32 // keeps the compiler from dropping the reads ahead
}

// A lookup is what is worked out for a packet ahead of counting it.
type lookup struct {
	set      *[ways]connection
	conn     *connection // its entry, if that has its id
	src, dst uint64      // its ends' hashes
	id       uint32
	side     uint8
	kind     Counter
	slot     uint16 // its target's
	packets  uint32 // that the slot had with it; 0 if it does not count
}

// run is how many packets are looked up together.
const run = 128

// NewCounting returns a Counting. With sample set, its summaries carry headers for Judge.Samples.
func NewCounting(sample bool) *Counting {
	return &Counting{now: 2 * forget, sample: sample, seed: rand.Uint64(), byAddr: index.New()}
}

// Add counts headers in the open step. Tags is empty, or has a pair for each header.
func (c *Counting) Add(headers []packet.Header, tags []tag.Pair) {
	for from := 0; from < len(headers); from += run {
		batch := headers[from:min(from+run, len(headers))]
		if len(c.slots) >= maxSlots || c.counted+run > maxCounted {
			c.spill()
		}
		c.counted += len(batch)
		lookups := c.lookups[:len(batch)]
		rare := c.classify(batch)
		c.hash(batch, lookups)
		c.warm(batch, lookups)
		for i := range batch {
			if h, k := &batch[i], &lookups[i]; h.Traits&packet.Inner == 0 {
				c.count(h, k)
			} else {
				k.packets = 0
			}
		}
		c.countSigns(headers[from:], rare)
		for i := 0; i < len(batch) && len(tags) > 0; i++ {
			if t := tags[from+i].Window; t != tag.None && lookups[i].packets > 0 {
				c.tag(uint32(lookups[i].slot), t)
			}
		}
		if c.sample {
			c.summary.sample(batch, lookups)
		}
	}
}

// The passes over a run make no choice that a processor cannot guess: they list
// the packets that need more, without a branch, and then go through the list.

// classify returns the packets that may count as signs.
func (c *Counting) classify(headers []packet.Header) (rare []uint8) {
	var others [run]uint8
	var lanes uint64
	n := uint32(0)
	for i := range headers {
		h := &headers[i]
		c.lookups[i%run].kind, others[n%run], lanes = tcpKindOf(h), uint8(i), lanes|1<<(h.Lane%packet.Lanes)
		n += nonzero(uint32(h.Protocol^packet.TCP) | uint32(h.Traits&packet.LaterFragment))
	}
	rare = c.rare[:0]
	for _, i := range others[:n] {
		h := &headers[i]
		kind := Kind(h)
		if c.lookups[i%run].kind = kind; h.Traits&packet.Outer != 0 || misdirected(h, kind) {
			rare = append(rare, i)
		}
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		if l := &c.lanes[bits.TrailingZeros64(lanes)]; l.Connections == nil {
			*l = newLane()
		}
	}
	return rare
}

func (c *Counting) hash(headers []packet.Header, lookups []lookup) {
	for i := range lookups[:len(headers)] {
		h, k := &headers[i], &lookups[i]
		protocol := uint64(h.Protocol) << 24
		k.src = h.Src.Hash(protocol | uint64(h.SrcPort)<<8)
		k.dst = h.Dst.Hash(protocol | uint64(h.DstPort)<<8)
		hash := packet.Mix(k.src+k.dst, golden)
		_, greater := bits.Sub64(k.dst, k.src, 0)
		k.id, k.side = uint32(hash>>32)|1, uint8(greater)
		k.set = &c.lanes[h.Lane%packet.Lanes].Connections[hash%connectionSets]
	}
}

// warm reads the packets' connections, and the sources of those that will be
// first in the step. Each loop is short, so that dozens of cache misses overlap.
func (c *Counting) warm(headers []packet.Header, lookups []lookup) {
	touched := c.touched
	for i := range lookups {
		set := lookups[i].set
		touched += set[0].ID + set[ways-1].ID
	}
	var firsts [run]uint8
	var sources [run]*source
	n := uint(0)
	for i := range lookups {
		k := &lookups[i]
		k.conn = &k.set[wayOf(k.set, k.id)%ways]
		firsts[n%run] = uint8(i)
		n += uint(nonzero((k.conn.ID ^ k.id) | (k.conn.Ends[k.side&1].Last ^ c.now)))
	}
	for i, first := range firsts[:n] {
		h := &headers[first]
		l := &c.lanes[h.Lane%packet.Lanes]
		sources[i] = &l.Sources[sourceHash(h)%sourceSlots]
		touched += uint32(*l.lastSize(h))
	}
	for _, src := range sources[:n] {
		touched += src.ID
	}
	c.touched = touched
}

func (c *Counting) count(h *packet.Header, k *lookup) {
	from := &k.conn.Ends[k.side&1]
	if k.conn.ID != k.id || from.Last != c.now || k.kind == SYN || int(from.Slot) >= len(c.slots) || c.slots[from.Slot].addr != h.Dst {
		from = c.enter(h, k)
	}
	s, to, kind := &c.slots[from.Slot], &k.conn.Ends[^k.side&1], k.kind%kinds
	size := sizeClass[min((h.Length+7)/8, 255)] & 63
	place := (Unanswered + rank[from.Packets] + ranks*(Counter(nonzero(uint32(to.Packets)))+Counter(to.Sent/sentFirst))) & 63
	s.counts[kind]++
	s.counts[size]++
	s.counts[place]++
	s.touched |= 1<<kind | 1<<size | 1<<place
	s.packets++
	k.slot, k.packets = from.Slot, s.packets
	s.bytes += uint64(h.Length)
	s.payload += uint64(h.Payload)
	if news := sentBy[kind] &^ from.Sent; news != 0 {
		from.Ack = ackMark(h.Ack)
		if s.progress(from, news); news&sentData != 0 {
			s.compare(&c.lanes[h.Lane%packet.Lanes], h)
		}
	}
	from.Packets += uint8(nonzero(uint32(^from.Packets)))
	if h.Traits&packet.FirstFragment != 0 {
		s.add(FirstFragments, 1)
	}
}

// enter gives a packet its connection, and its sender's end a slot. It returns that end.
func (c *Counting) enter(h *packet.Header, k *lookup) *end {
	conn, side := place(k.set, k.id, c.now), int(k.side&1)
	if k.conn = conn; k.kind == SYN && (conn.Ends[0].Sent|conn.Ends[1].Sent)&sentClose != 0 { // the ports are used again
		conn.begin(k.id, c.now)
	}
	from := &conn.Ends[side]
	if from.Last != c.now {
		c.firstInStep(h, k.kind, &c.lanes[h.Lane%packet.Lanes], conn, side)
	} else { // as after a spill or a restore
		from.Slot = uint16(c.slot(h.Dst))
	}
	return from
}

// firstInStep counts what is counted once a step, or less often, for one side of a connection.
func (c *Counting) firstInStep(h *packet.Header, kind Counter, l *lane, conn *connection, side int) {
	from, to := &conn.Ends[side], &conn.Ends[1-side]
	if from.Packets == 0 && to.Packets > 0 && kind != RST {
		c.slots[c.slot(h.Src)].add(Replies, 1)
	}
	pause := c.now - from.Last
	from.Last, from.Slot = c.now, uint16(c.slot(h.Dst))
	s := &c.slots[from.Slot]
	s.add(Connections, 1)
	if from.Packets == 0 && to.Packets == 0 {
		from.Sent = sentFirst
		s.opening += uint64(h.Length)
		if h.Protocol == packet.TCP && kind > SYNACK && kind != Fragment {
			s.add(Midstream, 1)
		}
	}
	if h.Payload > 0 && (kind != TCPData || from.Sent&sentData != 0) {
		s.compare(l, h)
	}
	if answers>>kind&1 != 0 && to.Packets == 0 {
		s.locate(l, h)
	}
	src := c.source(h, l, s)
	s.conduct(h, kind, from, to, src.Hoards, pause)
	if from.Packets == 0 || uint16(c.now)-from.Counted >= tenSeconds {
		from.Counted = uint16(c.now)
		s.add(Connections10, 1)
		if c.now-conn.Born >= tenSeconds {
			s.add(OldConnections10, 1)
		}
		if src.Held < hoard {
			src.Held++
		} else {
			s.add(Hoarded, 1)
			src.Hoards = true
		}
	}
}

const golden = 0x9e3779b97f4a7c15

func sourceHash(h *packet.Header) uint64 { return packet.Mix(h.Src.Hash(1)+h.Dst.Hash(2), golden) }

// source counts the packet's sender, and returns its entry.
func (c *Counting) source(h *packet.Header, l *lane, s *slot) *source {
	hash := sourceHash(h)
	src := &l.Sources[hash%sourceSlots]
	if id := uint32(hash >> 32); src.ID != id || c.now-src.Last > tenSeconds {
		*src = source{ID: id, Counted1: uint16(c.now) - second}
		s.add(NewSources, 1)
	}
	if src.Last == c.now {
		return src
	}
	src.Last = c.now
	s.add(Sources, 1)
	if uint16(c.now)-src.Counted1 >= second {
		src.Counted1 = uint16(c.now)
		s.add(Sources1, 1)
	}
	if c.now-src.Counted10 >= tenSeconds {
		src.Counted10, src.Held, src.Hoards = c.now, 0, src.Held == hoard
		s.add(Sources10, 1)
	}
	return src
}

// progress counts the steps of a TCP connection from the sender's packets
// alone, which a one-way tap sees too.
func (s *slot) progress(from *end, news sent) {
	if from.Sent&sentSYN != 0 && news&sentACK != 0 {
		s.add(Handshakes, 1)
	}
	if from.Sent&sentSYN != 0 && news&sentData != 0 {
		s.add(Requests, 1)
	}
	if news&sentClose != 0 && from.Packets > 0 {
		s.add(Closes, 1)
	}
	from.Sent |= news
}

// Close ends the open step, swaps its summary for the spent one in s, and opens
// the step that is so many later. After a negative or very long gap, no
// connection is remembered.
func (c *Counting) Close(s *Summary, gap int64) {
	c.spill()
	*s, c.summary = c.summary, *s
	c.summary.reset(s)
	if gap < 0 || gap > forget {
		gap = forget + 1
	}
	if c.now += uint32(gap); c.now > 1<<31 {
		c.lanes, c.now = [packet.Lanes]lane{}, 2*forget
	}
}
