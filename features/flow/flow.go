// Package flow makes the flows view: a row per bidirectional flow.
package flow

import (
	"math"

	"weir/capture/packet"
	"weir/features/tag"
)

// All times in this package are microseconds, as in the rows.
const (
	second = 1_000_000

	// CICFlowMeter's constants, which its columns are defined by.
	subflowGap  = second
	bulkGap     = second
	bulkPackets = 4
)

// The two directions, as indexes. Forward is from the side that began the flow.
const (
	fwd = 0
	bwd = 1
)

// A state is all that is known of a flow. Fields are exported to be saved, and
// ordered so that those which every packet needs lie together, from Row's Start
// to Conn's Outer.
type state struct {
	Row
	Conn
}

// touch reads the cache lines of those fields.
func (f *state) touch() int64 {
	forward, backward := &f.Sides[fwd], &f.Sides[bwd]
	return f.Start + f.Run.Bytes + forward.Payload.Sum + int64(forward.Flags[0]) + backward.Bytes + backward.Gap.Sum + backward.HeaderBytes + f.Last
}

// touchRest reads the others.
func (f *state) touchRest() int64 {
	return f.Events[fwd].Bulk.Bytes + f.Burst + f.Active.Sum + f.Began + int64(f.MACs[11])
}

// Conn is the part of a flow that carries over when a timeout or a window cuts it into rows.
type Conn struct {
	packet.Tuple
	Next     [2]uint32 // the highest sequence number sent, plus one
	Seen     [2]uint8  // TCP flags
	Numbered [2]bool   // Next is valid
	Stage    uint8     // packets of the handshake seen in order
	Closed   reason    // byFIN, byRST, or still open
	V6       bool
	Tunnel   packet.Tunnel
	Last     int64 // its latest packet

	Outer  Outer
	Began  int64
	SYN    int64 // the last SYN before the SYN-ACK
	SYNACK int64
	Shaken int64  // the ACK that completed the handshake
	ISN    uint32 // of the client's SYN
	VLAN   uint16
	ICMP   uint16 // type and code
	MACs   packet.MACs
}

// Outer is a flow's tunnel, if it has one, as its forward packets travel.
type Outer struct {
	Src, Dst packet.Addr
	ID       uint32
}

// Row is the part of a flow that one row describes.
type Row struct {
	Events [2]Events

	Subflows, Idles, Actives uint32
	Burst                    int64 // when the current active period began
	Idle, Active             Spread

	DNSID, DNSType uint16
	DNSTTL         uint32
	DNSBytes       [2]uint32 // of the first query and the first response
	Reason         reason

	Start   int64
	Packets uint32
	Tag     tag.Tag
	Gaps    Spread
	Run     Run
	Sides   [2]Side
}

// A Side is one direction's part of a row.
type Side struct {
	Packets, DataPackets uint32
	Last, Bytes          int64
	Payload, Gap         Spread
	Flags                [4]uint64 // eight counters of 32 bits, which four additions update
	HeaderBytes          int64
	MinHeader            uint8
	HasWindow            bool
	FirstWindow          uint16
	MaxWindow            uint16
}

// Events are what few of a side's packets count towards.
type Events struct {
	Retransmissions    uint32
	Bulks              uint32
	RetransmittedBytes int64
	Bulk               Bulk
}

// A Spread sums up values whose number is kept elsewhere.
type Spread struct {
	Min, Max, Sum int64
	Squares       float64
}

func (s *Spread) add(v int64, first bool) {
	low := min(s.Min, v)
	if first {
		low = v
	}
	s.Min, s.Max, s.Sum = low, max(s.Max, v), s.Sum+v
	s.Squares += float64(float64(v) * float64(v)) // not fused, on any processor
}

// A Bulk is the totals of runs of payload.
type Bulk struct{ Packets, Bytes, Duration int64 }

// A Run is the payload packets that one side has sent in a row.
type Run struct {
	Start, Last, Bytes int64
	Packets            uint32
	Side               uint8
}

// A reason is why a row ended.
type reason uint8

const (
	open reason = iota
	byFIN
	byRST
	byIdle
	byActive
	byWindow
	byEviction
	byEnd
)

var reasonNames = [...]string{"", "fin", "rst", "idle", "active", "window", "evicted", "end"}

var flagCounts = func() (table [256][4]uint64) {
	for flags := range table {
		for bit := range 8 {
			table[flags][bit/2] |= uint64(flags>>bit&1) << (bit % 2 * 32)
		}
	}
	return table
}()

func (s *Side) flagCount(bit int) int64 { return int64(uint32(s.Flags[bit/2&3] >> (bit % 2 * 32))) }

