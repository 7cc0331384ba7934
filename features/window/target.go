package window

import (
	"net/netip"
	"slices"

	"weir/capture/packet"
	"weir/features/tag"
)

// A key names a target: an address, and how many of its 128 bits count.
type key struct {
	Addr packet.Addr
	Bits uint8
}

const hostBits = 128

func (k key) prefix() netip.Prefix {
	ip := k.Addr.IP()
	return netip.PrefixFrom(ip, ip.BitLen()-(hostBits-int(k.Bits)))
}

func keyOf(p netip.Prefix) key {
	return key{packet.AddrOf(p.Masked().Addr()), uint8(hostBits - (p.Addr().BitLen() - p.Bits()))}
}

// A target keeps its recent steps as sparse counts, and adds them up only for a
// row. Most targets never get one.
type target struct {
	Key      key
	Steps    []stepLog // oldest first
	Counts   []Count
	Tags     []stepTag // of the last second
	NextRow  int64     // the step from which a row is due; 0 if it never had one
	Baseline *Baseline // nil until its first steps have aged out

	Newest int64 // the step of its last log
	// Logged and Held are the Packets and Connections10 of all its logs. Most targets fall short of the floor by these alone.
	Logged, Held uint64

	ref   uint32
	visit uint32 // its place among the visits, if it has one
}

// A stepLog is one step's traffic, or after compact a second's. Its counts end at
// Counts[End], and start where those of the one before it end.
type stepLog struct {
	Step    int64
	Packets uint32
	End     uint32
}

type stepTag struct {
	Step int64
	tag.Count
}

func (t *target) start(i int) uint32 {
	if i == 0 {
		return 0
	}
	return t.Steps[i-1].End
}

// since returns the index of the first log at or after a step.
func (t *target) since(step int64) int {
	i := len(t.Steps)
	for i > 0 && t.Steps[i-1].Step >= step {
		i--
	}
	return i
}

// counts returns those of the logs from i up to j.
func (t *target) counts(i, j int) []Count { return t.Counts[t.start(i):t.start(j)] }

func (t *target) packetsSince(step int64) (packets uint64) {
	for i := len(t.Steps) - 1; i >= 0 && t.Steps[i].Step >= step; i-- {
		packets += uint64(t.Steps[i].Packets)
	}
	return packets
}

// longStart is the first step of the 10 s horizon: that of the whole second
// nine seconds before the current one.
func longStart(step int64) int64 { return step/second*second - (tenSeconds - second) }

// maxLogs is how many logs a target has before its old steps are merged.
const maxLogs = 48

// compact merges the steps of each second that lies before the last one.
func (t *target) compact(now int64, scratch *tally) {
	old, first := t.since((now-second+1)/second*second), 0
	for first+1 < old && t.Steps[first].Step/second != t.Steps[first+1].Step/second {
		first++
	}
	if first+1 >= old {
		return
	}
	from := t.start(first)
	steps, counts := t.Steps[:first], t.Counts[:from]
	var packets uint64
	for i := first; i < len(t.Steps); i++ {
		log := t.Steps[i]
		part := t.Counts[from:log.End]
		from, packets = log.End, packets+uint64(log.Packets)
		if i >= old {
			counts = append(counts, part...)
		} else if scratch.merge(part); i+1 == old || t.Steps[i+1].Step/second != log.Step/second {
			counts = scratch.drain(counts)
		} else {
			continue
		}
		steps, packets = append(steps, stepLog{log.Step, uint32(min(packets, 1<<32-1)), uint32(len(counts))}), 0
	}
	t.Steps, t.Counts = steps, counts
}

// drop removes the first n logs, which have these sums.
func (t *target) drop(n int, sums *Sums) {
	cut := t.start(n)
	t.Logged, t.Held = t.Logged-sums[Packets], t.Held-sums[Connections10]
	t.Steps, t.Counts = slices.Delete(t.Steps, 0, n), slices.Delete(t.Counts, 0, int(cut))
	for i := range t.Steps {
		t.Steps[i].End -= cut
	}
}

// log adds traffic to the open step.
func (t *target) log(step int64, packets, held uint32, counts []Count) {
	t.Counts, t.Logged, t.Held = append(t.Counts, counts...), t.Logged+uint64(packets), t.Held+uint64(held)
	if n := len(t.Steps); n > 0 && t.Newest == step {
		t.Steps[n-1].Packets, t.Steps[n-1].End = t.Steps[n-1].Packets+packets, uint32(len(t.Counts))
		return
	}
	t.Steps, t.Newest = append(t.Steps, stepLog{step, packets, uint32(len(t.Counts))}), step
}

// newest returns the counts of the last log.
func (t *target) newest() []Count { return t.counts(len(t.Steps)-1, len(t.Steps)) }
