package window

import "weir/capture/packet"

// A lane remembers recent connections and sources in caches of a fixed size.
// Hashes and replacement are fixed too, so that what a lane forgets depends on
// its own packets alone.
type lane struct {
	Connections [][ways]connection
	Sources     []source
	Sizes       []uint16 // by target, the payload that was last compared; then, by target, the last answer's network
}

func newLane() lane {
	return lane{make([][ways]connection, connectionSets), make([]source, sourceSlots), make([]uint16, 2*sizeSlots)}
}

func (l *lane) lastSize(h *packet.Header) *uint16 { return &l.Sizes[h.Dst.Hash(2)%sizeSlots] }

func (l *lane) lastNetwork(h *packet.Header) *uint16 {
	return &l.Sizes[sizeSlots+h.Dst.Hash(2)%sizeSlots]
}

const (
	connectionSets = 1 << 12
	ways           = 4
	sourceSlots    = 1 << 13
	sizeSlots      = 1 << 9

	// forget is the silence, in steps, after which a connection or source is new again.
	forget = 60 * second
)

// Times in a lane are a Counting's own count of steps, which is never 0.

type connection struct {
	ID   uint32
	Born uint32
	Ends [2]end
}

// An end is what one side of a connection has sent.
type end struct {
	Last    uint32 // when
	Slot    uint16 // its peer's slot then
	Ack     uint16 // its last ackMark
	Counted uint16 // when it last counted towards Connections10
	Packets uint8  // up to 255
	Sent    sent
}

type sent uint8

const (
	sentSYN sent = 1 << iota
	sentACK
	sentData
	sentClose
	sentNews  // data, since the other side's last step
	heardNews // it has had data since it last pushed some
	sentFirst // it began the connection
)

// sentBy says what each kind of packet shows.
var sentBy = [kinds]sent{SYN: sentSYN, BareACK: sentACK, TCPData: sentACK | sentData | sentNews, FIN: sentClose, RST: sentClose}

func (c *connection) last() uint32 { return max(c.Ends[0].Last, c.Ends[1].Last) }

func (c *connection) begin(id, now uint32) {
	*c = connection{}
	c.ID, c.Born = id, now
}

// wayOf returns the entry that has an id, or else 0. It has no branch to mispredict.
func wayOf(set *[ways]connection, id uint32) uint32 {
	has := func(way int) uint32 { return uint32((uint64(set[way].ID^id) - 1) >> 63) }
	return has(1) + 2*has(2) + 3*has(3)
}

// place returns the entry for an id, a blank one if it is unknown or forgotten.
func place(set *[ways]connection, id, now uint32) *connection {
	c := &set[wayOf(set, id)%ways]
	if c.ID != id {
		least := ^uint32(0)
		for i := range set {
			if worth := set[i].worth(now); worth < least {
				c, least = &set[i], worth
			}
		}
	}
	if c.ID != id || now-c.last() > forget {
		c.begin(id, now)
	}
	return c
}

// worth orders a set for replacement: a flood of first packets replaces its own
// entries, and leaves the conversations.
func (c *connection) worth(now uint32) uint32 {
	age := now - c.last()
	switch a, b := &c.Ends[0], &c.Ends[1]; {
	case c.ID == 0 || age > forget || age > second && (a.Sent|b.Sent)&sentClose != 0:
		return 0
	case max(a.Packets, b.Packets) > 1:
		return 2*forget - age
	}
	return 1 + (forget-age)/2
}

// A source is one address's traffic to another.
type source struct {
	ID, Last  uint32
	Counted10 uint32
	Counted1  uint16
	Held      uint8 // connections since Counted10, up to hoard
	Hoards    bool  // it has reached that, now or in the 10 s before
}

// hoard is more connections than a browser opens to one server.
const hoard = 12

// ackMark keeps enough of an acknowledgement number to tell whether it moved,
// and whether it jumped: its top 4 bits, over its low 12.
func ackMark(ack uint32) uint16 { return uint16(ack>>28<<12 | ack&0xfff) }
