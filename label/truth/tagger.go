package truth

import (
	"math"
	"sort"
	"time"

	"weir/capture/packet"
	"weir/features/tag"
	"weir/label/internal/class"
	"weir/label/internal/key"
)

// A table's flow tags name rows. They order them by kind and then by line, so
// that an attack wins where rows overlap. Its window tags name classes, so that
// a flood of one row a packet leaves a window with a single count.

// Row returns the class and the line, counted from 1 in its file, of a flow tag.
func (t *Table) Row(flow tag.Tag) (class, line int) {
	at := uint32(flow) % t.lines
	c := t.classOf[at]
	return int(c), int(at-t.Files[t.Classes[c].File].before) + 1
}

// Reply returns the window tag of an attack's replies. Lower ones are classes.
func (t *Table) Reply() tag.Tag { return tag.Tag(len(t.Classes)) }

const (
	millisecond = int64(time.Millisecond)
	// grace is how long after a row its conversation still counts in windows,
	// in milliseconds. Sources end a row before the last acknowledgements.
	grace = 2000
	// crowded is the number of rows from which a conversation's answer is cached.
	crowded = 8
)

var nothing = tag.Pair{Flow: tag.None, Window: tag.None}

// An answer holds from one millisecond until another.
type answer struct {
	key      key.Key
	from, to int64
	tags     tag.Pair
}

// A Tagger tags headers. One goroutine uses it at a time.
type Tagger struct {
	table      *Table
	base       tag.Tag
	candidates []candidate
	recent     [1024]answer
	sink       key.Key
}

type candidate struct{ at, from, to uint32 }

// Tagger returns a tagger that adds base to its tags. It is safe for concurrent use.
func (t *Table) Tagger(base tag.Tag) *Tagger { return &Tagger{table: t, base: base} }

// Tag fills in those of tags[i] that are tag.None, for headers[i] with keys[i].
func (g *Tagger) Tag(headers []packet.Header, keys []key.Key, tags []tag.Pair) {
	t := g.table
	if cap(g.candidates) < len(headers) {
		g.candidates = make([]candidate, len(headers))
	}
	candidates, n, filter := g.candidates[:len(headers)], 0, t.filter
	for i, k := range keys[:len(headers)] {
		if !ported(headers[i].Protocol) {
			g.portless(&headers[i], &tags[i])
			continue
		}
		candidates[n].at = uint32(i)
		if filter.Has(uint64(k)) {
			n++
		}
	}
	// Short loops of independent loads let the cache misses of a large table overlap.
	candidates = candidates[:n]
	for i := range candidates {
		c := &candidates[i]
		b := t.bucket(keys[c.at])
		c.from, c.to = t.buckets[b], t.buckets[b+1]
	}
	for _, c := range candidates {
		g.sink ^= t.rows[min(int(c.from), len(t.rows)-1)].key ^ t.rows[max(c.to, 1)-1].key
	}
	for _, c := range candidates {
		k := keys[c.at]
		g.apply(conversation(t.rows[c.from:c.to], k), k, headers[c.at].Time, &tags[c.at])
	}
}

func (g *Tagger) portless(h *packet.Header, tags *tag.Pair) {
	tuple := reduce(h.Tuple)
	for _, tuple.Protocol = range [2]uint8{tuple.Protocol, anyOther} {
		if k := key.Of(&tuple); g.table.filter.Has(uint64(k)) {
			g.apply(g.table.rowsOf(k), k, h.Time, tags)
		}
	}
}

func (g *Tagger) apply(rows []row, k key.Key, nanoseconds int64, tags *tag.Pair) {
	if len(rows) == 0 {
		return
	}
	var found tag.Pair
	if now := nanoseconds / millisecond; len(rows) < crowded {
		found = g.table.search(rows, k, now).tags
	} else {
		a := &g.recent[uint64(k)%uint64(len(g.recent))]
		if a.key != k || now < a.from || now >= a.to {
			*a = g.table.search(rows, k, now)
		}
		found = a.tags
	}
	if found.Flow != tag.None {
		tags.Flow = min(tags.Flow, g.base+found.Flow)
	}
	if found.Window != tag.None && tags.Window == tag.None {
		tags.Window = g.base + found.Window
	}
}

// search looks for a time among the rows of one conversation.
func (t *Table) search(rows []row, k key.Key, now int64) answer {
	a := answer{k, now, math.MaxInt64, nothing}
	begun := sort.Search(len(rows), func(i int) bool { return rows[i].start() > now })
	if begun < len(rows) {
		a.to = rows[begun].start()
	}
	window := uint64(math.MaxUint64)
	for i := begun - 1; i >= 0 && rows[i].start()+t.longest > now; i-- {
		r := &rows[i]
		if now < r.end() {
			t.matched.set(r.line)
			a.to = min(a.to, r.end())
			a.tags.Flow = min(a.tags.Flow, tag.Tag(uint32(t.kinds[r.class()])*t.lines+r.line))
			window = min(window, t.windowRank(r, k))
		}
		if r.packed&overlapped == 0 {
			break
		}
	}
	if a.tags.Flow == tag.None {
		if begun > 0 && now < rows[begun-1].end()+grace {
			a.to, window = min(a.to, rows[begun-1].end()+grace), t.windowRank(&rows[begun-1], k)
		} else if t.missed.set(rows[0].line) {
			t.remember(miss{k, now})
		}
	}
	a.tags.Window = tag.Tag(window)
	return a
}

// windowRank returns a row's window tag for a packet, below the kind that orders it.
func (t *Table) windowRank(r *row, k key.Key) uint64 {
	kind := t.kinds[r.class()]
	if r.key != k && (kind == class.Attack || kind == class.FlashCrowd) {
		return uint64(class.Benign)<<32 | uint64(t.Reply())
	}
	return uint64(kind)<<32 | uint64(r.class())
}
