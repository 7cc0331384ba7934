package live

import (
	"hash/maphash"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// forwarded recognises a packet that leaves by one captured interface after arriving
// on another. Like packets on one interface all count, as a flood's must.
type forwarded struct {
	seed   maphash.Seed
	latest [1 << 16]sighting
}

type sighting struct {
	hash  uint64
	time  int64
	link  *link
	count int // of those whose copy has not come
}

// transit is how long a packet may wait in this machine's queues.
const transit = int64(50 * time.Millisecond)

func newForwarded() *forwarded { return &forwarded{seed: maphash.MakeSeed()} }

func (f *forwarded) seen(r *capture.Record, on *link) bool {
	ip := packet.Network(r)
	if ip == nil {
		return false
	}
	// What a router leaves alone: lengths, identification, addresses, and the transport header's start.
	var content [64]byte
	if ip[0]>>4 == 4 {
		copy(content[:], ip[2:8])
		copy(content[8:], ip[12:min(len(ip), 40, max(int(ip[2])<<8|int(ip[3]), 20))])
	} else {
		copy(content[:], ip[4:7])
		copy(content[8:], ip[8:min(len(ip), 60)])
	}
	hash := maphash.Bytes(f.seed, content[:])
	s := &f.latest[hash%uint64(len(f.latest))]
	switch {
	case s.hash != hash || s.count == 0 || r.Time-s.time > transit:
		*s = sighting{hash, r.Time, on, 1}
	case s.link == on:
		s.time, s.count = r.Time, s.count+1
	default:
		s.count--
		return true
	}
	return false
}
