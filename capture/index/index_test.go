package index

import (
	"bytes"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/pcap"
	"weir/internal/store"
	"weir/internal/testpacket"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// blocksOf gives a builder full blocks, each from a host and port of its own, and returns their size.
func blocksOf(b *Builder, blocks int) (size int64) {
	for i := range blocks {
		from := testpacket.End{AddrPort: netip.AddrPortFrom(host(i), uint16(1000+i))}
		rec := testpacket.At(time.Duration(i)*time.Second, from.To(testpacket.Server))
		b.Add(b.end, slices.Repeat([]capture.Record{rec}, blockPackets))
		size = pcap.RecordSize(&rec) * blockPackets
	}
	return size
}

func host(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }

func from(i int) *match.Query { return &match.Query{Any: []match.Match{{Src: match.Host(host(i))}}} }

func stretch(first, blocks int, size int64) Stretch {
	return Stretch{pcap.Position{Offset: 24 + int64(first)*size, Preamble: testpacket.Pcap()}, 24 + int64(first+blocks)*size}
}

func opened(content []byte) (*Index, error) {
	x := &Index{Size: int64(len(content)), file: memory{bytes.NewReader(content)}}
	return x, x.readSummary()
}

type memory struct{ *bytes.Reader }

func (memory) Close() error { return nil }

func TestEachBlockIsFoundAcrossSections(t *testing.T) {
	const blocks = maxBlocks + 100
	b := NewBuilder()
	size := blocksOf(b, blocks)
	must(t, b.w.finish(stamp{}, pcap.StyleOf(nil)))
	x, err := opened(b.index.Bytes())
	must(t, errors.Join(err, x.Check()))
	expect := func(q *match.Query, gap int64, want ...Stretch) {
		t.Helper()
		if got, err := x.Find(q, gap); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%+v: got %v, %v, want %v", q, got, err, want)
		}
	}
	for i := range blocks {
		expect(from(i), 0, stretch(i, 1, size))
	}
	expect(from(blocks), 0)
	expect(&match.Query{Any: []match.Match{{DstPorts: match.Only(80)}}}, 0, stretch(0, blocks, size))
	apart := &match.Query{Any: []match.Match{{SrcPorts: []match.Range{{Low: 1003, High: 1004}, {Low: 1006, High: 1006}}}}}
	expect(apart, 0, stretch(3, 2, size), stretch(6, 1, size))
	expect(apart, size, stretch(3, 4, size))
	start := testpacket.Epoch.UnixNano()
	expect(&match.Query{From: start + 2047e9, To: start + 2049e9}, 0, stretch(2047, 2, size))
}

func sample(t testing.TB) []byte {
	content, err := os.ReadFile("testdata/v1.weir-index")
	must(t, err)
	return content
}

// The sample is of blocksOf three, and then of a DNS query over IPv6.
func TestVersion1IsRead(t *testing.T) {
	x, err := opened(sample(t))
	must(t, errors.Join(err, x.Check()))
	const size = (16 + 60) * blockPackets
	last := []Stretch{{pcap.Position{Offset: 24 + 3*size, Preamble: testpacket.Pcap()}, 24 + 3*size + 16 + 72}}
	for _, c := range []struct {
		q    *match.Query
		want []Stretch
	}{
		{from(1), []Stretch{stretch(1, 1, size)}},
		{&match.Query{IDs: []string{"1:sH+XK6f7DLezGVDX3EcKVxKLTfI="}}, last},
		{&match.Query{Any: []match.Match{{Src: match.Host(netip.MustParseAddr("2001:db8::1")), DstPorts: match.Only(53), Protocols: match.Protocols{17}}}}, last},
	} {
		if got, err := x.Find(c.q, 0); err != nil || !reflect.DeepEqual(got, c.want) {
			t.Errorf("%+v: got %v, %v", c.q, got, err)
		}
	}
}

