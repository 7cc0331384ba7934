// Package window makes the windows view: rows that describe the traffic to a
// target, host or prefix, over the last step, second and ten seconds.
//
// A Counting turns the packets of some lanes into a Summary a step. A Judge
// merges the summaries of all lanes, keeps each target's history and baseline,
// and writes the rows. However the lanes are grouped, the rows are the same.
package window

import (
	"math/bits"
	"slices"

	"weir/capture/packet"
	"weir/features/tag"
)

// Horizons, in steps.
const (
	second     = 10
	tenSeconds = 10 * second
)

// A Summary is the traffic of some lanes in one step.
type Summary struct {
	Step    int64
	Last    bool // the stream ends or restarts after it
	Hosts   []Host
	Counts  []Count
	Tags    []HostTag
	Samples []Sample
}

// A Host is one address's part of a summary. Its counts end at Counts[End], and
// start where those of the host before it end.
type Host struct {
	Addr    packet.Addr
	Packets uint32
	Held    uint32 // its Connections10
	End     uint32
}

// A Count is a counter's number, over its value. A value above maxCount takes several.
type Count uint32

const countBits, maxCount = 26, 1<<26 - 1

func (c Count) counter() Counter { return Counter(c >> countBits) }
func (c Count) value() uint64    { return uint64(c & maxCount) }

func appendCount(counts []Count, c Counter, value uint64) []Count {
	for value > 0 {
		part := min(value, maxCount)
		counts, value = append(counts, Count(c)<<countBits|Count(part)), value-part
	}
	return counts
}

// A HostTag counts tagged packets to Hosts[Host]. A tag may have several.
type HostTag struct {
	Host uint32
	tag.Count
}

// A Sample is a header that may be among its target's samples.
type Sample struct {
	Hash   uint32
	Header packet.Header
}

// A packet is sampled if its fixed hash is low enough that about sampleSize of
// a target's packets in the step are, but no more than one in four.
const (
	sampleSize  = 128
	sampleShare = 4
)

// sampled only gets stricter as packets grows, so a lane that knows just its own
// packets keeps all that the judge will want.
func sampled(hash uint32, packets uint64) bool { return sampleBit(hash, packets) != 0 }

func sampleBit(hash uint32, packets uint64) uint32 {
	_, below := bits.Sub64(uint64(hash)*max(packets, sampleSize*sampleShare), sampleSize<<32, 0)
	return uint32(below)
}

// sample keeps those of some counted headers that are sampled.
func (s *Summary) sample(headers []packet.Header, lookups []lookup) {
	var hashes [run]uint32
	var chosen [run]uint8
	n := uint32(0)
	for i := range lookups[:len(headers)] {
		h, k := &headers[i], &lookups[i]
		hash := uint32(packet.Mix(k.src^uint64(h.Time), (k.dst+uint64(h.Seq)<<32+uint64(h.Length))|1))
		hashes[n%run], chosen[n%run] = hash, uint8(i)
		n += sampleBit(hash, uint64(k.packets)) & nonzero(k.packets)
	}
	s.Samples = slices.Grow(s.Samples, int(n))[:len(s.Samples)+int(n)]
	for i, added := 0, s.Samples[len(s.Samples)-int(n):]; i < len(added); i++ {
		added[i].Hash = hashes[i%run]
		added[i].Header = headers[chosen[i%run]]
	}
}

// reset empties s. It gives up memory that a step like the last would not need,
// or each burst would leave its own in one more of the summaries that are under way.
func (s *Summary) reset(last *Summary) {
	*s = Summary{
		Hosts: reuse(s.Hosts, len(last.Hosts)), Counts: reuse(s.Counts, len(last.Counts)+16),
		Tags: reuse(s.Tags, len(last.Tags)), Samples: reuse(s.Samples, len(last.Samples)),
	}
}

func reuse[T any](spent []T, needed int) []T {
	if cap(spent) > 8*(needed+4) {
		return nil
	}
	return spent[:0]
}

// A tally is Sums that knows which counters it has touched.
type tally struct {
	touched uint64
	sums    Sums
}

func (t *tally) add(c Counter, n uint64) {
	t.sums[c&63] += n
	t.touched |= 1 << (c & 63)
}

func (t *tally) merge(counts []Count) {
	touched := t.touched
	for _, c := range counts {
		t.sums[c.counter()] += c.value()
		touched |= 1 << c.counter()
	}
	t.touched = touched
}

// drain appends the counts and leaves t empty.
func (t *tally) drain(counts []Count) []Count {
	for m := t.touched; m != 0; m &= m - 1 {
		c := bits.TrailingZeros64(m) & 63
		counts, t.sums[c] = appendCount(counts, Counter(c), t.sums[c]), 0
	}
	t.touched = 0
	return counts
}

func (s *Sums) merge(counts []Count) {
	for _, c := range counts {
		s[c.counter()] += c.value()
	}
}
