package sieve

import (
	"hash/maphash"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

const (
	// CopyWindow is how soon a mirror's copy follows the original. A TCP
	// retransmission comes later, and in IPv4 has another identification.
	CopyWindow = 2 * time.Millisecond
	// maxCopies of one packet are dropped. More are a flood of like packets.
	maxCopies = 3
	// compared is how many bytes from the end of the IP header on must be equal.
	compared = 96
	// maxSightings bounds a generation when time stands still.
	maxSightings = 1 << 17
)

// Copies recognises packets that a mirror port delivered more than once. A copy
// may have passed a router: link headers, hop limit and traffic class may differ.
type Copies struct {
	seed          maphash.Seed
	recent, older map[uint64]sighting // two generations, each at least a window long
	since         int64
}

type sighting struct {
	time   int64
	copies int
}

// Seen reports whether rec is a copy of a packet just before it.
func (c *Copies) Seen(rec *capture.Record) bool {
	if c.recent == nil {
		c.seed, c.recent, c.older = maphash.MakeSeed(), map[uint64]sighting{}, map[uint64]sighting{}
	}
	var buffer [ipv6Header + compared]byte
	content := invariant(packet.Network(rec), &buffer)
	if content == nil {
		return false
	}
	if rec.Time-c.since > int64(CopyWindow) || c.since-rec.Time > int64(capture.MaxLag) || len(c.recent) == maxSightings {
		clear(c.older)
		c.recent, c.older, c.since = c.older, c.recent, rec.Time
	}
	key := maphash.Bytes(c.seed, content)
	first, ok := c.recent[key]
	if !ok {
		first, ok = c.older[key]
	}
	if !ok || first.copies == maxCopies || max(rec.Time-first.time, first.time-rec.Time) > int64(CopyWindow) {
		c.recent[key] = sighting{time: rec.Time}
		return false
	}
	c.recent[key] = sighting{first.time, first.copies + 1}
	return true
}

const ipv6Header = 40

// invariant returns the start of an IP packet, less what a router changes.
func invariant(ip []byte, buffer *[ipv6Header + compared]byte) []byte {
	if ip == nil {
		return nil
	}
	b := buffer[:copy(buffer[:], ip)]
	if b[0]>>4 == 4 {
		b[1], b[8], b[10], b[11] = 0, 0, 0, 0
	} else {
		b[0], b[1], b[7] = b[0]&0xf0, b[1]&0x0f, 0
	}
	return b
}
