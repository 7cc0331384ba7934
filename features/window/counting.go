package window

import (
	"math/rand/v2"

	"weir/capture/packet"
	"weir/features/index"
	"weir/features/tag"
)

// A Counting sums up the packets of any set of lanes, step by step.
type Counting struct {
	lanes  [packet.Lanes]*lane
	now    uint32
	sample bool

	seed    uint64
	byAddr  index.Index
	slots   []slot
	summary Summary
	hashes  [run]hashes
	touched uint32 // keeps the compiler from dropping the reads ahead
}

// A slot is a host's counters in the open step.
type slot struct {
	addr    packet.Addr
	packets uint32
	lastTag uint32 // index of its last HostTag, plus one
	tally
}

type hashes struct{ src, dst uint64 }

const (
	// run is how many packets are hashed before their entries are read.
	run = 64
	// maxSlots hosts are counted before they are moved into the summary, which
	// takes a tenth of the memory.
	maxSlots = 1 << 12
)

// NewCounting returns a Counting. With sample set, its summaries carry headers for Judge.Samples.
func NewCounting(sample bool) *Counting {
	return &Counting{now: 2 * forget, sample: sample, seed: rand.Uint64(), byAddr: index.New()}
}

// Add counts headers in the open step. Tags is empty, or has a pair for each header.
func (c *Counting) Add(headers []packet.Header, tags []tag.Pair) {
	for from := 0; from < len(headers); from += run {
		batch := headers[from:min(from+run, len(headers))]
		if len(c.slots) >= maxSlots {
			c.spill()
		}
		touched := c.touched
		for i := range batch {
			h := &batch[i]
			if c.lanes[h.Lane%packet.Lanes] == nil {
				c.lanes[h.Lane%packet.Lanes] = new(lane)
			}
			ends := endHashes(h)
			c.hashes[i] = ends
			touched += c.lanes[h.Lane%packet.Lanes].Connections[ends.connection()%connectionSets][0].ID
		}
		c.touched = touched
		for i := range batch {
			if h := &batch[i]; h.Traits&packet.Inner == 0 {
				if at := c.count(h, c.hashes[i]); len(tags) > 0 && tags[from+i].Window != tag.None {
					c.tag(at, tags[from+i].Window)
				}
			}
		}
	}
}

func endHashes(h *packet.Header) hashes {
	protocol := uint64(h.Protocol) << 16
	return hashes{h.Src.Hash((protocol | uint64(h.SrcPort)) << 8), h.Dst.Hash((protocol | uint64(h.DstPort)) << 8)}
}

func (h hashes) connection() uint64 { return packet.Mix(h.src+h.dst, 0x9e3779b97f4a7c15) }

