package pcap

import (
	"encoding/binary"
	"math/bits"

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

// classic parses the original pcap format.
type classic struct {
	order
	unit    int64 // nanoseconds in one unit of a timestamp's fraction
	header  int
	link    capture.Link
	started bool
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
	if !c.started {
		if len(data) < fileHeader {
			return records, 0, nil
		}
		// The upper half of the link field describes checksums. The snap
		// length is ignored, since writers break their own.
		c.link, c.started, at = capture.Link(c.u32(data[20:])), true, fileHeader
		if err := c.link.Check(); err != nil {
			return records, 0, err
		}
	}
	o, header, unit, link := c.order, c.header, c.unit, c.link
	for at+header <= len(data) {
		h := (*[recordHeader]byte)(data[at:])
		seconds, fraction, captured, wire := o.u32(h[0:]), o.u32(h[4:]), o.u32(h[8:]), o.u32(h[12:])
		if captured > MaxPacket {
			return records, at, damaged("a packet claims %d bytes, and the limit is %d", captured, MaxPacket)
		}
		if seconds|fraction|captured|wire == 0 {
			return records, at, errZeros()
		}
		end := at + header + int(captured)
		if end > len(data) {
			break
		}
		records = append(records, capture.Record{
			Data: data[at+header : end : end],
			Time: min(int64(seconds)*1e9+int64(fraction)*unit, maxSeconds*1e9),
			Wire: max(wire, captured),
			Link: link,
		})
		at = end
	}
	return records, at, nil
}
