package schedule

import (
	"cmp"
	"math/bits"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"go4.org/netipx"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/label/internal/class"
	"weir/label/internal/key"
)

// An Index finds the rules that a packet meets. A rule's tag is its position.
//
// Each shape is filed under the hashes of one of its conditions, its anchors:
// the condition that it shares with the fewest others. A packet is then tested
// only against the shapes filed under its own addresses and ports.
type Index struct {
	rules   []Rule
	shapeOf []int
	claims  []bool // the rule accounts for its traffic, and is no mere fallback
	shapes  []shape
	loose   []entry  // the shapes without an anchor
	filed   []entry  // by anchor
	buckets []uint32 // where the entries with each value of an anchor's top bits begin
	shift   uint
	filter  key.Filter
	lengths [2][]int // of the IPv6 and the IPv4 anchors, in bits of a packet.Addr
	ports   bool     // whether any anchor is a port

	mu      sync.Mutex
	taggers []*Tagger
}

// A hit is a shape's number, doubled, plus 1 if it is met in reverse.
type hit uint32

// An entry is a filed shape. It settles most packets without a look at the shape,
// which would be a cache miss.
type entry struct {
	anchor uint64
	hit    hit          // for a packet whose source has the anchor
	sure   bool         // the anchor is the only condition
	peer   addressRange // holds every address that the other end may have
}

type anchor struct {
	hash   uint64
	length int // of a prefix, or 0 for a port
	family int
}

// NewIndex indexes rules that have passed Check.
func NewIndex(rules []Rule) *Index {
	x := &Index{rules: rules, shapes: make([]shape, 0, len(rules))}
	known := make(map[string]int, len(rules))
	choices := make([][4][]anchor, 0, len(rules)) // by source, destination, source port and destination port
	load := make(map[uint64]int, 2*len(rules))
	for n := range rules {
		m := rules[n].Match
		m.Src, m.Dst = normal(m.Src), normal(m.Dst)
		name := strings.Join([]string{
			match.FormatPrefixes(m.Src), match.FormatPrefixes(m.Dst), string(m.Protocols), match.FormatRanges(m.SrcPorts), match.FormatRanges(m.DstPorts),
		}, ",")
		s, ok := known[name]
		if !ok {
			s, known[name] = len(x.shapes), len(x.shapes)
			choice := [4][]anchor{prefixAnchors(m.Src), prefixAnchors(m.Dst), portAnchors(m.SrcPorts), portAnchors(m.DstPorts)}
			for _, a := range slices.Concat(choice[:]...) {
				load[a.hash]++
			}
			choices = append(choices, choice)
			x.shapes = append(x.shapes, shape{
				src: newAddresses(m.Src), dst: newAddresses(m.Dst),
				rest: match.Match{Protocols: m.Protocols, SrcPorts: m.SrcPorts, DstPorts: m.DstPorts},
			})
		}
		x.shapes[s].rules = append(x.shapes[s].rules, n)
		kind := class.Of(rules[n].Label)
		x.shapeOf, x.claims = append(x.shapeOf, s), append(x.claims, kind == class.Attack || kind != class.Benign && rules[n].Timed())
	}
	for s := range x.shapes {
		x.shapes[s].cut(rules)
		x.file(hit(2*s), choices[s], load)
	}
	slices.SortFunc(x.filed, func(a, b entry) int { return cmp.Compare(a.anchor, b.anchor) })
	width := bits.Len(uint(len(x.filed)) | 1)
	x.filter, x.shift, x.buckets = key.NewFilter(len(x.filed)), uint(64-width), make([]uint32, 1<<width+1)
	for _, e := range x.filed {
		x.filter.Add(e.anchor)
		x.buckets[e.anchor>>x.shift+1]++
	}
	for i := range 1 << width {
		x.buckets[i+1] += x.buckets[i]
	}
	return x
}

