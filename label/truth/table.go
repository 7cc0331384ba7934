// Package truth imports published ground truth, which labels single
// conversations at single times, and finds the rows that a packet belongs to.
package truth

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"runtime/debug"
	"slices"
	"sort"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"weir/capture/packet"
	"weir/label/internal/class"
	"weir/label/internal/key"
)

// MaxLines is the most lines that the files of one table may have together.
const MaxLines = 200_000_000

// A File is one imported file.
type File struct {
	Name   string
	Format string
	Rows   int
	// Unreadable rows are left out. Problem describes the first.
	Unreadable int
	Problem    string
	Zone       *time.Location // in which its times were read, if they had none
	before     uint32         // the lines of earlier files
}

// A Class is what some rows of one file say about their traffic.
type Class struct {
	Label, Detail string
	Attempted     bool
	File          int
}

// A row takes 24 bytes, so that 20 million fit beside a full flow table.
type row struct {
	key      key.Key
	packed   uint64 // from the top: start in Unix milliseconds, class, overlapped
	duration uint32 // milliseconds
	line     uint32 // counted from 0 through all files
}

const (
	classBits  = 19
	overlapped = 1 // an earlier row of the conversation lasts beyond this one's start
	blockRows  = 1 << 16
	noRow      = math.MaxUint32 // the class of a line that is not a row
)

func (r *row) start() int64  { return int64(r.packed >> (classBits + 1)) }
func (r *row) end() int64    { return r.start() + int64(r.duration) }
func (r *row) class() uint32 { return uint32(r.packed>>1) & (1<<classBits - 1) }

// A Table holds the rows of any number of files. Read them, then Seal it.
type Table struct {
	Files   []File
	Classes []Class
	kinds   []class.Kind // of each class
	numbers map[Class]uint32
	blocks  [][]row // until sealed

	rows    []row    // by conversation, then start
	buckets []uint32 // where the rows with each value of a key's top bits begin
	shift   uint
	filter  key.Filter
	lines   uint32
	classOf []uint32 // by line
	longest int64

	// By line: a packet matched the row; its conversation was seen at another time.
	matched, missed bitset
	mu              sync.Mutex
	misses          []miss // a sample
	missCount       uint64
}

// An entry is a row as an importer gives it.
type entry struct {
	tuple      packet.Tuple
	start, end time.Time // a packet is in the row if start <= its time < end
	class      Class
	line       int
}

// anyOther is the protocol of a row that says only that it is not TCP or UDP.
const anyOther = 0

// reduce drops what sources do not agree on: all ports but TCP's and UDP's, and
// the version of ICMP.
func reduce(t packet.Tuple) packet.Tuple {
	if t.IsICMP() {
		t.Protocol = packet.ICMP
	}
	if !ported(t.Protocol) {
		t.SrcPort, t.DstPort = 0, 0
	}
	return t
}

func ported(protocol uint8) bool { return protocol == packet.TCP || protocol == packet.UDP }

func (t *Table) add(e *entry, shift time.Duration) error {
	e.class.File = len(t.Files) - 1
	number, ok := t.numbers[e.class]
	if !ok {
		if number = uint32(len(t.Classes)); number == 1<<classBits {
			return fmt.Errorf("more than %d different labels", number)
		}
		c := e.class
		c.Label, c.Detail = strings.Clone(c.Label), strings.Clone(c.Detail)
		t.numbers[c] = number
		c.Label, c.Detail = Text(c.Label), Text(c.Detail)
		t.Classes, t.kinds = append(t.Classes, c), append(t.kinds, class.Of(c.Label))
	}
	tuple := reduce(e.tuple)
	start := max(e.start.Add(shift).UnixMilli(), 0)
	end := e.end.Add(shift + time.Millisecond - 1).UnixMilli()
	if n := len(t.blocks); n == 0 || len(t.blocks[n-1]) == blockRows {
		t.blocks = append(t.blocks, make([]row, 0, blockRows))
	}
	block := &t.blocks[len(t.blocks)-1]
	*block = append(*block, row{
		key: key.Of(&tuple), packed: uint64(start)<<(classBits+1) | uint64(number)<<1,
		duration: uint32(min(max(end-start, 1), math.MaxUint32)), line: t.Files[e.class.File].before + uint32(e.line-1),
	})
	return nil
}

// Seal makes the table ready for taggers.
func (t *Table) Seal() {
	count, large := 0, len(t.blocks) > 16
	for _, block := range t.blocks {
		count += len(block)
	}
	if large {
		debug.FreeOSMemory() // the readers' garbage must not lie beside both copies of the rows
	}
	width := bits.Len(uint(count / 4))
	t.shift, t.buckets = uint(63-width), make([]uint32, 1<<width+2)
	t.rows, t.classOf, t.filter = make([]row, count), slices.Repeat([]uint32{noRow}, int(t.lines)), key.NewFilter(count)
	t.matched, t.missed = make(bitset, t.lines/64+1), make(bitset, t.lines/64+1)
	for _, block := range t.blocks {
		for i := range block {
			t.buckets[t.bucket(block[i].key)+2]++
			t.classOf[block[i].line] = block[i].class()
		}
	}
	for i := 1; i < len(t.buckets); i++ {
		t.buckets[i] += t.buckets[i-1]
	}
	for _, block := range t.blocks {
		for _, r := range block {
			next := &t.buckets[t.bucket(r.key)+1]
			t.rows[*next] = r
			*next++
		}
	}
	t.blocks, t.numbers = nil, nil
	for b := range 1 << width {
		t.order(t.rows[t.buckets[b]:t.buckets[b+1]])
	}
	if large {
		debug.FreeOSMemory()
	}
}

func (t *Table) bucket(k key.Key) uint64 { return uint64(k) >> 1 >> (t.shift & 63) }

func (t *Table) order(rows []row) {
	slices.SortFunc(rows, func(a, b row) int {
		if c := cmp.Compare(a.key.Conversation(), b.key.Conversation()); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.start(), b.start()), cmp.Compare(a.line, b.line))
	})
	var reach int64
	for i := range rows {
		r := &rows[i]
		if i == 0 || rows[i-1].key.Conversation() != r.key.Conversation() {
			reach = 0
			t.filter.Add(uint64(r.key))
		}
		if reach > r.start() {
			r.packed |= overlapped
		}
		reach, t.longest = max(reach, r.end()), max(t.longest, int64(r.duration))
	}
}

// conversation returns a key's rows among those of its bucket.
func conversation(rows []row, k key.Key) []row {
	k = k.Conversation()
	from, to := 0, len(rows)
	if to > 16 {
		from = sort.Search(to, func(i int) bool { return rows[i].key.Conversation() >= k })
		return rows[from:sort.Search(to, func(i int) bool { return rows[i].key.Conversation() > k })]
	}
	for from < to && rows[from].key.Conversation() != k {
		from++
	}
	for from < to && rows[to-1].key.Conversation() != k {
		to--
	}
	return rows[from:to]
}

func (t *Table) rowsOf(k key.Key) []row {
	b := t.bucket(k)
	return conversation(t.rows[t.buckets[b]:t.buckets[b+1]], k)
}

type bitset []atomic.Uint64

func (s bitset) has(i uint32) bool { return s[i/64].Load()>>(i%64)&1 != 0 }

// set reports whether the bit was clear. It reads first, since workers share the words.
func (s bitset) set(i uint32) bool {
	return !s.has(i) && s[i/64].Or(1<<(i%64))>>(i%64)&1 == 0
}
