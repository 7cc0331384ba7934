package window

import (
	"math"
	"math/bits"
	"slices"

	"weir/capture/packet"
	"weir/features/index"
	"weir/features/tag"
)

// A slot is a host's counters in the open step, in three cache lines.
type slot struct {
	addr                    packet.Addr
	touched                 uint64 // of counts
	packets                 uint32
	lastTag                 uint32 // index of its last HostTag, plus one
	bytes, payload, opening uint64
	_                       uint64
	counts                  [64]uint16
}

// The slots are moved into the summary, which takes less memory, when there
// are maxSlots, and before a count can overflow: a header adds at most 1 to each.
const (
	maxSlots   = 1 << 12
	maxCounted = math.MaxUint16
)

func (s *slot) add(c Counter, n uint16) {
	s.counts[c&63] += n
	s.touched |= 1 << (c & 63)
}

// drain appends the counts and leaves s blank.
func (s *slot) drain(counts []Count) []Count {
	n, touched := len(counts), s.touched
	counts = slices.Grow(counts, len(s.counts))[:n+bits.OnesCount64(touched)]
	for i := range counts[n:] {
		c := bits.TrailingZeros64(touched) & 63
		counts[n+i], touched = Count(c<<countBits)|Count(s.counts[c]), touched&(touched-1)
	}
	counts = appendCount(appendCount(counts, Packets, uint64(s.packets)), Bytes, s.bytes)
	counts = appendCount(appendCount(counts, PayloadBytes, s.payload), OpeningBytes, s.opening)
	*s = slot{}
	return counts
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
	hosts, counts := slices.Grow(c.summary.Hosts, len(c.slots)), c.summary.Counts
	for i := range c.slots {
		s := &c.slots[i]
		hosts = hosts[:len(hosts)+1]
		h := &hosts[len(hosts)-1]
		h.Addr, h.Packets, h.Held = s.addr, s.packets, uint32(s.counts[Connections10])
		counts = s.drain(counts)
		h.End = uint32(len(counts))
	}
	c.summary.Hosts, c.summary.Counts, c.slots, c.counted = hosts, counts, c.slots[:0], 0
	c.byAddr.Clear()
}
