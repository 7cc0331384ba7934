// Package key stands a 64-bit hash in for a 5-tuple. Twenty million labels then
// fit in memory, and two of them collide in about one run of 50,000.
package key

import (
	"math/rand/v2"

	"weir/capture/packet"
)

// A Key is the same for both directions of a conversation, but for its lowest
// bit. It differs between processes, so that traffic cannot be made to collide.
type Key uint64

var seed = [4]uint64{rand.Uint64(), rand.Uint64(), rand.Uint64(), rand.Uint64() | 1} //nolint:gosec // seeded by the runtime

// Of returns a tuple's key.
func Of(t *packet.Tuple) Key {
	return join(end(t.Src, t.SrcPort), end(t.Dst, t.DstPort), t.Protocol)
}

// All sets keys[i] to the key of headers[i].
func All(headers []packet.Header, keys []Key) {
	keys = keys[:len(headers)]
	for i := range headers {
		h := &headers[i] // Of is too large to inline
		keys[i] = join(end(h.Src, h.SrcPort), end(h.Dst, h.DstPort), h.Protocol)
	}
}

// Hash mixes an address and a small number, such as a port.
func Hash(a packet.Addr, n uint64) uint64 {
	return packet.Mix(a.Hi^seed[0], a.Lo^seed[1]) + n*seed[3]
}

func end(a packet.Addr, port uint16) uint64 { return Hash(a, uint64(port)) }

func join(src, dst uint64, protocol uint8) Key {
	var way uint64
	if src > dst {
		way = 1
	}
	return Key(packet.Mix(min(src, dst), max(src, dst)^(seed[2]+uint64(protocol)))&^1 | way)
}

// Conversation drops the direction.
func (k Key) Conversation() Key { return k &^ 1 }

// Way is 0 for one direction and 1 for the other.
func (k Key) Way() uint32 { return uint32(k & 1) }