// maxPackets keeps a row's counters within 32 bits.
const maxPackets = math.MaxInt32

// begin makes f, which is blank, the flow that h starts, and returns h's direction.
// A SYN-ACK shows that its receiver began the flow.
func (f *state) begin(h, outer *packet.Header, t int64) (side int) {
	f.Tuple, f.Began, f.Last = h.Tuple, t, t
	f.V6, f.VLAN, f.MACs = h.Traits&packet.V6 != 0, h.VLAN, h.MACs
	if h.IsICMP() {
		f.ICMP = h.Window
	}
	if outer != nil {
		f.Outer, f.Tunnel = Outer{outer.Src, outer.Dst, outer.TunnelID()}, outer.Tunnel
	}
	if h.Flags&(packet.SYN|packet.ACK) != packet.SYN|packet.ACK {
		return fwd
	}
	f.Tuple, f.Outer.Src, f.Outer.Dst = f.Reverse(), f.Outer.Dst, f.Outer.Src
	copy(f.MACs[:6], h.MACs[6:])
	copy(f.MACs[6:], h.MACs[:6])
	return bwd
}

// add counts a packet at time t. One that is out of order has a gap of 0.
func (f *state) add(h *packet.Header, side int, t int64, label tag.Tag, activityGap int64) {
	if f.Packets == 0 {
		f.Start, f.Last, f.Burst, f.Tag, f.Subflows = t, t, t, label, 1
	} else {
		gap := max(t-f.Last, 0)
		f.Gaps.add(gap, f.Packets == 1)
		if gap > min(subflowGap, activityGap) {
			f.pause(gap, activityGap)
		}
		f.Start, f.Last, f.Tag = min(f.Start, t), f.Last+gap, min(f.Tag, label)
	}
	f.Packets++

	s := &f.Sides[side&1]
	first := s.Packets == 0
	if first {
		s.Last, s.MinHeader = t, math.MaxUint8
	} else {
		gap := max(t-s.Last, 0)
		s.Gap.add(gap, s.Packets == 1)
		s.Last += gap
	}
	s.Packets++
	s.Payload.add(int64(h.Payload), first)
	s.Bytes += int64(h.Length)
	s.HeaderBytes += int64(h.Transport)
	if h.Payload > 0 {
		s.DataPackets++
		f.extendRun(uint8(side), int64(h.Payload))
	}
	if h.Traits&packet.NoTransport != 0 {
		return
	}
	s.MinHeader = min(s.MinHeader, h.Transport)
	if h.Protocol == packet.TCP {
		f.addTCP(h, side&1, t)
	} else if h.Traits&packet.DNS != 0 {
		f.addDNS(h)
	}
}

func (f *state) pause(gap, activityGap int64) {
	if gap > subflowGap {
		f.Subflows++
	}
	if gap > activityGap {
		f.endBurst()
		f.Idle.add(gap, f.Idles == 0)
		f.Idles, f.Burst = f.Idles+1, f.Last+gap
	}
}

func (f *state) endBurst() {
	if active := f.Last - f.Burst; active > 0 {
		f.Active.add(active, f.Actives == 0)
		f.Actives++
	}
}

func (f *state) extendRun(side uint8, payload int64) {
	r := &f.Run
	if r.Side != side || f.Last-r.Last > bulkGap || r.Packets == 0 {
		f.endRun()
		*r = Run{Start: f.Last, Side: side}
	}
	r.Last, r.Bytes, r.Packets = f.Last, r.Bytes+payload, r.Packets+1
}

func (f *state) endRun() {
	if r, s := &f.Run, &f.Events[f.Run.Side&1]; r.Packets >= bulkPackets {
		s.Bulks++
		s.Bulk = Bulk{s.Bulk.Packets + int64(r.Packets), s.Bulk.Bytes + r.Bytes, s.Bulk.Duration + r.Last - r.Start}
	}
}

func (f *state) addDNS(h *packet.Header) {
	if f.DNSBytes == [2]uint32{} {
		f.DNSID, f.DNSType = h.DNSID(), h.DNSType()
	}
	if h.Traits&packet.DNSResponse == 0 {
		if f.DNSBytes[0] == 0 {
			f.DNSBytes[0] = h.DNSBytes()
		}
	} else if f.DNSBytes[1] == 0 {
		f.DNSBytes[1], f.DNSTTL = h.DNSBytes(), h.DNSTTL()
	}
}

// finish completes the row. A connection that has closed gives that as its
// reason, unless it is evicted while stray packets could still join it.
func (f *state) finish(why reason) {
	f.endRun()
	f.endBurst()
	if f.Reason = why; f.Closed != open && why != byEviction {
		f.Reason = f.Closed
	}
}
