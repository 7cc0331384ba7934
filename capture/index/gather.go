package index

import (
	"math/rand/v2"
	"slices"

	"weir/capture"
	"weir/capture/packet"
)

const (
	flowSlots = 1 << 14
	// decodeBatch keeps the headers in the first-level cache.
	decodeBatch = 64
)

// A flow is known by 64 bits of a hash with a random seed.
type flow struct {
	packet.Tuple
	hash uint64
}

// A haul is what was gathered from some blocks.
type haul struct {
	blocks []gathered
	flows  []flow // of one block after the other
}

type gathered struct {
	block
	packets, flows int
	fragments      bool
}

// A gatherer lists the flows in a block, each about once.
type gatherer struct {
	seeds   [3]uint64
	seen    [flowSlots / 4]uint64 // hashes plus the serial number of their block
	serial  uint64
	headers []packet.Header
}

func newGatherer() *gatherer {
	return &gatherer{seeds: [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}}
}

// add adds records to a block, and their flows to a list.
func (g *gatherer) add(b *gathered, flows []flow, records []capture.Record) []flow {
	if b.packets == 0 {
		g.serial++
	}
	var counts [packet.Skips]int64
	var traits packet.Traits
	n, times := len(flows), b.period
	for batch := range slices.Chunk(records, decodeBatch) {
		for i := range batch {
			times.join(period{batch[i].Time, batch[i].Time})
		}
		g.headers = packet.DecodeAll(g.headers[:0], batch, &counts)
		room := slices.Grow(flows[:n], len(g.headers))[:n+len(g.headers)]
		// Whether a flow is new cannot be predicted, so each is stored, and kept without a branch.
		for i := range g.headers {
			h := &g.headers[i]
			hash := g.hash(&h.Tuple)
			seen, fresh := &g.seen[hash%uint64(len(g.seen))], 0
			if *seen != hash+g.serial {
				fresh = 1
			}
			room[n].Tuple, room[n].hash = h.Tuple, hash
			*seen, n, traits = hash+g.serial, n+fresh, traits|h.Traits
		}
		b.flows += n - len(flows)
		flows = room[:n]
	}
	b.period, b.packets = times, b.packets+len(records)
	b.fragments = b.fragments || traits&(packet.FirstFragment|packet.LaterFragment) != 0
	return flows
}

// hash is the same for both directions, but for ICMP, whose Community IDs may differ.
func (g *gatherer) hash(t *packet.Tuple) uint64 {
	src, dst := uint64(t.SrcPort)<<8|uint64(t.Protocol), uint64(t.DstPort)<<8|uint64(t.Protocol)
	if t.IsICMP() {
		src |= 1 << 24
	}
	s := &g.seeds
	return packet.Mix(packet.Mix(t.Src.Hi^s[0]^src*s[2], t.Src.Lo^s[1]), packet.Mix(t.Dst.Hi^s[0]^dst*s[2], t.Dst.Lo^s[1]))
}
