package schedule

import (
	"slices"
	"time"

	"weir/capture/packet"
	"weir/features/tag"
	"weir/label/internal/key"
)

const (
	cacheBits = 13 // packets come in bursts, and a larger cache measured no faster
	maxCells  = 1 << 17
	minute    = int64(time.Minute)
)

// A Tagger tags headers, and keeps count for Index.Review.
//
// It searches the index once a conversation and caches the answer, a cell. A
// cell holds the tags until the next start or end of one of its rules, so that
// most packets cost a hash, two loads and a comparison of times.
type Tagger struct {
	index *Index
	cache [1 << cacheBits]cached
	// Cells come in twos, one for each direction. The first two meet no shape.
	cells   []cell
	hits    [][]hit           // of each two
	alone   []uint32          // the cell of each shape, when it is the only one met
	several map[uint64]uint32 // the cells of other sets of hits, by their hash
	found   []hit
	batch   []uint32 // each header's cell
	sink    uint64

	tallies  map[place]tally
	activity []activity // of each shape
}

type cached struct {
	conversation key.Key
	cell         uint32 // of way 0
}

type cell struct {
	from, to    int64 // the tags hold in between
	tags        tag.Pair
	first, last int64
	packets     uint64
}

// A place is a segment of a shape, with the rule that labelled packets there.
type place struct {
	shape, segment int
	winner         tag.Tag
}

// A tally counts packets that travel a rule's way, and replies.
type tally [2]uint64

// Tagger returns a new tagger. It is safe for concurrent use.
func (x *Index) Tagger() *Tagger {
	t := &Tagger{index: x, tallies: map[place]tally{}, activity: make([]activity, len(x.shapes))}
	t.reset()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.taggers = append(x.taggers, t)
	return t
}

// reset counts what the cells hold and forgets them.
func (t *Tagger) reset() {
	for n := range t.cells {
		t.flush(uint32(n))
	}
	clear(t.cache[:])
	t.cells, t.hits = make([]cell, 2), make([][]hit, 1)
	t.alone, t.several = make([]uint32, len(t.index.shapes)), map[uint64]uint32{}
}

// Tag sets tags[i] for each headers[i], whose key is keys[i].
func (t *Tagger) Tag(headers []packet.Header, keys []key.Key, tags []tag.Pair) {
	if len(t.cells) > maxCells {
		t.reset()
	}
	keys, tags = keys[:len(headers)], tags[:len(headers)]
	// Loading ahead, in loops without branches, lets the cache misses overlap.
	batch, sink := slices.Grow(t.batch[:0], len(keys))[:len(keys)], uint64(0)
	for _, k := range keys {
		sink += uint64(t.cache[k>>(64-cacheBits)].cell)
	}
	for i, k := range keys {
		entry := &t.cache[k>>(64-cacheBits)]
		if entry.conversation != k.Conversation() {
			*entry = cached{k.Conversation(), t.cellOf(&headers[i].Tuple) ^ k.Way()}
		}
		batch[i] = entry.cell ^ k.Way()
	}
	for _, n := range batch {
		sink += t.cells[n].packets
	}
	t.batch, t.sink = batch, sink
	for i, n := range batch {
		c, now := &t.cells[n], headers[i].Time
		if now < c.from || now >= c.to {
			t.refresh(n, now)
		}
		c.last = now
		c.packets++
		tags[i] = c.tags
	}
}

func (t *Tagger) cellOf(tuple *packet.Tuple) uint32 {
	t.found = t.index.find(t.found[:0], tuple)
	switch len(t.found) {
	case 0:
		return 0
	case 1:
		h := t.found[0]
		if t.alone[h/2] == 0 {
			t.alone[h/2] = t.newCells([]hit{h &^ 1})
		}
		return t.alone[h/2] + uint32(h%2)
	}
	slices.Sort(t.found)
	t.found = slices.Compact(t.found)
	var hash uint64
	for _, h := range t.found {
		hash = key.Hash(packet.Addr{Hi: hash, Lo: uint64(h)}, 0)
	}
	n, ok := t.several[hash]
	if !ok {
		n = t.newCells(slices.Clone(t.found))
		t.several[hash] = n
	}
	return n
}

func (t *Tagger) newCells(hits []hit) uint32 {
	t.cells, t.hits = append(t.cells, cell{}, cell{}), append(t.hits, hits)
	return uint32(len(t.cells) - 2)
}

// refresh moves a cell to a time. It holds for a minute at most, so that
// activity knows when its packets came.
func (t *Tagger) refresh(n uint32, now int64) {
	t.flush(n)
	c := cell{from: now - now%minute, tags: tag.Pair{Flow: tag.None, Window: tag.None}, first: now}
	c.to = c.from + minute
	for _, h := range t.hits[n/2] {
		s := &t.index.shapes[h/2]
		i := s.segment(now)
		c.from, c.to = max(c.from, s.cuts[i]), min(c.to, s.cuts[i+1])
		c.tags.Flow = min(c.tags.Flow, s.first[i])
		if uint32(h%2) == n%2 {
			c.tags.Window = min(c.tags.Window, s.first[i])
		}
	}
	t.cells[n] = c
}

func (t *Tagger) flush(n uint32) {
	c, x, hits := &t.cells[n], t.index, t.hits[n/2]
	for i, h := range hits {
		if c.packets == 0 || i > 0 && hits[i-1]/2 == h/2 {
			continue
		}
		number, way := int(h/2), (uint32(h)^n)%2
		if i+1 < len(hits) && hits[i+1]/2 == h/2 {
			way = 0 // the shape is met both ways
		}
		winner, s := c.tags.Flow, &x.shapes[number]
		if at := (place{number, s.segment(c.first), winner}); s.first[at.segment] != tag.None {
			sum := t.tallies[at]
			sum[way] += c.packets
			t.tallies[at] = sum
		}
		// What another kind of rule has claimed is no sign of a wrong clock.
		if winner == tag.None || !x.claims[winner] || x.shapeOf[winner] == number {
			t.activity[number].add(burst{min(c.first, c.last), max(c.first, c.last), c.packets}, max(minBursts, maxBursts/len(x.shapes)))
		}
	}
	c.packets = 0
}
