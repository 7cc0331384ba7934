package index

import (
	"net/netip"

	"github.com/cespare/xxhash/v2"

	"weir/capture/packet"
)

// A key is something that a block holds: its table in the upper half, and a number in the lower.
// All of this file is part of the stored format.
type key uint64

const (
	ipv4Table    = iota
	networkTable // the /24s of a crowded block, in place of its IPv4 addresses
	ipv6Table
	portTable // and after the ports the protocols and the marks
	idTable
	tables
)

const odd = 0x9e3779b97f4a7c15 // mixes by multiplication

// tableBits is the size of each table's numbers.
var tableBits = [tables]int{32, 24, 32, 17, 24}

const (
	firstProtocol key = portTable<<32 | 1<<16
	fragmentMark      = firstProtocol + 256
	// crowdedMark is on a block in which most packets start a flow, as in a forged
	// flood. Hashing a Community ID for each would take longer than all the rest.
	crowdedMark = fragmentMark + 1
)

func portKey(port uint16) key { return portTable<<32 | key(port) }

func idKey(id []byte) key { return idTable<<32 | key(xxhash.Sum64(id)>>40) }

func addressKey(a packet.Addr, crowded bool) key {
	switch {
	case !a.Is4():
		return ipv6Key(a)
	case crowded:
		return networkTable<<32 | key(uint32(a.Lo)>>8)
	}
	return ipv4Table<<32 | key(uint32(a.Lo))
}

// ipv6Key strings together hashes of the /32, the /48, the /64 and the address,
// so that each of those prefixes is one range of keys.
func ipv6Key(a packet.Addr) key {
	return ipv6Table<<32 | key(a.Hi>>32*odd>>58<<26|a.Hi>>16*odd>>58<<20|a.Hi*odd>>60<<16|a.Hash(0)*odd>>48)
}

// A keyRange includes both of its ends.
type keyRange struct{ low, high key }

func around(k key, freeBits int) keyRange {
	return keyRange{k &^ (1<<freeBits - 1), k | (1<<freeBits - 1)}
}

// appendPrefix appends the ranges that hold the keys of all of p's addresses.
func appendPrefix(ranges []keyRange, p netip.Prefix) []keyRange {
	a, bits := packet.AddrOf(p.Addr()), p.Bits()
	if p.Addr().Is4() {
		return append(ranges, around(addressKey(a, false), 32-bits), around(addressKey(a, true), max(24-bits, 0)))
	}
	free := 32
	for _, level := range [...]struct{ bits, free int }{{32, 26}, {48, 20}, {64, 16}, {128, 0}} {
		if bits >= level.bits {
			free = level.free
		}
	}
	return append(ranges, around(ipv6Key(a), free))
}
