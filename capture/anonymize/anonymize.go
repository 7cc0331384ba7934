// Package anonymize replaces addresses under a key, and keeps their prefixes:
// two addresses that share their first n bits still do afterwards. The scheme
// is Crypto-PAn (Xu, Fan, Ammar and Moon, 2002), run on to 128 bits for IPv6.
package anonymize

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"sync"

	"weir/capture/packet"
)

// KeySize is the length of a key: 16 bytes for AES, and 16 for the padding.
const KeySize = 32

// A Mapper gives each address its stand-in. It is safe for concurrent use.
type Mapper struct {
	key        [KeySize]byte
	block, mac cipher.Block
	pad        packet.Addr
	scratch    sync.Pool
}

// Each bit costs one AES block, so a scratch remembers the results for recent
// addresses, and for the first halves that forged ones share.
type scratch struct {
	blocks [64][aes.BlockSize]byte
	half4  [1 << 16]uint32 // by /16: 1<<16 plus its flips, or 0
	recent [1 << 10]memo
}

type memo struct {
	bits, flips packet.Addr
	length      int
}

// New returns the mapper of a key.
func New(key [KeySize]byte) *Mapper {
	m := &Mapper{key: key, scratch: sync.Pool{New: func() any { return new(scratch) }}}
	m.block, _ = aes.NewCipher(key[:16]) // which fails only on other lengths
	m.mac, _ = aes.NewCipher(m.digest("mac", ""))
	var pad [aes.BlockSize]byte
	m.block.Encrypt(pad[:], key[16:])
	m.pad = packet.AddrOf(netip.AddrFrom16(pad))
	return m
}

func (m *Mapper) digest(purpose, text string) []byte {
	h := hmac.New(sha256.New, m.key[:])
	h.Write([]byte(purpose + "\x00" + text))
	return h.Sum(nil)
}

// Token stands in for a text that may spell an address in ways that Text cannot
// know. Who has the key can tell whether a text is the one.
func (m *Mapper) Token(text string) string {
	return "hidden-" + hex.EncodeToString(m.digest("token", text)[:6])
}

// Addr returns an address's stand-in, of the same family.
func (m *Mapper) Addr(ip netip.Addr) netip.Addr {
	if !ip.IsValid() {
		return ip
	}
	s := m.scratch.Get().(*scratch)
	defer m.scratch.Put(s)
	a := packet.AddrOf(ip)
	if a.Is4() {
		a.Lo ^= m.flips(s, packet.Addr{Hi: a.Lo << 32}, 32).Hi >> 32
		return a.IP()
	}
	flips := m.flips(s, a, 128)
	return packet.Addr{Hi: a.Hi ^ flips.Hi, Lo: a.Lo ^ flips.Lo}.IP()
}

// flips returns which of the first length bits change. The later ones must be 0.
func (m *Mapper) flips(s *scratch, bits packet.Addr, length int) packet.Addr {
	known := &s.recent[bits.Hash(uint64(length))%uint64(len(s.recent))]
	if known.bits == bits && known.length == length {
		return known.flips
	}
	var flips packet.Addr
	if length > 32 {
		flips = m.flips(s, bits.Mask(length/2), length/2)
	} else {
		half := &s.half4[bits.Hi>>48]
		if *half == 0 {
			*half = 1<<16 | uint32(m.extend(s, bits, flips, 0, 16).Hi>>48)
		}
		flips.Hi = uint64(*half) << 48
	}
	flips = m.extend(s, bits, flips, length/2, length)
	*known = memo{bits, flips, length}
	return flips
}

// extend adds the flips of the bits from..to. Each is the first bit of the
// cipher of the bits before it, filled up from the padding.
func (m *Mapper) extend(s *scratch, bits, flips packet.Addr, from, to int) packet.Addr {
	differ := packet.Addr{Hi: bits.Hi ^ m.pad.Hi, Lo: bits.Lo ^ m.pad.Lo}
	// All blocks are laid out first, so that the CPU works on several at once.
	for n := from; n < to; n++ {
		head, block := differ.Mask(n), &s.blocks[n-from]
		binary.BigEndian.PutUint64(block[:], head.Hi^m.pad.Hi)
		binary.BigEndian.PutUint64(block[8:], head.Lo^m.pad.Lo)
	}
	var found uint64
	for i := range to - from {
		m.block.Encrypt(s.blocks[i][:], s.blocks[i][:])
		found = found<<1 | uint64(s.blocks[i][0]>>7)
	}
	if to > 64 {
		flips.Lo = found
	} else {
		flips.Hi |= found << (64 - to)
	}
	return flips
}

// Prefix returns the prefix that holds the stand-ins of all addresses in p.
func (m *Mapper) Prefix(p netip.Prefix) netip.Prefix {
	ip := m.Addr(p.Addr())
	if p.Addr().Is4In6() {
		ip = netip.AddrFrom16(ip.As16())
	}
	return netip.PrefixFrom(ip, p.Bits()).Masked()
}

// MAC returns a locally administered address that hides the vendor too. A group
// address stays one, and the broadcast address stays itself.
func (m *Mapper) MAC(mac [6]byte) [6]byte {
	const group, local = 1, 2
	if mac == [6]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff} {
		return mac
	}
	s := m.scratch.Get().(*scratch)
	defer m.scratch.Put(s)
	block := s.blocks[0][:]
	clear(block[copy(block, mac[:]):])
	m.mac.Encrypt(block, block)
	block[0] = block[0]&^group | mac[0]&group | local
	return [6]byte(block)
}
