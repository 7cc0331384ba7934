package origin

import (
	"math/bits"
	"net/netip"
	"slices"
)

// Horizon is how far back a window looks.
const Horizon = 10 * Second

// Sides is a set of a split's sides, a bit each.
type Sides uint8

// Only returns the set's one side, and whether it has exactly one.
func (s Sides) Only() (uint8, bool) {
	return uint8(bits.TrailingZeros8(uint8(s))), bits.OnesCount8(uint8(s)) == 1
}

// A Cover records which side has seen which target when. Two windows overlap
// if they are at most a gap apart, and one's target is or contains the other's.
type Cover struct {
	gap     int64
	above   [][]int32 // the prefixes that contain each target
	prefix  []bool
	own     map[slot]*times
	beneath map[slot]*times // of the targets inside a prefix
}

type slot struct {
	target int32
	n      int64 // of the gap-long stretch of time
}

type times struct {
	sides       Sides
	first, last [3]int64
}

// NewCover returns an empty cover for the targets read so far.
func (x *Index) NewCover(gap int64) *Cover {
	c := &Cover{gap: gap, above: make([][]int32, len(x.Targets)), prefix: make([]bool, len(x.Targets)), own: map[slot]*times{}, beneath: map[slot]*times{}}
	parsed, prefixes := make([]netip.Prefix, len(x.Targets)), map[netip.Prefix]int32{}
	var lengths []int
	for i, name := range x.Targets {
		if p, err := netip.ParsePrefix(name); err == nil {
			parsed[i], prefixes[p.Masked()], c.prefix[i] = p, int32(i), true
			if !slices.Contains(lengths, p.Bits()) {
				lengths = append(lengths, p.Bits())
			}
		} else if ip, err := netip.ParseAddr(name); err == nil {
			parsed[i] = netip.PrefixFrom(ip, ip.BitLen())
		}
	}
	for i, p := range parsed {
		for _, length := range lengths {
			wider, _ := p.Addr().Prefix(length)
			if n, ok := prefixes[wider]; ok && length <= p.Bits() && n != int32(i) {
				c.above[i] = append(c.above[i], n)
			}
		}
	}
	return c
}

// IsPrefix reports whether a target is more than a host.
func (c *Cover) IsPrefix(target int32) bool { return c.prefix[target] }

// Add records a window on a side.
func (c *Cover) Add(target int32, t int64, side uint8) {
	c.add(c.own, target, t, side)
	for _, prefix := range c.above[target] {
		c.add(c.beneath, prefix, t, side)
	}
}

func (c *Cover) add(to map[slot]*times, target int32, t int64, side uint8) {
	at := slot{target, t / c.gap}
	seen := to[at]
	if seen == nil {
		seen = &times{}
		to[at] = seen
	}
	if seen.sides&(1<<side) == 0 {
		seen.first[side], seen.last[side] = t, t
	}
	seen.sides |= 1 << side
	seen.first[side], seen.last[side] = min(seen.first[side], t), max(seen.last[side], t)
}

// Overlaps returns the sides that have a window which overlaps the given one.
func (c *Cover) Overlaps(target int32, t int64) Sides {
	sides := c.near(c.own, target, t)
	if c.prefix[target] {
		sides |= c.near(c.beneath, target, t)
	}
	for _, prefix := range c.above[target] {
		sides |= c.near(c.own, prefix, t)
	}
	return sides
}

func (c *Cover) near(in map[slot]*times, target int32, t int64) (sides Sides) {
	for n := t/c.gap - 1; n <= t/c.gap+1; n++ {
		if seen := in[slot{target, n}]; seen != nil {
			for side := range seen.first {
				if seen.first[side] <= t+c.gap && seen.last[side] >= t-c.gap {
					sides |= seen.sides & (1 << side)
				}
			}
		}
	}
	return sides
}
