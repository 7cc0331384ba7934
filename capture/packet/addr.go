package packet

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// An Addr is an IP address without netip.Addr's pointer. IPv4 is held as ::ffff:a.b.c.d.
type Addr struct{ Hi, Lo uint64 }

const mapped = 0xffff << 32

// AddrOf converts from the standard type.
func AddrOf(ip netip.Addr) Addr {
	b := ip.As16()
	return addr6(b[:])
}

func addr4(b []byte) Addr { return Addr{0, mapped | uint64(binary.BigEndian.Uint32(b))} }
func addr6(b []byte) Addr { return Addr{binary.BigEndian.Uint64(b), binary.BigEndian.Uint64(b[8:])} }

// Is4 reports whether a is an IPv4 address.
func (a Addr) Is4() bool { return a.Hi == 0 && a.Lo>>32 == 0xffff }

// IP converts to the standard type.
func (a Addr) IP() netip.Addr {
	var b [16]byte
	binary.BigEndian.PutUint64(b[:], a.Hi)
	binary.BigEndian.PutUint64(b[8:], a.Lo)
	return netip.AddrFrom16(b).Unmap()
}

func (a Addr) String() string { return a.IP().String() }

// AppendTo appends the address as text.
func (a Addr) AppendTo(b []byte) []byte { return a.IP().AppendTo(b) }

// Less orders addresses by value.
func (a Addr) Less(b Addr) bool { return a.Hi < b.Hi || a.Hi == b.Hi && a.Lo < b.Lo }

// Mask keeps the first n of the 128 bits. An IPv4 /24 is n = 120.
func (a Addr) Mask(n int) Addr {
	if n <= 64 {
		return Addr{a.Hi &^ (^uint64(0) >> n), 0}
	}
	return Addr{a.Hi, a.Lo &^ (^uint64(0) >> (n - 64))}
}

// Hash mixes the address with a seed. It is the same in every process.
func (a Addr) Hash(seed uint64) uint64 {
	return Mix(a.Hi^seed^0xa0761d6478bd642f, a.Lo^bits.RotateLeft64(seed, 29)^0xe7037ed1a0b428db)
}

// Mix folds the 128-bit product of a and b.
func Mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// Lanes is the number of lanes. Topics and archives depend on it.
const Lanes = 64

// Lane returns the lane of all packets between a and b, in either direction.
// It is part of the stored formats and must not change.
func Lane(a, b Addr) uint8 {
	return uint8((a.Hash(0) + b.Hash(0)) * 0x9e3779b97f4a7c15 >> 58)
}
