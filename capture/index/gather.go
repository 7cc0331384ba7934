package index

import (
	"math/rand/v2"
	"slices"

	"weir/capture"
	"weir/capture/packet"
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
	seen    [1 << 12]uint64 // hashes plus the serial number of their block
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
	const most = 2 // flows in a packet
	n, times := len(flows), b.period
	room := slices.Grow(flows, most*len(records))[:n+most*len(records)]
	// Whether a flow is new cannot be predicted, so each is stored, and then kept without a branch.
	for i := range records {
		rec := &records[i]
		if times.join(period{rec.Time, rec.Time}); room[n].Plain(rec) {
			n += g.fresh(&room[n])
			continue
		}
		g.headers, _ = packet.Decode(g.headers[:0], rec)
		for j := range g.headers {
			room[n].Tuple = g.headers[j].Tuple
			n += g.fresh(&room[n])
			b.fragments = b.fragments || g.headers[j].Traits&(packet.FirstFragment|packet.LaterFragment) != 0
		}
	}
	b.period, b.packets, b.flows = times, b.packets+len(records), b.flows+n-len(flows)
	return room[:n]
}

// fresh fills in a flow's hash, and returns 0 if it is known to be in the block, and else 1.
func (g *gatherer) fresh(f *flow) (n int) {
	f.hash = g.hash(&f.Tuple)
	seen := &g.seen[f.hash%uint64(len(g.seen))]
	if *seen != f.hash+g.serial {
		n = 1
	}
	*seen = f.hash + g.serial
	return n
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
