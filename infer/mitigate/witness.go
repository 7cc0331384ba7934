package mitigate

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// A Witness watches a stream for proof that addresses are real: whoever acknowledges
// a SYN-ACK's sequence number has received it, which one who forges a source has not.
// It needs both directions. A nil Witness knows of no address.
type Witness struct {
	capture.Source
	seed    uint64
	headers []packet.Header

	mu      sync.Mutex
	now     int64
	offers  [1 << 17]uint32 // by connection, the acknowledgement that would complete it
	callers [1 << 15]caller
}

type caller struct {
	addr              packet.Addr
	opened, completed int32 // recent handshakes
	since, proved     int64 // when one was first and last completed
	// Its latest handshakes with one network, of which half are forgotten in each fade.
	network packet.Addr
	streak  int32
}

const (
	// memory is how long an address counts as a client after a handshake.
	memory = int64(10 * time.Minute)
	fade   = int64(5 * time.Second)
	// leastStreak is more than a client has that opens two connections a second.
	leastStreak = 24
	// maxSpared clients are exempt from a limit.
	maxSpared = 1000
)

// NewWitness returns a source with the same chunks.
func NewWitness(source capture.Source) *Witness {
	return &Witness{Source: source, seed: rand.Uint64()}
}

// Next implements capture.Source.
func (w *Witness) Next(ctx context.Context) (capture.Chunk, error) {
	chunk, err := w.Source.Next(ctx)
	w.mu.Lock()
	defer w.mu.Unlock()
	var skips [packet.Skips]int64
	for run := range slices.Chunk(chunk.Records, 64) {
		w.headers = packet.DecodeAll(w.headers[:0], run, &skips)
		for i := range w.headers {
			if h := &w.headers[i]; h.Protocol == packet.TCP && h.Traits&(packet.Inner|packet.NoTransport) == 0 {
				w.see(h)
			}
		}
	}
	return chunk, err
}

func (w *Witness) see(h *packet.Header) {
	switch w.now = h.Time; h.Flags & (packet.SYN | packet.ACK | packet.RST) {
	case packet.SYN:
		if c := w.caller(h.Src); c.addr == h.Src {
			if c.opened++; c.opened >= 64 {
				c.opened, c.completed = c.opened/2, c.completed/2
			}
		}
	case packet.SYN | packet.ACK:
		*w.offer(h.Reverse()) = h.Seq + 1
	case packet.ACK:
		if offer := w.offer(h.Tuple); *offer == h.Ack && h.Ack != 0 {
			*offer = 0
			c := w.caller(h.Src)
			if c.addr != h.Src { // only proof gets a place, so forged sources push out nobody
				*c = caller{addr: h.Src, opened: 1, since: w.now}
			}
			if network := (packet.Addr{Hi: h.Dst.Hi, Lo: h.Dst.Lo &^ 0xff}); network != c.network {
				c.network, c.streak = network, 0
			}
			c.streak = c.faded(w.now) + 1
			c.completed, c.proved = min(c.completed+1, c.opened), w.now
		}
	}
}

func (w *Witness) offer(t packet.Tuple) *uint32 {
	return &w.offers[t.Src.Hash(t.Dst.Hash(w.seed)^uint64(t.SrcPort)<<16^uint64(t.DstPort))%uint64(len(w.offers))]
}

// caller returns an address's place, or else the one that it would take.
func (w *Witness) caller(a packet.Addr) *caller {
	const ways = 4
	set := w.callers[a.Hash(w.seed)%uint64(len(w.callers)/ways)*ways:][:ways]
	oldest := &set[0]
	for i := range set {
		if set[i].addr == a {
			return &set[i]
		} else if set[i].proved < oldest.proved {
			oldest = &set[i]
		}
	}
	return oldest
}

func (c *caller) faded(now int64) int32 { return c.streak >> max(now/fade-c.proved/fade, 0) }

func (c *caller) recent(now int64) bool { return c.proved != 0 && now-c.proved < memory }

func (w *Witness) find(a netip.Addr) (c caller, ok bool) {
	if w == nil {
		return c, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c = *w.caller(packet.AddrOf(a))
	c.streak = c.faded(w.now)
	return c, c.addr == packet.AddrOf(a) && c.recent(w.now)
}

// Client reports whether an address has lately completed a handshake.
func (w *Witness) Client(a netip.Addr) bool {
	_, ok := w.find(a)
	return ok
}

// Real reports whether an address opens many connections, and they are its own: it completes
// nearly all. These counts are exact, where a few samples may make a bystander look large.
func (w *Witness) Real(a netip.Addr) bool {
	c, ok := w.find(a)
	return ok && c.streak >= leastStreak && 4*c.completed >= 3*c.opened
}

// Clients returns the latest addresses of an IP version that were clients before some time.
func (w *Witness) Clients(v6 bool, before time.Time) (clients []netip.Addr) {
	if w == nil {
		return nil
	}
	var found []caller
	w.mu.Lock()
	for i := range w.callers {
		if c := &w.callers[i]; c.recent(w.now) && c.since < before.UnixNano() && c.addr.Is4() != v6 {
			found = append(found, *c)
		}
	}
	w.mu.Unlock()
	slices.SortFunc(found, func(a, b caller) int { return cmp.Compare(b.proved, a.proved) })
	for _, c := range found[:min(len(found), maxSpared)] {
		clients = append(clients, c.addr.IP())
	}
	return clients
}
