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
// row. Most targets never get one. Its fields are exported to be saved.
type target struct {
	Key      key
	Steps    []stepLog // oldest first
	Counts   []Count
	Tags     []stepTag // of the last second
	NextRow  int64     // the step from which a row is due; 0 if it never had one
	Baseline *Baseline // nil until its first steps have aged out

	ref   uint32
	parts uint16 // summaries' entries that added to it in the open step, up to 2
	fresh bool   // it is new in the open step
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
	old := t.since((now - second + 1) / second * second)
	steps, counts, from := t.Steps[:0], t.Counts[:0], uint32(0)
	var packets uint64
	for i, log := range t.Steps {
		scratch.merge(t.Counts[from:log.End])
		from, packets = log.End, packets+uint64(log.Packets)
		if i+1 >= old || t.Steps[i+1].Step/second != log.Step/second {
			counts = scratch.drain(counts)
			steps, packets = append(steps, stepLog{log.Step, uint32(min(packets, 1<<32-1)), uint32(len(counts))}), 0
		}
	}
	t.Steps, t.Counts = steps, counts
}

// drop removes the first n logs.
func (t *target) drop(n int) {
	cut := t.start(n)
	t.Steps, t.Counts = slices.Delete(t.Steps, 0, n), slices.Delete(t.Counts, 0, int(cut))
	for i := range t.Steps {
		t.Steps[i].End -= cut
	}
}

// newTarget allocates a target together with room for a short life.
func newTarget(ref uint32) *target {
	block := &struct {
		target
		steps  [4]stepLog
		counts [72]Count
	}{}
	block.ref, block.Steps, block.Counts = ref, block.steps[:0], block.counts[:0]
	return &block.target
}

// newest returns the counts of the last log.
func (t *target) newest() []Count { return t.counts(len(t.Steps)-1, len(t.Steps)) }