func TestANewerVersionIsRefused(t *testing.T) {
	content := sample(t)
	content[len(content)-len(magic)-4]++
	if _, err := opened(content); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

func TestEveryDamagedByteIsNoticed(t *testing.T) {
	content := sample(t)
	for i := len(magic); i < len(content); i++ {
		for _, damaged := range [][]byte{content[:i], slices.Concat(content[:i], []byte{content[i] ^ 1}, content[i+1:]), slices.Concat(content[:i], content[i+1:])} {
			if x, err := opened(damaged); err == nil && x.Check() == nil {
				t.Fatalf("damage at byte %d of %d passes", i, len(content))
			}
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add(sample(f))
	x, err := opened(sample(f))
	must(f, err)
	end := x.directory.offset + x.directory.size
	parts := []extent{x.directory, {end, x.Size - int64(trailerSize) - end}}
	must(f, x.sections(func(s *section) error {
		parts = append(parts, s.blocks)
		for _, p := range s.pages {
			parts = append(parts, p.extent)
		}
		return nil
	}))
	f.Fuzz(func(t *testing.T, content []byte) {
		content = slices.Clone(content)
		for _, p := range parts { // or nothing would get past the checksums
			if p.offset+p.size <= int64(len(content)) {
				seal(content[:p.offset+p.size-4], int(p.offset))
			}
		}
		x, err := opened(content)
		if err != nil {
			return
		}
		_ = x.Check()
		for _, q := range []*match.Query{{}, from(1), {Any: []match.Match{{Dst: []netip.Prefix{netip.MustParsePrefix("::/0")}}}, Fragments: true}} {
			found, _ := x.Find(q, 0)
			if slices.ContainsFunc(found, func(s Stretch) bool { return s.Offset < 0 || s.End < 0 }) {
				t.Fatal(found)
			}
		}
	})
}

// write indexes a file as if reading it gave some content.
func write(t *testing.T, path string, content []byte) fs.FileInfo {
	info, err := os.Stat(path)
	must(t, err)
	_, err = Write(t.Context(), Beside(store.Local, info), Path(path), Capture{Reader: bytes.NewReader(content), Info: info})
	must(t, err)
	return info
}

func TestACaptureThatIsLongerThanListedIsNotTrustedToStaySo(t *testing.T) {
	path := testpacket.File(t, "a.pcap", testpacket.Pcap())
	info := write(t, path, testpacket.Pcap(testpacket.At(0, testpacket.Client.To(testpacket.Server))))
	if _, err := Open(store.Local, Path(path), info); !errors.Is(err, ErrStale) {
		t.Error(err)
	}
}

func TestAnIndexIsNoMoreReadableThanItsCapture(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no modes")
	}
	for _, mode := range []fs.FileMode{0o600, 0o640, 0o604, 0o644} {
		path := testpacket.File(t, "a.pcap", testpacket.Pcap())
		must(t, os.Chmod(path, mode))
		write(t, path, testpacket.Pcap())
		if info, err := os.Stat(Path(path)); err != nil || info.Mode()&0o044&^mode != 0 {
			t.Errorf("a capture of %v has an index of %v, %v", mode, info.Mode(), err)
		}
	}
}

func TestAnEditThatKeepsSizeAndTimeMakesItStale(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only there is the change time read")
	}
	path := testpacket.File(t, "a.pcap", testpacket.Pcap(testpacket.At(0, testpacket.Client.To(testpacket.Server))))
	before := write(t, path, testpacket.Pcap())
	after, err := os.Stat(path)
	must(t, err)
	for changeTime(after) == changeTime(before) { // the kernel's clock is coarse
		must(t, os.WriteFile(path, testpacket.Pcap(testpacket.At(0, testpacket.Server.To(testpacket.Client))), 0o600))
		must(t, os.Chtimes(path, time.Time{}, before.ModTime()))
		after, err = os.Stat(path)
		must(t, err)
	}
	if _, err := Open(store.Local, Path(path), after); !errors.Is(err, ErrStale) {
		t.Error(err)
	}
}

func TestABuilderThatMissedRecordsSavesNothing(t *testing.T) {
	rec := testpacket.At(0, testpacket.Client.To(testpacket.Server))
	path := testpacket.File(t, "a.pcap", testpacket.Pcap(rec, rec))
	for _, offset := range []int64{24, 24 + pcap.RecordSize(&rec)} {
		b := NewBuilder()
		b.Add(offset, []capture.Record{rec})
		if err := b.Save(store.Local, path); err == nil {
			t.Errorf("one of two records, at %d, was enough", offset)
		}
	}
}