func (x *Index) file(h hit, choices [4][]anchor, load map[uint64]int) {
	best, least := -1, 0
	for side, anchors := range choices {
		cost := 0
		for _, a := range anchors {
			cost = max(cost, load[a.hash]<<8-a.length) // on a tie, the longer prefix
		}
		if cost > 0 && (best < 0 || cost < least) {
			best, least = side, cost
		}
	}
	if best < 0 {
		x.loose = append(x.loose, entry{0, h, false, everywhere}, entry{0, h + 1, false, everywhere})
		return
	}
	s := &x.shapes[h/2]
	peers := [2]addresses{s.dst, s.src}[best%2]
	e := entry{0, h + hit(best%2), best < 2 && len(peers) == 0 && s.rest.All(), everywhere}
	if len(peers) > 0 {
		e.peer = addressRange{peers[0].low, peers[len(peers)-1].high}
	}
	for _, a := range choices[best] {
		e.anchor = a.hash
		x.filed = append(x.filed, e)
		if best >= 2 {
			x.ports = true
		} else if !slices.Contains(x.lengths[a.family], a.length) {
			x.lengths[a.family] = append(x.lengths[a.family], a.length)
		}
	}
}

func family(a packet.Addr) int {
	if a.Is4() {
		return 1
	}
	return 0
}

// Anchors of different families and lengths, and ports, get different seeds.
func prefixHash(a packet.Addr, length, family int) uint64 {
	return key.Hash(a.Mask(length), uint64(length<<1|family))
}

func portHash(port uint16) uint64 { return key.Hash(packet.Addr{Lo: uint64(port)}, 1<<9) }

// prefixAnchors cuts prefixes into those of the next length that is a multiple
// of 4, since every length in use costs each address one look-up.
func prefixAnchors(prefixes []netip.Prefix) (anchors []anchor) {
	for _, p := range prefixes {
		size := (p.Bits() + 3) &^ 3
		length := size + 128 - p.Addr().BitLen()
		for a := p.Masked().Addr(); p.Contains(a); a = netipx.PrefixLastIP(netip.PrefixFrom(a, size)).Next() {
			addr := packet.AddrOf(a)
			f := family(addr)
			anchors = append(anchors, anchor{prefixHash(addr, length, f), length, f})
		}
	}
	return anchors
}

func portAnchors(ranges []match.Range) (anchors []anchor) {
	const most = 64
	for _, r := range ranges {
		if len(anchors)+int(r.High-r.Low) >= most {
			return nil
		}
		for port := int(r.Low); port <= int(r.High); port++ {
			anchors = append(anchors, anchor{hash: portHash(uint16(port))})
		}
	}
	return anchors
}

// find appends the shapes that t meets in either direction.
func (x *Index) find(hits []hit, t *packet.Tuple) []hit {
	hits = x.try(hits, x.loose, 0, t, 0)
	for way := range hit(2) {
		addr, port := t.Src, t.SrcPort
		if way == 1 {
			addr, port = t.Dst, t.DstPort
		}
		f := family(addr)
		for _, length := range x.lengths[f] {
			if hash := prefixHash(addr, length, f); x.filter.Has(hash) {
				hits = x.try(hits, x.bucket(hash), hash, t, way)
			}
		}
		if hash := portHash(port); x.ports && x.filter.Has(hash) {
			hits = x.try(hits, x.bucket(hash), hash, t, way)
		}
	}
	return hits
}

func (x *Index) bucket(anchor uint64) []entry {
	return x.filed[x.buckets[anchor>>x.shift]:x.buckets[anchor>>x.shift+1]]
}

// try appends the hits among the entries of an anchor, which t's source has, or
// its destination if way is 1.
func (x *Index) try(hits []hit, entries []entry, anchor uint64, t *packet.Tuple, way hit) []hit {
	peer := t.Dst
	if way == 1 {
		peer = t.Src
	}
	for i := range entries {
		e := &entries[i]
		if h := e.hit ^ way; e.anchor == anchor && (e.sure || e.peer.has(peer) && x.shapes[h/2].matches(t, h%2 == 1)) {
			hits = append(hits, h)
		}
	}
	return hits
}
