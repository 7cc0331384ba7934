package pcap_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/gopacket/pcapgo"

	"weir/capture"
	"weir/capture/pcap"
	. "weir/internal/testpacket"
)

var le, be = binary.LittleEndian, binary.BigEndian

func read(in io.Reader) (records []capture.Record, err error) {
	r, err := pcap.NewReader(in)
	if file, ok := in.(io.ReaderAt); ok && err == nil {
		r.Share(file)
		defer r.Close()
	}
	for err == nil {
		var b capture.Block
		err = r.Read(context.Background(), &b)
		records = append(records, b.Records...)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return records, err
}

func pack(order binary.ByteOrder, fields ...any) (b []byte) {
	for _, f := range fields {
		if n, ok := f.(int); ok {
			f = uint32(n)
		}
		b, _ = binary.Append(b, order, f)
	}
	return b
}

func classic(order binary.ByteOrder, magic uint32, snap int, fields ...any) []byte {
	return append(pack(order, magic, uint16(2), uint16(4), 0, 0, snap, 1), pack(order, fields...)...)
}

func block(order binary.ByteOrder, kind int, fields ...any) []byte {
	body := pack(order, fields...)
	body = append(body, make([]byte, -len(body)&3)...)
	return pack(order, kind, len(body)+12, body, len(body)+12)
}

func section(order binary.ByteOrder) []byte {
	return block(order, 0x0a0d0d0a, 0x1a2b3c4d, uint16(1), uint16(0), int64(-1))
}

func iface(order binary.ByteOrder, link capture.Link, options ...any) []byte {
	return block(order, 1, append([]any{link, uint16(0), 0}, options...)...)
}

func resolution(code byte) []any { return []any{uint16(9), uint16(1), [4]byte{code}} }

func enhanced(order binary.ByteOrder, id int, stamp uint64, data string) []byte {
	return block(order, 6, id, uint32(stamp>>32), uint32(stamp), len(data), len(data), []byte(data))
}

func record(at time.Duration, link capture.Link, data string, wire uint32) capture.Record {
	return capture.Record{Data: []byte(data), Time: int64(at), Wire: wire, Link: link}
}

var formats = map[string]struct {
	file []byte
	want []capture.Record
}{
	"microseconds":            {classic(le, 0xa1b2c3d4, 96, 1, 500, 2, 60, []byte("ab")), []capture.Record{record(1000500000, 1, "ab", 60)}},
	"big-endian nanoseconds":  {classic(be, 0xa1b23c4d, 96, 1, 500, 2, 60, []byte("ab")), []capture.Record{record(1000000500, 1, "ab", 60)}},
	"modified":                {classic(le, 0xa1b2cd34, 96, 1, 0, 2, 2, int64(0), []byte("ab")), []capture.Record{record(1e9, 1, "ab", 2)}},
	"more captured than sent": {classic(le, 0xa1b2c3d4, 96, 1, 0, 3, 2, []byte("abc")), []capture.Record{record(1e9, 1, "abc", 3)}},
	"case 19: records longer than the snap length": {
		classic(le, 0xa1b2c3d4, 1, 1, 0, 3, 3, []byte("abc"), 2, 0, 1, 1, []byte("d")),
		[]capture.Record{record(1e9, 1, "abc", 3), record(2e9, 1, "d", 1)},
	},
	"mixed links": {
		slices.Concat(section(le), iface(le, 1), iface(le, 276), iface(le, 127), enhanced(le, 0, 1, "a"), enhanced(le, 1, 2, "b"), enhanced(le, 2, 3, "c")),
		[]capture.Record{record(1000, 1, "a", 1), record(2000, 276, "b", 1), record(3000, 127, "c", 1)},
	},
	"any resolution": {
		slices.Concat(section(le), iface(le, 1, resolution(0x80|32)...), iface(le, 1, resolution(0x80|20)...), iface(le, 1, resolution(12)...), iface(le, 1, resolution(0)...),
			enhanced(le, 0, 3<<31, "a"), enhanced(le, 1, 3<<19, "a"), enhanced(le, 2, 1.5e12, "a"), enhanced(le, 3, 2, "a")),
		[]capture.Record{record(1.5e9, 1, "a", 1), record(1.5e9, 1, "a", 1), record(1.5e9, 1, "a", 1), record(2e9, 1, "a", 1)},
	},
	"sections in both orders, with an offset": {
		slices.Concat(section(le), iface(le, 1), enhanced(le, 0, 1, "a"), section(be), iface(be, 101, uint16(14), uint16(8), int64(7)), enhanced(be, 0, 1, "b")),
		[]capture.Record{record(1000, 1, "a", 1), record(7e9+1000, 101, "b", 1)},
	},
	"simple, obsolete and long unknown blocks": {
		slices.Concat(section(le), iface(le, 1), block(le, 2, 0, 0, 5, 1, 9, []byte("a")), block(le, 0xbad, make([]byte, 40_000)), block(le, 3, 2, []byte("bc"))),
		[]capture.Record{record(5000, 1, "a", 9), record(5000, 1, "bc", 2)},
	},
}

func TestFormats(t *testing.T) {
	for name, c := range formats {
		for _, in := range []io.Reader{bytes.NewReader(c.file), iotest.OneByteReader(bytes.NewReader(c.file)), iotest.DataErrReader(bytes.NewReader(c.file))} {
			got, err := read(in)
			if d := cmp.Diff(c.want, got); d != "" || err != nil {
				t.Errorf("%s: error %v\n%s", name, err, d)
			}
		}
	}
}

func TestEveryCutKeepsTheWholePackets(t *testing.T) {
	first, second := enhanced(le, 0, 1, "abcd"), enhanced(le, 0, 2, "efgh")
	for _, parts := range [][2][]byte{
		{classic(le, 0xa1b2c3d4, 96, 1, 0, 1, 1, []byte("a")), pack(le, 2, 0, 3, 3, []byte("bcd"))},
		{slices.Concat(section(le), iface(le, 1), first), second},
		{slices.Concat(section(le), iface(le, 1), first), block(le, 0xbad, make([]byte, 40))},
	} {
		for n := 1; n < len(parts[1]); n++ {
			got, err := read(bytes.NewReader(slices.Concat(parts[0], parts[1][:n])))
			if damage, ok := errors.AsType[*pcap.DamageError](err); !ok || !damage.CutShort || len(got) != 1 {
				t.Fatalf("cut after %d bytes: %d packets, error %v", n, len(got), err)
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	start := slices.Concat(section(le), iface(le, 1))
	for want, file := range map[string][]byte{
		"it is empty":                           nil,
		"not a pcap or pcapng capture":          []byte("label,start,end\n"),
		"editcap -F pcap":                       []byte("snoop\x00\x00\x00"),
		"link type 147 is not supported":        pcap.AppendHeader(nil, 147),
		"(802.11) is not supported; convert":    slices.Concat(section(le), iface(le, 105), enhanced(le, 0, 1, "a")),
		"byte 24: a packet claims 4000000000":   classic(le, 0xa1b2c3d4, 96, 1, 0, uint32(4e9), 60),
		"byte 48: a packet is from interface 3": slices.Concat(start, enhanced(le, 3, 1, "a")),
		"byte 48: a packet claims 99 bytes":     slices.Concat(start, block(le, 6, 0, 0, 0, 99, 99)),
		"cut short at byte 24: zeros":           classic(le, 0xa1b2c3d4, 96, make([]byte, 64)),
	} {
		if _, err := read(bytes.NewReader(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCase20HugeLengthAllocatesNothing(t *testing.T) {
	file := slices.Concat(section(le), iface(le, 1), pack(le, 6, uint32(0xfffffffc), 0, 0, 0, uint32(0xffffffdc)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := read(bytes.NewReader(file))
	runtime.ReadMemStats(&after)
	if damage, ok := errors.AsType[*pcap.DamageError](err); !ok || damage.CutShort || damage.Offset != 48 {
		t.Errorf("got %v, want damage at byte 48", err)
	}
	if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
		t.Errorf("allocated %d bytes", n)
	}
}

func TestWrittenFilesAreReadByUsAndByGopacket(t *testing.T) {
	var want []capture.Record
	for i, size := range []int{0, 1400, 60_000, 9} {
		want = append(want, At(time.Duration(i)*1001, Client.To(Server).Data(size)))
	}
	want = append(want, Raw(time.Second, capture.Ethernet, make([]byte, 262144)))
	var file bytes.Buffer
	w := pcap.NewWriter(&file, capture.Ethernet)
	for _, rec := range want {
		if err := w.Write(rec); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil || w.Write(Raw(0, capture.Raw)) == nil {
		t.Fatalf("flushing gave %v, or a second link type was taken", err)
	}
	if got, err := read(bytes.NewReader(file.Bytes())); err != nil || !cmp.Equal(want, got) {
		t.Errorf("read %d records back, error %v", len(got), err)
	}
	oracle, err := pcapgo.NewReader(&file)
	if err != nil {
		t.Fatal(err)
	}
	for _, rec := range want {
		if data, info, err := oracle.ReadPacketData(); err != nil || !bytes.Equal(data, rec.Data) || info.Timestamp.UnixNano() != rec.Time {
			t.Errorf("gopacket read %d bytes at %v, error %v", len(data), info.Timestamp, err)
		}
	}
}

func TestReadingAheadChangesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	file := slices.Concat(section(le), iface(le, 1))
	for i := range 5000 {
		size := random.IntN(3000)
		if i%700 == 699 {
			size = random.IntN(1 << 20)
			file = append(file, block(le, 0xbad, make([]byte, random.IntN(1<<20)))...)
		}
		file = append(file, enhanced(le, 0, uint64(i), strings.Repeat(string(rune('a'+i%26)), size))...)
	}
	for _, end := range []int{len(file), len(file) - 1, len(file) / 2} {
		want, wantErr := read(io.MultiReader(bytes.NewReader(file[:end])))
		got, err := read(bytes.NewReader(file[:end]))
		if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(err, wantErr) || (end == len(file)) != (len(got) == 5000) {
			t.Errorf("of %d bytes: %d records and error %v, want %d and %v", end, len(got), err, len(want), wantErr)
		}
	}
}

// FuzzRead holds the streaming reader, in small reads, to the parser of whole files.
func FuzzRead(f *testing.F) {
	for _, c := range formats {
		if len(c.file) < 1000 {
			f.Add(c.file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		streamed, streamErr := read(iotest.HalfReader(io.MultiReader(bytes.NewReader(file[:len(file)/3]), bytes.NewReader(file[len(file)/3:]))))
		for _, rec := range streamed {
			if rec.Time < 0 || int(rec.Wire) < len(rec.Data) {
				t.Fatalf("a record of %d bytes has time %d and length %d", len(rec.Data), rec.Time, rec.Wire)
			}
		}
		if whole, err := pcap.Parse(file, nil); err == nil && streamErr == nil && !cmp.Equal(whole, streamed, cmpopts.EquateEmpty()) {
			t.Fatalf("%d records whole, and %d streamed", len(whole), len(streamed))
		}
	})
}
