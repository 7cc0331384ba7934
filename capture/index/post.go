package index

// A block is crowded if more than this many, and than half, of its packets start a flow.
const crowd = 128

const flowSlots = 1 << 14

// A poster turns blocks' flows into postings.
type poster struct {
	known  [flowSlots]knownFlow
	recent [1 << 11]uint64 // postings plus one, so that few are made twice
	text   []byte
}

type knownFlow struct {
	hash uint64
	id   key // 0 until it is needed
}

// post adds a block to a section.
func (p *poster) post(s *draft, b *gathered, flows []flow) {
	number := uint64(len(s.blocks))
	if s.blocks = append(s.blocks, b.block); number == 0 {
		clear(p.recent[:])
	}
	s.reserve(len(flows))
	post := func(k key) {
		posting := uint64(k)<<blockBits | number
		if recent := &p.recent[uint64(k)*odd>>32%uint64(len(p.recent))]; *recent != posting+1 {
			*recent, s.postings[k>>32] = posting+1, append(s.postings[k>>32], posting)
		}
	}
	started := 0
	for i := range flows {
		if known := &p.known[flows[i].hash%flowSlots]; known.hash != flows[i].hash {
			*known, started = knownFlow{hash: flows[i].hash}, started+1
		}
	}
	crowded := started > max(crowd, b.packets/2)
	if crowded {
		post(crowdedMark)
	}
	if b.fragments {
		post(fragmentMark)
	}
	for i := range flows {
		f := &flows[i]
		post(addressKey(f.Src, crowded))
		post(addressKey(f.Dst, crowded))
		post(firstProtocol + key(f.Protocol))
		if f.HasPorts() {
			post(portKey(f.SrcPort))
			post(portKey(f.DstPort))
		}
		if !crowded {
			s.postings[idTable] = append(s.postings[idTable], uint64(p.id(f))<<blockBits|number)
		}
	}
}

func (p *poster) id(f *flow) key {
	known := &p.known[f.hash%flowSlots]
	if known.hash != f.hash || known.id == 0 {
		p.text = f.AppendCommunityID(p.text[:0])
		*known = knownFlow{f.hash, idKey(p.text)}
	}
	return known.id
}
