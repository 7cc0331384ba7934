package pcap

import (
	"encoding/binary"
	"math"
	"math/bits"

	"weir/capture"
)

const (
	sectionBlock   = 0x0a0d0d0a
	interfaceBlock = 1
	obsoleteBlock  = 2
	simpleBlock    = 3
	enhancedBlock  = 6

	byteOrderMagic = 0x1a2b3c4d
	blockFrame     = 12 // type, length, and length again
	packetFields   = 20 // before the data of an enhanced or obsolete block

	optionResolution = 9
	optionOffset     = 14

	maxParsedBlock  = 2 * MaxPacket
	maxSkippedBlock = 1 << 30
	maxInterfaces   = 1 << 16
	// maxUndecodable packets may come before the first interface that can be decoded.
	maxUndecodable = 10_000
	// maxSeconds is in the year 2106, where pcap's own timestamps end.
	maxSeconds = math.MaxUint32
)

// nextGen parses pcapng.
type nextGen struct {
	order
	interfaces []iface
	last       int64  // simple blocks have no time, and take the one before them
	borrowed   bool   // one of them did
	head       []byte // the section and its interfaces, as blocks
	packets    int64
	decodable  bool
	refusal    error // the first link type that is not decoded
}

type iface struct {
	link       capture.Link
	snap       uint32
	resolution byte   // as its option has it
	perSec     uint64 // timestamp units in a second
	unit       uint64 // nanoseconds in a unit, or 0 if that is no whole number
	largest    uint64 // unit scales the timestamps below it
	offset     uint64 // seconds, in two's complement
}

func (*nextGen) name() string { return "pcapng" }

func (n *nextGen) finish() error {
	if n.decodable || n.packets == 0 {
		return nil
	}
	return n.refusal
}

func (n *nextGen) parse(data []byte, records []capture.Record) (_ []capture.Record, at int, err error) {
	for before := len(records); at+blockFrame <= len(data); before = len(records) {
		head := (*[blockFrame]byte)(data[at:])
		kind := n.u32(head[:])
		if kind == sectionBlock {
			if n.big = binary.BigEndian.Uint32(head[8:]) == byteOrderMagic; n.u32(head[8:]) != byteOrderMagic {
				return records, at, damaged("a section has no byte-order mark")
			}
		}
		length, parsed := n.u32(head[4:]), kind == enhancedBlock || kind <= simpleBlock || kind == sectionBlock
		switch {
		case kind == 0 && length == 0:
			return records, at, errZeros()
		case length < blockFrame || length%4 != 0 || length > maxSkippedBlock || parsed && length > maxParsedBlock:
			return records, at, damaged("a block claims %d bytes", length)
		}
		end := at + int(length)
		if end > len(data) {
			if !parsed {
				at = end
			}
			break
		}
		if again := n.u32(data[end-4:]); again != length {
			return records, at, damaged("a block starts with length %d and ends with length %d", length, again)
		}
		switch body := data[at+8 : end-4]; kind {
		case enhancedBlock, obsoleteBlock:
			records, err = n.packet(kind, body, records)
		case simpleBlock:
			records, err = n.simple(body, records)
		case interfaceBlock:
			err = n.describe(body)
		case sectionBlock:
			err = n.section(body)
		}
		if err != nil {
			return records, at, err
		}
		n.packets += int64(len(records) - before)
		at = end
	}
	if n.packets > maxUndecodable {
		err = n.finish()
	}
	return records, at, err
}

func (n *nextGen) section(body []byte) error {
	if len(body) < 16 {
		return damaged("a section header is too short")
	}
	if major := n.u16(body[4:]); major != 1 {
		return damaged("a section has pcapng version %d, and only 1 exists", major)
	}
	n.interfaces, n.head = n.interfaces[:0], n.appendSection(nil)
	return nil
}

