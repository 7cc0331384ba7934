package packet

import (
	"encoding/binary"

	"weir/capture"
)

// EtherTypes. Every layer below IP names the next one by such a number.
const (
	etherIPv4       = 0x0800
	etherBridged    = 0x6558 // an Ethernet frame
	etherVLAN       = 0x8100
	etherIPv6       = 0x86dd
	etherPPP        = 0x880b
	etherMPLS       = 0x8847
	etherMPLSMulti  = 0x8848
	etherPPPoE      = 0x8864
	etherQinQ       = 0x88a8
	etherPBB        = 0x88e7
	etherFabricPath = 0x8903
	etherSGT        = 0x8909
	etherVNTag      = 0x8926
	etherOldQinQ    = 0x9100
	etherNone       = 0xffff // reserved, so it never decodes
	maxEtherLength  = 1500   // up to here the field is a length, and LLC follows

	ethernetHeader = 14
	// MaxShims is how many headers may stand between the link layer and IP.
	MaxShims = 32
)

// unlink strips the link layer. Ethernet is left, since tunnels hold it too.
func unlink(link capture.Link, b []byte) (next uint16, rest []byte, skip Skip) {
	var typeAt, size int
	switch link {
	case capture.Ethernet:
		return etherBridged, b, Used
	case capture.Raw, capture.RawBSD, capture.RawOpenBSD, capture.RawIPv4, capture.RawIPv6:
		return byVersion(b), b, Used
	case capture.Loopback, capture.LoopbackBig:
		return loopback(b)
	case capture.NFLOG:
		return nflog(b)
	case capture.PPPoE:
		return etherPPPoE, b, Used
	case capture.PPP, capture.PPPSerial:
		// Cisco's routers write their own HDLC under these types.
		if len(b) == 0 || b[0]&0x7f != 0x0f {
			return etherPPP, b, Used
		}
		fallthrough
	case capture.CiscoHDLC:
		typeAt, size = 2, 4
	case capture.LinuxCooked:
		typeAt, size = 14, 16
	case capture.LinuxCooked2:
		typeAt, size = 0, 20
	default:
		return 0, nil, UnsupportedLink
	}
	if len(b) < size {
		return 0, nil, Truncated
	}
	return be.Uint16(b[typeAt:]), b[size:], Used
}

func byVersion(b []byte) uint16 {
	switch {
	case len(b) == 0 || b[0]>>4 == 4:
		return etherIPv4
	case b[0]>>4 == 6:
		return etherIPv6
	}
	return etherNone
}

func loopback(b []byte) (uint16, []byte, Skip) {
	if len(b) < 4 {
		return 0, nil, Truncated
	}
	switch b[0] | b[3] { // the family, in either byte order
	case 2, 10, 23, 24, 28, 30: // IPv4, then IPv6 on Linux, Windows and three kinds of BSD
		return byVersion(b[4:]), b[4:], Used
	}
	return be.Uint16(b[2:]), b[4:], Used // some writers put an EtherType there
}

func nflog(b []byte) (uint16, []byte, Skip) {
	const payload = 9
	for at := 4; at+4 <= len(b); {
		// Attributes are in the writer's byte order, which their small type shows.
		size, kind := binary.LittleEndian.Uint16(b[at:]), b[at+2]
		if kind == 0 {
			size, kind = be.Uint16(b[at:]), b[at+3]
		}
		if kind == payload {
			return byVersion(b[at+4:]), b[at+4:], Used
		}
		if size < 4 {
			return 0, nil, Malformed
		}
		at += (int(size) + 3) &^ 3
	}
	return 0, nil, NotIP
}

// network decodes from the layer that next names down to the transport, and
// returns b from the IP header on.
func (h *Header) network(next uint16, b []byte, sliced int) (ip []byte, skip Skip) {
	if next == etherBridged && len(b) > ethernetHeader { // the usual case, without the loop
		h.MACs, next, b = MACs(b), be.Uint16(b[12:]), b[ethernetHeader:]
	}
	if next != etherIPv4 && next != etherIPv6 {
		if next, b, skip = h.shims(next, b); skip != Used {
			return nil, skip
		}
	}
	if next == etherIPv4 {
		return b, h.ipv4(b, sliced)
	}
	return b, h.ipv6(b, sliced)
}

// shims strips headers until IP follows.
func (h *Header) shims(next uint16, b []byte) (uint16, []byte, Skip) {
	for range MaxShims + 1 {
		if next == etherIPv4 || next == etherIPv6 {
			return next, b, Used
		}
		var size int
		if next, size = h.shim(next, b); size > len(b) {
			return 0, nil, Truncated
		}
		if next == etherNone {
			return 0, nil, NotIP
		}
		b = b[size:]
	}
	return 0, nil, Malformed
}

// Network returns the captured bytes of rec's outermost IP packet, without
// padding, or nil if there is none.
func Network(rec *capture.Record) []byte {
	var h Header
	b, skip := h.record(rec)
	if skip != Used {
		return nil
	}
	return b[:min(len(b), int(h.Length))]
}

// shim returns what follows the header at the start of b, and that header's
// size, which may be more than b holds.
func (h *Header) shim(kind uint16, b []byte) (next uint16, size int) {
	var s [8]byte // zeros stand in for what is missing
	copy(s[:], b)
	switch kind {
	case etherVLAN, etherQinQ, etherOldQinQ:
		if h.VLAN == 0 {
			h.VLAN = be.Uint16(s[:]) & 0xfff
		}
		return be.Uint16(s[2:]), 4
	case etherMPLS, etherMPLSMulti:
		return mpls(s)
	case etherPPPoE:
		return etherPPP, 6
	case etherPPP:
		return ppp(s)
	case etherSGT:
		return be.Uint16(s[6:]), 8
	case etherVNTag:
		return be.Uint16(s[4:]), 6
	case etherPBB:
		return etherBridged, 4
	case etherFabricPath:
		return etherBridged, 2
	case etherBridged:
		if len(b) < ethernetHeader {
			return etherNone, ethernetHeader
		}
		h.MACs = MACs(b)
		return be.Uint16(b[12:]), ethernetHeader
	}
	// SNAP holds an EtherType under the organisations 0 and 0xf8 (802.1H).
	if kind <= maxEtherLength && string(s[:5]) == "\xaa\xaa\x03\x00\x00" && (s[5] == 0 || s[5] == 0xf8) {
		return be.Uint16(s[6:]), 8
	}
	return etherNone, 0
}

// mpls strips one label. MPLS does not name its payload, so the first four bits
// after the last label decide, as they do for routers (RFC 4928).
func mpls(s [8]byte) (uint16, int) {
	switch next := byVersion(s[4:]); {
	case s[2]&1 == 0:
		return etherMPLS, 4
	case next != etherNone:
		return next, 4
	case s[4] == 0 && s[5] == 0: // a pseudowire's control word
		return etherBridged, 8
	}
	return etherBridged, 4
}

func ppp(s [8]byte) (uint16, int) {
	at := 0
	if s[0] == 0xff && s[1] == 0x03 { // address and control
		at = 2
	}
	protocol, size := be.Uint16(s[at:]), at+2
	if s[at]&1 != 0 { // a compressed protocol field
		protocol, size = uint16(s[at]), at+1
	}
	switch protocol {
	case 0x21:
		return etherIPv4, size
	case 0x57:
		return etherIPv6, size
	case 0x281, 0x283:
		return etherMPLS, size
	}
	return etherNone, size
}
