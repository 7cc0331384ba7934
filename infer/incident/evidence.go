package incident

import (
	"cmp"
	"slices"

	"weir/capture/packet"
	"weir/features/window"
)

// Evidence is a target's traffic in some steps: exact sums, and a sample.
type evidence struct {
	Sums      window.Sums
	Steps     int64
	Reservoir reservoir
}

// rates holds each counter's rate a second.
type rates [len(window.Sums{})]float32

func (e *evidence) add(sums *window.Sums) {
	for c, n := range sums {
		e.Sums[c] += n
	}
}

func (e *evidence) subtract(sums *window.Sums) {
	for c, n := range sums {
		e.Sums[c] -= min(e.Sums[c], n)
	}
}

// merge takes in other steps of the same target, or the same steps of another.
func (e *evidence) merge(other *evidence, size int) {
	e.add(&other.Sums)
	e.Reservoir.Floor, e.Reservoir.Samples = max(e.Reservoir.Floor, other.Reservoir.Floor), append(e.Reservoir.Samples, other.Reservoir.Samples...)
	e.Reservoir.trim(min(cmp.Or(other.Reservoir.Size, size), size))
}

// A sample is a header that stands for so many packets.
type sample struct {
	packet.Header
	Weight, Priority float64
}

// A reservoir keeps the samples of the highest priority, which is weight over a
// fixed hash (priority sampling). What it keeps does not depend on their order.
type reservoir struct {
	Samples []sample
	Floor   float64 // the highest priority that it let go
	Size    int     // never grows, or what is still to be trimmed would count, and that depends on order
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
	r.Size = min(cmp.Or(r.Size, size), size)
	return r.Size
}

func (r *reservoir) offer(h *packet.Header, weight float64, size int) {
	size = r.limit(size)
	if s := newSample(h, weight); s.Priority > r.Floor {
		if r.Samples = append(r.Samples, s); len(r.Samples) >= size+size/2 {
			r.trim(size)
		}
	}
}

// trim sorts the samples and keeps up to size. Each then stands for max(weight, floor) packets.
func (r *reservoir) trim(size int) {
	size = r.limit(size)
	slices.SortFunc(r.Samples, func(a, b sample) int { return cmp.Compare(b.Priority, a.Priority) })
	if len(r.Samples) > size {
		r.Floor = max(r.Floor, r.Samples[size].Priority)
	}
	for len(r.Samples) > 0 && r.Samples[len(r.Samples)-1].Priority <= r.Floor {
		r.Samples = r.Samples[:len(r.Samples)-1]
	}
	if cap(r.Samples) > 3*size {
		r.Samples = slices.Clone(r.Samples)
	}
}
