package pcap

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"weir/capture"
)

const (
	magicMicros   = 0xa1b2c3d4
	magicNanos    = 0xa1b23c4d
	magicModified = 0xa1b2cd34 // Kuznetsov's, with eight more bytes a record

	fileHeader   = 24
	recordHeader = 16
)

// order is a file's byte order. Unlike binary.ByteOrder, its methods inline.
type order struct{ big bool }

func (o order) u16(b []byte) uint16 {
	if o.big {
		return binary.BigEndian.Uint16(b)
	}
	return binary.LittleEndian.Uint16(b)
}

func (o order) u32(b []byte) uint32 {
	if o.big {
		return binary.BigEndian.Uint32(b)
	}
	return binary.LittleEndian.Uint32(b)
}

// pair reads two 32-bit fields, the first into the low half.
func (o order) pair(b []byte) uint64 {
	v := binary.LittleEndian.Uint64(b)
	if o.big {
		return bits.RotateLeft64(bits.ReverseBytes64(v), 32)
	}
	return v
}

// classic parses the original pcap format.
type classic struct {
	order
	unit   int64 // nanoseconds in one unit of a timestamp's fraction
	header int
	link   capture.Link
	head   []byte // the file's header, once it is read
}

// newClassic returns nil if the magic number is not one of pcap's.
func newClassic(magic []byte) *classic {
	little := binary.LittleEndian.Uint32(magic)
	for i, m := range [...]uint32{little, bits.ReverseBytes32(little)} {
		c := classic{order: order{big: i == 1}, unit: 1000, header: recordHeader}
		switch m {
		case magicNanos:
			c.unit = 1
		case magicModified:
			c.header += 8
		case magicMicros:
		default:
			continue
		}
		return &c
	}
	return nil
}

func (*classic) name() string  { return "pcap" }
func (*classic) finish() error { return nil }

func (c *classic) parse(data []byte, records []capture.Record) ([]capture.Record, int, error) {
	at := 0
	if c.head == nil {
		if len(data) < fileHeader {
			return records, 0, nil
		}
		// The upper half of the link field describes checksums. The snap
		// length is ignored, since writers break their own.
		c.link, c.head, at = capture.Link(c.u32(data[20:])), slices.Clone(data[:fileHeader]), fileHeader
		if c.link.Check() != nil {
			return records, 0, &LinkError{c.link}
		}
	}
	for {
		records = slices.Grow(records, 1)
		room := records[len(records):cap(records)]
		n, used := c.scan(data[at:], room)
		if records, at = records[:len(records)+n], at+used; n < len(room) {
			break
		}
	}
	if at+c.header > len(data) {
		return records, at, nil
	}
	if captured := c.u32(data[at+8:]); captured > MaxPacket {
		return records, at, damaged("a packet claims %d bytes, and the limit is %d", captured, MaxPacket)
	}
	if [recordHeader]byte(data[at:]) == [recordHeader]byte{} {
		return records, at, errZeros()
	}
	return records, at, nil
}

// scan fills records up to the first that is not whole and sound. It makes no
// call and builds no temporary, which halves its time.
func (c *classic) scan(data []byte, records []capture.Record) (n, at int) {
	for ; n < len(records) && at+c.header <= len(data); n++ {
		h := data[at : at+recordHeader : at+recordHeader]
		stamp, sizes := c.pair(h), c.pair(h[8:])
		captured := uint32(sizes)
		end := at + c.header + int(captured)
		if end > len(data) || captured > MaxPacket || stamp|sizes == 0 {
			break
		}
		r := &records[n]
		r.Time = min(int64(uint32(stamp))*1e9+int64(stamp>>32)*c.unit, maxSeconds*1e9)
		r.Wire, r.Link = max(uint32(sizes>>32), captured), c.link
		r.Data, at = data[at+c.header:end:end], end
	}
	return n, at
}
