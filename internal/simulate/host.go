package simulate

import (
	"net/netip"

	"weir/capture/packet"
)

// A stack is an operating system's habits.
type stack struct {
	ttl        uint8
	synOptions uint8
	timestamps bool
	synWindow  uint16
	countsUp   bool // takes its ports in order
}

var stacks = []stack{
	{64, 20, true, 64240, false}, {64, 20, true, 65535, false}, {64, 20, true, 29200, true}, // Linux, Android
	{128, 12, false, 64240, true}, {128, 12, false, 8192, true}, {128, 8, false, 65535, true}, // Windows
	{64, 24, true, 65535, true}, {64, 24, true, 65535, false}, // Apple
	{255, 4, false, 5840, true}, // embedded
}

// A host is an address, as the tap sees it.
type host struct {
	stack
	addr     packet.Addr
	delay    float64 // seconds to the tap
	local    bool
	quits    float64 // if not 0, it is an attacker, and sends nothing from then on
	lastPort uint16
	pool     int     // if not 0, it stands for so many addresses of its subnet: subscribers, or a farm of servers
	load     float64 // about how many packets a second it gets in peacetime
	service  uint16  // the TCP port that it serves, if any
	// via, if set, is the far end of a GRE tunnel that carries TCP. A local host's is that of its peers.
	via *host
}

// A realm is where one kind of remote host lives. Ordinary peers, crowds and
// attackers have a realm each, so that a schedule can label every packet exactly.
type realm struct{ v4, v6 netip.Prefix }

var (
	peers     = realm{netip.MustParsePrefix("32.0.0.0/3"), netip.MustParsePrefix("2a00::/12")}
	crowds    = realm{netip.MustParsePrefix("64.0.0.0/3"), netip.MustParsePrefix("2600::/12")}
	attackers = realm{netip.MustParsePrefix("128.0.0.0/2"), netip.MustParsePrefix("2400::/12")}
)

// facing returns the realm's prefix in the family of addr.
func (r realm) facing(addr packet.Addr) netip.Prefix {
	if addr.Is4() {
		return r.v4
	}
	return r.v6
}

// address draws an address of a prefix.
func (d dice) address(p netip.Prefix) packet.Addr {
	a := packet.AddrOf(p.Addr())
	if a.Is4() {
		a.Lo |= uint64(d.Uint32() >> p.Bits())
		return a
	}
	return packet.Addr{Hi: a.Hi | d.Uint64()>>p.Bits(), Lo: d.Uint64()}
}

// newHost makes a host that is the given number of routers and seconds from the tap.
func (w *world) newHost(addr packet.Addr, hops int, delay float64) *host {
	h := &host{stack: pick(w.dice, stacks...), addr: addr, delay: delay, lastPort: w.port()}
	if w.plain {
		h.stack = stack{ttl: 64, synWindow: 65535, countsUp: true}
	}
	h.ttl -= uint8(hops)
	return h
}

// remote makes a host of a realm that can talk to h.
func (w *world) remote(r realm, h *host) *host {
	addr := w.address(r.facing(h.addr))
	if w.huddled && r != attackers {
		addr = w.address(subnet(packet.AddrOf(r.facing(h.addr).Addr()), true))
	}
	far := w.newHost(addr, w.count(5, 22), w.reach*w.scale(0.3, 4))
	if r != attackers {
		far.via = h.via
	}
	return far
}

// neighbour makes a host in h's own subnet, or in the next one.
func (w *world) neighbour(h *host) *host {
	addr := h.addr
	addr.Lo ^= uint64(w.count(1, 511))
	return w.newHost(addr, 0, w.scale(0.00003, 0.001))
}

// partner makes a host that h has business with, near or far.
func (w *world) partner(h *host) *host {
	if w.chance(0.3) {
		return w.neighbour(h)
	}
	return w.remote(peers, h)
}

// population returns a draw from n remote hosts, of which a few are far busier than the rest, unless the network is plain.
func (w *world) population(r realm, h *host, n int) func() *host {
	known := map[int]*host{}
	return func() *host {
		i := w.rank(n)
		if w.plain {
			i = w.IntN(n)
		}
		if known[i] == nil {
			known[i] = w.remote(r, h)
		}
		return known[i]
	}
}

// member returns the host itself, or one of its pool.
func (w *world) member(h *host) *host {
	if h.pool == 0 {
		return h
	}
	m := *h
	m.addr.Lo = m.addr.Lo&^0xff | uint64(pick(w.dice, w.rank(h.pool), w.IntN(h.pool)))
	return &m
}

// nextPort returns the port of the host's next outgoing conversation.
func (w *world) nextPort(h *host) uint16 {
	h.lastPort++
	if !h.countsUp {
		h.lastPort += uint16(w.IntN(200))
	}
	return 32768 | h.lastPort
}
