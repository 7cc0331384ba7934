// Package index keeps, beside a capture, which of its blocks hold which addresses,
// ports, protocols and flows. An index only rules blocks out, so whoever reads
// the others must still test each packet. docs/packets.md describes the format.
package index

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"math"
	"path/filepath"

	"github.com/cespare/xxhash/v2"

	"weir/internal/store"
)

const (
	version = 1
	magic   = "WEIRINDX"
	ending  = ".weir-index"
	// trailerSize holds the summary's size, the version and the magic.
	trailerSize = 4 + 4 + len(magic)

	// A posting is a key, and below it the number of a block in its section.
	blockBits = 11
	maxBlocks = 1 << blockBits
	pageSize  = 4 << 10
)

// The reasons for which an index that exists cannot be used.
var (
	ErrStale   = errors.New("the capture has changed since it was indexed")
	ErrDamaged = errors.New("the index is damaged")
	ErrNewer   = errors.New("the index is from a newer Weir")
)

// Path returns where a capture's index lies: beside it, and hidden, so that
// readers of the folder pass over it.
func Path(capturePath string) string {
	dir, name := filepath.Split(capturePath)
	return dir + "." + shorten(name) + ending
}

// PathIn returns where the index lies in a folder of indexes. The capture's
// location must be absolute.
func PathIn(dir, location string) string {
	return store.Join(dir, fmt.Sprintf(".%s-%016x%s", shorten(filepath.Base(location)), xxhash.Sum64String(location), ending))
}

// shorten leaves room in a file's name for what is added to it.
func shorten(name string) string {
	if len(name) <= 200 {
		return name
	}
	return fmt.Sprintf("%016x", xxhash.Sum64String(name))
}

// A stamp tells one state of a file from another without opening it. The change
// time catches a writer that puts the modification time back.
type stamp struct{ size, modified, changed int64 }

func stampOf(info fs.FileInfo) stamp {
	return stamp{info.Size(), info.ModTime().UnixNano(), changeTime(info)}
}

// A period is from the earliest to the latest of some packets' times.
type period struct{ first, last int64 }

var never = period{math.MaxInt64, math.MinInt64}

func (p *period) join(q period) { p.first, p.last = min(p.first, q.first), max(p.last, q.last) }

// A block is a run of whole records. It starts where the one before it ends.
type block struct {
	period
	offset, size int64
	preamble     int64 // which one it is read after
}

var le = binary.LittleEndian

// seal ends the part that starts at buf[from] with its checksum.
func seal(buf []byte, from int) []byte {
	return le.AppendUint32(buf, crc32.ChecksumIEEE(buf[from:]))
}

// unseal returns a part without its checksum.
func unseal(part []byte) ([]byte, error) {
	n := len(part) - 4
	if n < 0 || crc32.ChecksumIEEE(part[:n]) != le.Uint32(part[n:]) {
		return nil, ErrDamaged
	}
	return part[:n], nil
}

func appendNumbers(buf []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		buf = binary.AppendVarint(buf, n)
	}
	return buf
}

func appendBytes(buf, b []byte) []byte { return append(appendNumbers(buf, int64(len(b))), b...) }

// A decoder reads what those two wrote. After an error it gives zeros.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) fail() { d.rest, d.err = nil, cmp.Or(d.err, ErrDamaged) }

func (d *decoder) number() int64 {
	n, size := binary.Varint(d.rest)
	if size <= 0 {
		d.fail()
		return 0
	}
	d.rest = d.rest[size:]
	return n
}

// upTo reads a number that cannot be negative or above a limit.
func (d *decoder) upTo(limit int64) int64 {
	n := d.number()
	if n < 0 || n > limit {
		d.fail()
		return 0
	}
	return n
}

func (d *decoder) bytes() []byte {
	n := d.number()
	if n < 0 || n > int64(len(d.rest)) {
		d.fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
