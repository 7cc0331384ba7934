package corpus

import (
	"bytes"
	"net/netip"

	"github.com/cespare/xxhash/v2"
)

// Network hashes the /24 or /48 of a host or prefix. A prefix's rows count the
// same packets as its hosts' rows, so they belong together.
func Network(target []byte) uint64 {
	text, _, _ := bytes.Cut(target, []byte("/"))
	addr, err := netip.ParseAddr(string(text))
	if err != nil {
		return xxhash.Sum64(text)
	}
	if addr.Is4() {
		return xxhash.Sum64(addr.AsSlice()[:3])
	}
	return xxhash.Sum64(addr.AsSlice()[:6])
}
