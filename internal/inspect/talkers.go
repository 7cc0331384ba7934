package inspect

import (
	"math/rand/v2"
	"slices"

	"weir/capture/packet"
	"weir/features/index"
)

// maxEntries caps each of the two tables.
const maxEntries = 1 << 18

// A table counts two directions for each pair of addresses, or for each single one.
type table struct {
	seed    uint64
	byKey   index.Index
	entries []entry
}

type entry struct {
	a, b packet.Addr
	ways [2]count // from a, and to it
}

func (t *table) get(a, b packet.Addr) *entry {
	hash := uint32(b.Hash(a.Hash(t.seed)))
	for ref, at, ok := t.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = t.byKey.Find(hash, at+1) {
		if e := &t.entries[ref]; e.a == a && e.b == b {
			return e
		}
	}
	t.byKey.Insert(hash, uint32(len(t.entries)))
	t.entries = append(t.entries, entry{a: a, b: b})
	return &t.entries[len(t.entries)-1]
}

// shed removes the quietest entries, at least half of them, and passes them to gone.
func (t *table) shed(gone func(*entry)) {
	var sample []int64
	for i := 0; i < len(t.entries); i += 1 + len(t.entries)/256 {
		sample = append(sample, t.entries[i].packets())
	}
	slices.Sort(sample)
	old := t.entries
	t.entries = old[:0]
	t.byKey.Clear()
	for _, e := range old {
		if e.packets() > sample[len(sample)*3/4] {
			*t.get(e.a, e.b) = e
		} else {
			gone(&e)
		}
	}
}

func (e *entry) packets() int64 { return e.ways[0].packets + e.ways[1].packets }

// talkers counts by pair, which shows one-way traffic, and sums the pairs up by host.
type talkers struct {
	pairs, hosts table
	oneWay       int64
	approximate  bool
}

func newTalkers() talkers {
	return talkers{pairs: table{seed: rand.Uint64(), byKey: index.New()}, hosts: table{seed: rand.Uint64(), byKey: index.New()}}
}

func (t *talkers) add(src, dst packet.Addr, c count) {
	if len(t.pairs.entries) == maxEntries {
		t.approximate = true
		t.pairs.shed(t.settle)
	}
	way := 0
	if dst.Less(src) {
		src, dst, way = dst, src, 1
	}
	t.pairs.get(src, dst).ways[way].add(c)
}

func (t *talkers) settle(pair *entry) {
	if len(t.hosts.entries) >= maxEntries {
		t.approximate = true
		t.hosts.shed(func(*entry) {})
	}
	for i, addr := range [...]packet.Addr{pair.a, pair.b} {
		host := t.hosts.get(addr, packet.Addr{})
		host.ways[0].add(pair.ways[i])
		host.ways[1].add(pair.ways[1-i])
		if pair.ways[i].packets == 0 && pair.a != pair.b && answers(addr) {
			t.oneWay += pair.packets()
		}
	}
}

// answers reports whether an address is one that replies could come from.
func answers(a packet.Addr) bool {
	return !a.IP().IsMulticast() && (!a.Is4() || a.Lo&0xff != 0xff)
}

func (t *talkers) report(r *Report) {
	for i := range t.pairs.entries {
		t.settle(&t.pairs.entries[i])
	}
	r.OneWay, r.Approximate = t.oneWay, t.approximate
	for way, list := range [...]*[]Share{&r.Senders, &r.Receivers} {
		*list = []Share{}
		for i := range t.hosts.entries {
			e := &t.hosts.entries[i]
			if c := e.ways[way]; c.packets > 0 && (len(*list) < top || c.packets > (*list)[top-1].Packets) {
				*list = busiest(append(*list, Share{e.a.String(), c.packets, c.bytes}), top)
			}
		}
	}
}