func (n *nextGen) describe(body []byte) error {
	if len(body) < 8 {
		return damaged("an interface description is too short")
	}
	if len(n.interfaces) == maxInterfaces {
		return damaged("a section has more than %d interfaces", maxInterfaces)
	}
	f := iface{link: capture.Link(n.u16(body)), snap: n.u32(body[4:]), resolution: 6, perSec: 1e6}
	for options := body[8:]; len(options) >= 4; {
		code, size := n.u16(options), int(n.u16(options[2:]))
		if code == 0 || 4+size > len(options) {
			break
		}
		switch value := options[4 : 4+size]; {
		case code == optionResolution && size == 1:
			if f.resolution, f.perSec = value[0], resolution(value[0]); f.perSec == 0 {
				return damaged("an interface has the time resolution %#x, which 64 bits cannot hold", value[0])
			}
		case code == optionOffset && size == 8:
			f.offset = binary.LittleEndian.Uint64(value)
			if n.big {
				f.offset = binary.BigEndian.Uint64(value)
			}
		}
		options = options[min(4+(size+3)&^3, len(options)):]
	}
	if 1e9%f.perSec == 0 && f.offset == 0 {
		f.unit, f.largest = 1e9/f.perSec, maxSeconds*f.perSec
	}
	if f.link.Check() == nil {
		n.decodable = true
	} else if n.refusal == nil {
		n.refusal = &LinkError{f.link}
	}
	n.interfaces, n.head = append(n.interfaces, f), n.appendInterface(n.head, f)
	return nil
}

// resolution returns the units in a second, or 0 if they overflow.
func resolution(code byte) uint64 {
	if code&0x80 != 0 {
		return 1 << (code &^ 0x80)
	}
	if code > 19 {
		return 0
	}
	return uint64(math.Pow10(int(code)))
}

func (f *iface) nanoseconds(stamp uint64) int64 {
	if stamp < f.largest {
		return int64(stamp * f.unit)
	}
	hi, lo := bits.Mul64(stamp%f.perSec, 1e9)
	fraction, _ := bits.Div64(hi, lo, f.perSec)
	// Seconds wrap as in libpcap, so a file with a wrong unit keeps its intervals.
	seconds := uint32(stamp/f.perSec + f.offset)
	return min(int64(seconds)*1e9+int64(fraction), maxSeconds*1e9)
}

func (n *nextGen) packet(kind uint32, body []byte, records []capture.Record) ([]capture.Record, error) {
	if len(body) < packetFields {
		return records, damaged("a packet block is too short")
	}
	id, captured, wire := n.u32(body), n.u32(body[12:]), n.u32(body[16:])
	if kind == obsoleteBlock {
		id = uint32(n.u16(body))
	}
	if uint64(id) >= uint64(len(n.interfaces)) {
		return records, damaged("a packet is from interface %d, which is not described", id)
	}
	if captured > uint32(min(len(body)-packetFields, MaxPacket)) {
		return records, damaged("a packet claims %d bytes in a block of %d", captured, len(body)+blockFrame)
	}
	f, end := &n.interfaces[id], packetFields+int(captured)
	n.last = f.nanoseconds(uint64(n.u32(body[4:]))<<32 | uint64(n.u32(body[8:])))
	records = append(records, capture.Record{})
	r := &records[len(records)-1] // filled in place, since copying what was just stored stalls
	r.Data, r.Time, r.Wire, r.Link = body[packetFields:end:end], n.last, max(wire, captured), f.link
	return records, nil
}

func (n *nextGen) simple(body []byte, records []capture.Record) ([]capture.Record, error) {
	if len(body) < 4 || len(n.interfaces) == 0 {
		return records, damaged("a simple packet block is too short, or has no interface")
	}
	f, wire := &n.interfaces[0], n.u32(body)
	n.borrowed = n.borrowed || n.last != 0
	captured := min(wire, uint32(len(body)-4), MaxPacket)
	if f.snap != 0 {
		captured = min(captured, f.snap)
	}
	return append(records, capture.Record{Data: body[4 : 4+captured : 4+captured], Time: n.last, Wire: wire, Link: f.link}), nil
}
