package train

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"weir/features/column"
	"weir/models"
	"weir/train/corpus"
)

const (
	// A slot is as long as a window looks back, so rows whose slots are not
	// neighbours share no packet.
	slotLength = int64(10 * time.Second / time.Microsecond)
	pauseSlots = 4              // an attack that pauses for longer is a new episode
	buckets    = 1024           // that conversations are hashed into, to bound memory
	anywhere   = math.MaxUint64 // the region of rows that are not placed by target
)

// A place is a stretch of one stream of related rows: a network's windows, a
// network's attack flows, or some pairs of hosts' other flows.
type place struct {
	stream uint64
	slot   int64
}

// A cell is the rows of one class at one place. It is held out whole or not at all.
type cell struct {
	place
	region uint64 // the /16 that the stream is in, or is
	class  int
	rows   int
	use    use
}

type use uint8

const (
	fitted use = iota
	held
	between // borders on the other side, and serves neither
)

// A grid sorts rows into cells.
type grid struct {
	cells []cell
	index map[cell]int32
	rows  uint64

	target          []byte // the last one, and its hashes
	network, region uint64
}

// locate returns a row's cell.
func (g *grid) locate(c *corpus.Corpus, set int, row *corpus.Row) int32 {
	at, region := place{slot: row.Time / slotLength}, uint64(anywhere)
	switch {
	case row.Target == nil:
		const run = 32 // all that hints at related rows is that they are neighbours
		at = place{stream: g.rows / run % buckets}
	case c.View == column.Flows && !models.IsAttack(c.Classes[row.Class]):
		const coarse = 6 // a cell for each pair and slot would be one a row
		at = place{(xxhash.Sum64(row.Source) + xxhash.Sum64(row.Target)) % buckets, at.slot / coarse}
	default:
		if !bytes.Equal(row.Target, g.target) {
			g.target = append(g.target[:0], row.Target...)
			g.network, g.region = locality(row.Target)
		}
		at.stream, region = g.network, g.region+uint64(set)*buckets
	}
	at.stream += uint64(set) * buckets
	g.rows++
	key := cell{place: at, region: region, class: row.Class}
	id, ok := g.index[key]
	if !ok {
		id, g.cells = int32(len(g.cells)), append(g.cells, key)
		g.index[key] = id
	}
	return id
}

// locality hashes a target's network, a /24 or /48, and its /16. A prefix's rows
// count the same packets as its hosts' rows, so they belong together.
func locality(target []byte) (network, region uint64) {
	text, bits, _ := bytes.Cut(target, []byte("/"))
	addr, err := netip.ParseAddr(string(text))
	switch {
	case err != nil:
		return xxhash.Sum64(text), 0
	case !addr.Is4():
		return xxhash.Sum64(addr.AsSlice()[:6]), 0
	}
	if region = xxhash.Sum64(addr.AsSlice()[:2]); string(bits) == "16" {
		return region, region
	}
	return xxhash.Sum64(addr.AsSlice()[:3]), region
}

// An episode is cells of one class and stream, in order of time.
type episode []*cell

func (e episode) rows() (n int) {
	for _, c := range e {
		n += c.rows
	}
	return n
}

// holdOut marks about the given share of each class's rows as held. It returns
// the attack classes that had to be split by time.
func (g *grid) holdOut(classes []string, share float64, seed uint64) (byTime []string) {
	var cells, wide []*cell
	for i := range g.cells {
		if c := &g.cells[i]; c.stream == c.region {
			wide = append(wide, c)
		} else if c.rows > 0 {
			cells = append(cells, c)
		}
	}
	slices.SortFunc(cells, func(a, b *cell) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.stream, b.stream), cmp.Compare(a.slot, b.slot))
	})
	episodes := make([][]episode, len(classes))
	for start, end := 0, 1; start < len(cells); end++ {
		a := cells[end-1]
		if end == len(cells) || cells[end].class != a.class || cells[end].stream != a.stream ||
			models.IsAttack(classes[a.class]) && cells[end].slot-a.slot > pauseSlots {
			episodes[a.class], start = append(episodes[a.class], cells[start:end]), end
		}
	}
	random := rand.New(rand.NewPCG(seed, 1))
	for class, list := range episodes {
		random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
		if attack := models.IsAttack(classes[class]); len(list) > 0 && hold(list, share, attack) && attack {
			byTime = append(byTime, classes[class])
		}
	}
	separate(cells, classes)
	// A /16's rows mix many networks', so they are fitted only while none is held.
	shared := map[place]bool{}
	for _, c := range cells {
		for slot := c.slot - 1; slot <= c.slot+1 && c.use == held; slot++ {
			shared[place{c.region, slot}] = true
		}
	}
	for _, c := range wide {
		if shared[c.place] {
			c.use = between
		}
	}
	return byTime
}

// hold picks whole episodes of one class where it can, and reports whether it
// split one by time.
func hold(list []episode, share float64, attack bool) (byTime bool) {
	mark := func(e episode) {
		for _, c := range e {
			c.use = held
		}
	}
	bySize := func(a, b episode) int { return a.rows() - b.rows() }
	want, got := 0.0, 0.0
	for _, e := range list {
		want += share * float64(e.rows())
	}
	largest := slices.MaxFunc(list, bySize)
	for _, e := range list {
		if n := float64(e.rows()); got < want && got+n <= 1.5*want && e[0] != largest[0] {
			mark(e)
			got += n
		}
	}
	switch {
	case attack && len(list) > 1 && got == 0:
		slices.SortStableFunc(list, bySize)
		mark(list[0])
	case (!attack || len(list) == 1) && got < want/3:
		// A cell at the border is lost, and one must be left to fit.
		for i := len(largest) - 1; i >= 2 && got < want; i-- {
			largest[i].use, byTime = held, true
			got += float64(largest[i].rows)
		}
	}
	return byTime
}

// separate gives up cells so that no held row overlaps a fitted one. Attacks are
// scarcer than the rest, so they are kept first, and of those the fitted ones.
func separate(cells []*cell, classes []string) {
	kept := map[place]use{}
	for _, attack := range []bool{true, false} {
		order := []use{held, fitted}
		if attack {
			order = []use{fitted, held}
		}
		for _, side := range order {
			for _, c := range cells {
				if c.use != side || models.IsAttack(classes[c.class]) != attack {
					continue
				}
				for slot := c.slot - 1; slot <= c.slot+1; slot++ {
					if other, ok := kept[place{c.stream, slot}]; ok && other != side {
						c.use = between
					}
				}
				if c.use == side {
					kept[c.place] = side
				}
			}
		}
	}
}
