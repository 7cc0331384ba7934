package index

import (
	"math/rand/v2"

	"weir/capture"
	"weir/capture/packet"
)

const (
	flowSlots   = 1 << 15
	recentSlots = 1 << 11
	// decodeBatch keeps the headers in the first-level cache.
	decodeBatch = 128
	// A block is crowded if more than this many, and than half, of its packets start a flow.
	crowd = 128
)

// A gatherer turns a block's packets into postings. Most packets cost one
// lookup, which finds that their flow is in the block already.
type gatherer struct {
	seeds   [3]uint64
	slots   [flowSlots]flowSlot
	recent  [recentSlots]uint64 // postings, so that few are made twice
	headers []packet.Header
	text    []byte

	serial           uint32 // of the open block
	flows            []flow
	packets, started int
	fragments        bool
}

// A flowSlot knows a flow by 64 bits of a hash with a random seed.
type flowSlot struct {
	hash   uint64
	serial uint32 // of the last block that it was in
	id     uint32 // its key in idTable plus one, or 0
}

type flow struct {
	packet.Tuple
	hash uint64
}

func newGatherer() *gatherer {
	return &gatherer{seeds: [3]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64() | 1}, serial: 1}
}

func (g *gatherer) add(records []capture.Record) {
	g.packets += len(records)
	var counts [packet.Skips]int64
	var traits packet.Traits
	for ; len(records) > 0; records = records[min(decodeBatch, len(records)):] {
		g.headers = packet.DecodeAll(g.headers[:0], records[:min(decodeBatch, len(records))], &counts)
		for i := range g.headers {
			h := &g.headers[i]
			traits |= h.Traits
			hash := g.hash(&h.Tuple)
			slot := &g.slots[hash%flowSlots]
			if slot.hash != hash {
				*slot = flowSlot{hash: hash}
				g.started++
			}
			if slot.serial != g.serial {
				slot.serial, g.flows = g.serial, append(g.flows, flow{h.Tuple, hash})
			}
		}
	}
	g.fragments = g.fragments || traits&(packet.FirstFragment|packet.LaterFragment) != 0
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

// finish adds the open block's postings to s, as its next block.
func (g *gatherer) finish(s *draft) {
	block := uint64(len(s.blocks))
	if block == 0 {
		for i := range g.recent {
			g.recent[i] = ^uint64(0)
		}
	}
	post := func(k key) {
		posting := uint64(k)<<blockBits | block
		if recent := &g.recent[uint64(k)*0x9e3779b97f4a7c15>>32%recentSlots]; *recent != posting {
			*recent, s.postings[k>>32] = posting, append(s.postings[k>>32], posting)
		}
	}
	crowded := g.started > max(crowd, g.packets/2)
	if crowded {
		post(crowdedMark)
	}
	if g.fragments {
		post(fragmentMark)
	}
	for i := range g.flows {
		f := &g.flows[i]
		post(addressKey(f.Src, crowded))
		post(addressKey(f.Dst, crowded))
		post(firstProtocol + key(f.Protocol))
		if f.HasPorts() {
			post(portKey(f.SrcPort))
			post(portKey(f.DstPort))
		}
		if !crowded {
			s.postings[idTable] = append(s.postings[idTable], uint64(g.id(f))<<blockBits|block)
		}
	}
	g.serial, g.flows, g.packets, g.started, g.fragments = g.serial+1, g.flows[:0], 0, 0, false
}

func (g *gatherer) id(f *flow) key {
	slot := &g.slots[f.hash%flowSlots]
	if slot.hash == f.hash && slot.id != 0 {
		return idTable<<32 | key(slot.id-1)
	}
	g.text = f.AppendCommunityID(g.text[:0])
	k := idKey(g.text)
	if slot.hash == f.hash {
		slot.id = uint32(k) + 1
	}
	return k
}
