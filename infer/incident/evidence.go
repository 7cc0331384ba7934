package incident

import (
	"cmp"
	"slices"

	"weir/capture/packet"
	"weir/features/window"
)

// Evidence is a target's traffic in some steps: exact sums, and a sample.
type evidence struct {
	sums  window.Sums
	steps int64
	reservoir
}

// rates holds each counter's rate a second.
type rates [len(window.Sums{})]float32

func (e *evidence) add(sums *window.Sums) {
	for c, n := range sums {
		e.sums[c] += n
	}
}

func (e *evidence) subtract(sums *window.Sums) {
	for c, n := range sums {
		e.sums[c] -= min(e.sums[c], n)
	}
}

// merge takes in other steps of the same target, or the same steps of another.
func (e *evidence) merge(other *evidence, size int) {
	e.add(&other.sums)
	e.floor, e.samples = max(e.floor, other.floor), append(e.samples, other.samples...)
	e.trim(min(cmp.Or(other.size, size), size))
}

// A sample is a header that stands for so many packets.
type sample struct {
	packet.Header
	weight, priority float64
}

// A reservoir keeps the samples of the highest priority, which is weight over a
// fixed hash (priority sampling). What it keeps does not depend on their order.
type reservoir struct {
	samples []sample
	floor   float64 // the highest priority that it let go
	size    int     // never grows, or what is still to be trimmed would count, and that depends on order
}

func newSample(h *packet.Header, weight float64) sample {
	ports := uint64(h.SrcPort)<<48 | uint64(h.DstPort)<<32 | uint64(h.Length)<<8 | uint64(h.Flags)
	hash := packet.Mix(h.Src.Hash(uint64(h.Time))^ports, h.Dst.Hash(uint64(h.Seq)<<32|uint64(h.FragmentID))|1)
	s := sample{*h, weight, weight * (1 << 53) / float64(hash>>11+1)}
	if h.Traits&packet.LaterFragment != 0 {
		s.SrcPort, s.DstPort = 0, 0 // no filter sees the ports of its datagram
	}
	return s
}

func (r *reservoir) limit(size int) int {
	r.size = min(cmp.Or(r.size, size), size)
	return r.size
}

func (r *reservoir) offer(h *packet.Header, weight float64, size int) {
	size = r.limit(size)
	if s := newSample(h, weight); s.priority > r.floor {
		if r.samples = append(r.samples, s); len(r.samples) >= size+size/2 {
			r.trim(size)
		}
	}
}

// trim sorts the samples and keeps up to size. Each then stands for max(weight, floor) packets.
func (r *reservoir) trim(size int) {
	size = r.limit(size)
	slices.SortFunc(r.samples, func(a, b sample) int { return cmp.Compare(b.priority, a.priority) })
	if len(r.samples) > size {
		r.floor = max(r.floor, r.samples[size].priority)
	}
	for len(r.samples) > 0 && r.samples[len(r.samples)-1].priority <= r.floor {
		r.samples = r.samples[:len(r.samples)-1]
	}
	if cap(r.samples) > 3*size {
		r.samples = slices.Clone(r.samples)
	}
}
