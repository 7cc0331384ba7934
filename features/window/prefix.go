package window

import "weir/features/index"

// prefixBits are the lengths of the prefixes that are targets, within 128 bits:
// /24 and /16 in IPv4, /64 and /48 in IPv6.
var prefixBits = [...]struct{ v4, v6 uint8 }{{96 + 24, 64}, {96 + 16, 48}}

// A prefix counts the steps in which at least SpreadHosts of its hosts get
// packets, and every step for a while after it has had a row. With fewer, it
// would only repeat what its hosts say, at as much cost again.
const (
	SpreadHosts  = 4
	spreadLinger = 60 * second
)

// groups are the prefixes of the open step's hosts, at one length.
type groups struct {
	byKey index.Index
	list  []group
	next  []int32 // for each host, the one before it in its group, or -1
}

type group struct {
	key   key
	hosts uint32 // that got packets
	last  int32
}

func (g *groups) get(k key, hash uint32) *group {
	for ref, at, ok := g.byKey.Find(hash, index.Slot(hash)); ok; ref, at, ok = g.byKey.Find(hash, at+1) {
		if g.list[ref].key == k {
			return &g.list[ref]
		}
	}
	g.byKey.Insert(hash, uint32(len(g.list)))
	g.list = append(g.list, group{key: k, last: -1})
	return &g.list[len(g.list)-1]
}

func (j *Judge) closePrefixes(level int, last bool) {
	g := &j.groups
	for i := range j.visits {
		v, bits := &j.visits[i], prefixBits[level].v6
		if v.addr.Is4() {
			bits = prefixBits[level].v4
		}
		k := key{v.addr.Mask(int(bits)), bits}
		group := g.get(k, j.prefixes.hash(k))
		g.next, group.last = append(g.next, group.last), int32(i)
		group.hosts += min(v.packets, 1)
	}
	for _, group := range g.list {
		if group.hosts < SpreadHosts {
			if p := j.prefixes.find(group.key); p == nil || p.NextRow == 0 || j.step > p.NextRow+spreadLinger {
				continue
			}
		}
		p, fresh := j.prefixes.get(group.key)
		if packets := j.sumHosts(p, group); fresh && !j.admits(packets) {
			j.prefixes.remove(p)
		} else {
			j.closeTarget(p, last)
		}
	}
	g.byKey.Clear()
	g.list, g.next = g.list[:0], g.next[:0]
}

// sumHosts adds the open step to a prefix's log.
func (j *Judge) sumHosts(p *target, group group) (packets uint32) {
	var top uint32
	for i := group.last; i >= 0; i = j.groups.next[i] {
		v := &j.visits[i]
		j.scratch.merge(v.counts)
		top, packets = max(top, v.packets), packets+v.packets
		if j.options.Tagged {
			tags := v.host.Tags
			for i := len(tags) - 1; i >= 0 && tags[i].Step == j.step; i-- {
				p.Tags = append(p.Tags, tags[i])
			}
		}
	}
	j.scratch.add(Hosts, uint64(group.hosts))
	j.scratch.add(TopHost, uint64(top))
	held := uint32(j.scratch.sums[Connections10])
	j.counts = j.scratch.drain(j.counts[:0])
	p.log(j.step, packets, held, j.counts)
	return packets
}