// count returns the slot of the packet's target.
func (c *Counting) count(h *packet.Header, ends hashes) uint32 {
	l, side := c.lanes[h.Lane%packet.Lanes], 0
	if ends.src > ends.dst {
		side = 1
	}
	conn, kind := l.connection(ends.connection(), c.now), Kind(h)
	from, to := &conn.Ends[side], &conn.Ends[1-side]
	if kind == SYN && (from.Sent|to.Sent)&sentClose != 0 { // the ports are used again
		*conn = connection{ID: conn.ID, Born: c.now}
	}
	if from.Last != c.now {
		c.firstInStep(h, kind, l, conn, side)
	} else if int(from.Slot) >= len(c.slots) || c.slots[from.Slot].addr != h.Dst { // after a spill or a restore
		from.Slot = uint16(c.slot(h.Dst))
	}
	s := &c.slots[from.Slot]
	s.packets++
	size := sizeClass[min((h.Length+7)/8, 255)]
	place := Unanswered + rank[from.Packets] + ranks*Counter(min(to.Packets, 1)+uint8(to.Sent/sentFirst))
	s.sums[kind&63]++
	s.sums[size&63]++
	s.sums[place&63]++
	s.sums[Bytes] += uint64(h.Length)
	s.sums[PayloadBytes] += uint64(h.Payload)
	s.touched |= 1<<(kind&63) | 1<<(size&63) | 1<<(place&63) | 1<<Bytes | 1<<PayloadBytes
	if news := sentBy[kind%kinds] &^ from.Sent; news != 0 {
		from.Ack = ackMark(h.Ack)
		if s.progress(from, news); news&sentData != 0 {
			s.compare(l, h)
		}
	}
	from.Packets += min(^from.Packets, 1)
	if h.Traits&packet.FirstFragment != 0 {
		s.add(FirstFragments, 1)
	}
	if c.sample {
		c.consider(h, ends, s)
	}
	return uint32(from.Slot)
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
		s.add(OpeningBytes, uint64(h.Length))
		if h.Protocol == packet.TCP && kind > SYNACK && kind != Fragment {
			s.add(Midstream, 1)
		}
	}
	if h.Payload > 0 && (kind != TCPData || from.Sent&sentData != 0) {
		s.compare(l, h)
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

// source counts the packet's sender, and returns its entry.
func (c *Counting) source(h *packet.Header, l *lane, s *slot) *source {
	hash := packet.Mix(h.Src.Hash(1)+h.Dst.Hash(2), 0x9e3779b97f4a7c15)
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

func (c *Counting) consider(h *packet.Header, ends hashes, s *slot) {
	hash := uint32(packet.Mix(ends.src^uint64(h.Time), (ends.dst+uint64(h.Seq)<<32+uint64(h.Length))|1))
	if sampled(hash, uint64(s.packets)) {
		c.summary.Samples = append(c.summary.Samples, Sample{hash, *h})
	}
}

func (c *Counting) tag(at uint32, t tag.Tag) {
	s, tags := &c.slots[at], c.summary.Tags
	if s.lastTag > 0 && tags[s.lastTag-1].Tag == t {
		tags[s.lastTag-1].Packets++
		return
	}
	c.summary.Tags = append(tags, HostTag{uint32(len(c.summary.Hosts)) + at, tag.Count{Tag: t, Packets: 1}})
	s.lastTag = uint32(len(c.summary.Tags))
}

func (c *Counting) slot(addr packet.Addr) uint32 {
	hash := uint32(addr.Hash(c.seed))
	for ref, at, ok := c.byAddr.Find(hash, index.Slot(hash)); ok; ref, at, ok = c.byAddr.Find(hash, at+1) {
		if c.slots[ref].addr == addr {
			return ref
		}
	}
	n := len(c.slots)
	if n == cap(c.slots) {
		c.slots = append(c.slots, slot{})
	}
	c.slots = c.slots[:n+1] // spill left it blank
	c.slots[n].addr = addr
	c.byAddr.Insert(hash, uint32(n))
	return uint32(n)
}

// spill moves the slots into the summary, where a host may stand more than once.
func (c *Counting) spill() {
	for i := range c.slots {
		s := &c.slots[i]
		s.add(Packets, uint64(s.packets))
		c.summary.Counts = s.drain(c.summary.Counts)
		c.summary.Hosts = append(c.summary.Hosts, Host{s.addr, s.packets, uint32(len(c.summary.Counts))})
		s.packets, s.lastTag = 0, 0
	}
	c.slots = c.slots[:0]
	c.byAddr.Clear()
}

// Close ends the open step, swaps its summary for the spent one in s, and opens
// the step that is so many later. After a negative or very long gap, no
// connection is remembered.
func (c *Counting) Close(s *Summary, gap int64) {
	c.spill()
	*s, c.summary = c.summary, *s
	c.summary.reset()
	if gap < 0 || gap > forget {
		gap = forget + 1
	}
	if c.now += uint32(gap); c.now > 1<<31 {
		c.lanes, c.now = [packet.Lanes]*lane{}, 2*forget
	}
}
