package flow

import (
	"math"

	"weir/capture/packet"
)

// extraSets are the sets of columns that read an extra.
var extraSets = []string{"sizes", "detail", "link", "sequence"}

// An extra is the part of a row that no default column reads. Flows have one only if a chosen column does.
type extra struct {
	Details [2]Detail
	List    []item
}

// A Detail is one direction's part of an extra.
type Detail struct {
	Length             Spread
	FrameBytes         int64
	MinFrame, MaxFrame uint32
	Sizes              [len(sizeLimits) + 1]uint32
	MinTTL, MaxTTL     uint8
}

// An item is one of a row's first packets.
type item struct {
	Length, Gap int32
	Side        uint8
}

// sizeLimits are the largest IP lengths of NetFlow's size classes.
var sizeLimits = [...]uint32{128, 256, 512, 1024, 1514}

var sizeClass = func() (table [1516]uint8) {
	for length := range table {
		for _, limit := range sizeLimits {
			if uint32(length) > limit {
				table[length]++
			}
		}
	}
	return table
}()

// add must be called before the packet is added to f.
func (x *extra) add(f *state, h *packet.Header, side int, now int64, listLength int) {
	it := item{Length: int32(h.Length), Side: uint8(side)}
	if f.Packets == 0 {
		*x = extra{List: x.List[:0]}
	} else {
		it.Gap = int32(min(max(now-f.Last, 0), math.MaxInt32))
	}
	if len(x.List) < listLength {
		x.List = append(x.List, it)
	}
	d, first := &x.Details[side&1], f.Sides[side&1].Packets == 0
	if first {
		d.MinTTL, d.MinFrame = math.MaxUint8, math.MaxUint32
	}
	d.Length.add(int64(h.Length), first)
	d.FrameBytes += int64(h.Frame)
	d.MinFrame, d.MaxFrame = min(d.MinFrame, h.Frame), max(d.MaxFrame, h.Frame)
	d.MinTTL, d.MaxTTL = min(d.MinTTL, h.TTL), max(d.MaxTTL, h.TTL)
	d.Sizes[sizeClass[min(h.Length, uint32(len(sizeClass)-1))]]++
}

// set copies another into x's own memory. Either may be nil, if flows have none.
func (x *extra) set(from *extra) {
	if x != nil && from != nil {
		x.Details, x.List = from.Details, append(x.List[:0], from.List...)
	}
}
