package files_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/capture/files"
	"weir/internal/testenv"
	. "weir/internal/testpacket"
)

func traffic(n, size int) (records []capture.Record) {
	for i := range n {
		records = append(records, At(time.Duration(i)*30*time.Millisecond, Client.To(Server).Seq(uint32(i)*2654435761).Data(size)))
	}
	return records
}

func read(o files.Options, paths ...string) ([]capture.Record, capture.Report, error) {
	source, err := o.Open(paths...)
	if err != nil {
		return nil, capture.Report{}, err
	}
	all, err := Drain(context.Background(), source)
	return all.Records, source.Report(), errors.Join(err, source.Close())
}

func compress(t *testing.T, kind string, data []byte) []byte {
	var out bytes.Buffer
	var w io.WriteCloser
	var err error
	switch kind {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "zstd":
		w, err = zstd.NewWriter(&out)
	case "xz":
		w, err = xz.NewWriter(&out)
	}
	if err != nil {
		t.Fatal(err)
	}
	if _, err := w.Write(data); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func TestCompressionIsKnownByContent(t *testing.T) {
	want := traffic(3000, 100)
	plain := Pcap(want...)
	for _, kind := range []string{"gzip", "zstd", "xz"} {
		// Two streams in a row, as cat and parallel compressors write them.
		packed := slices.Concat(compress(t, kind, plain[:5000]), compress(t, kind, plain[5000:]))
		got, report, err := read(files.Options{}, File(t, "capture.pcap", packed))
		if err != nil || !cmp.Equal(want, got) || report.Inputs[0].Format != "pcap, "+kind {
			t.Errorf("%s: %d packets, %+v, error %v", kind, len(got), report, err)
		}
		got, report, err = read(files.Options{}, File(t, "cut", packed[:len(packed)*3/4]))
		if err != nil || len(got) < 500 || !cmp.Equal(want[:len(got)], got) || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "cut: cut short") {
			t.Errorf("%s, cut short: %d packets, %+v, error %v", kind, len(got), report, err)
		}
		packed[len(packed)/2] ^= 0x55
		if _, report, err = read(files.Options{}, File(t, "flipped", packed)); !strings.Contains(fmt.Sprint(err, report.Warnings), "flipped: ") {
			t.Errorf("%s with a wrong byte: error %v", kind, err)
		}
	}
}

func TestAnySplitGivesTheSameStream(t *testing.T) {
	root := t.TempDir()
	testenv.Check(t, func(t *rapid.T) {
		want := traffic(rapid.IntRange(1, 150).Draw(t, "packets"), rapid.SampledFrom([]int{0, 2000}).Draw(t, "size"))
		parts, at := make([][]capture.Record, 6), 0
		stay := rapid.SampledFrom([]int{1, 30}).Draw(t, "stay")
		for _, rec := range want {
			if rapid.IntRange(1, stay).Draw(t, "switch") == stay {
				at = rapid.IntRange(0, len(parts)-1).Draw(t, "file")
			}
			parts[at] = append(parts[at], rec)
		}
		for i, part := range parts {
			if err := os.WriteFile(filepath.Join(root, fmt.Sprint(i)), Pcap(part...), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		got, report, err := read(files.Options{}, root)
		if err != nil || !slices.EqualFunc(want, got, same) || report.Clock != (capture.Disorder{}) {
			t.Fatalf("%d of %d packets, %+v, error %v", len(got), len(want), report, err)
		}
	})
}

func same(a, b capture.Record) bool { return a.Time == b.Time && bytes.Equal(a.Data, b.Data) }

func TestAWildTimestampHoldsNoFileBack(t *testing.T) {
	var even, odd []capture.Record
	for pair := range slices.Chunk(traffic(400, 0), 2) {
		even, odd = append(even, pair[0]), append(odd, pair[1])
	}
	even[20].Time += int64(1000 * time.Hour)
	got, report, err := read(files.Options{}, File(t, "even", Pcap(even...)), File(t, "odd", Pcap(odd...)))
	if err != nil || len(got) != 400 || report.Clock != (capture.Disorder{Wild: 1}) {
		t.Errorf("%d packets, %+v, error %v", len(got), report.Clock, err)
	}
}

func TestDirectoriesLeaveOutWhatIsNoCapture(t *testing.T) {
	path := File(t, "a.pcap", Pcap(traffic(3, 0)...))
	dir := filepath.Dir(path)
	for name, content := range map[string]string{"README": "notes", "new.pcap": "", ".hidden": "x"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, report, err := read(files.Options{}, dir, path)
	if err != nil || len(got) != 3 || len(report.Warnings) != 3 {
		t.Errorf("%d packets, warnings %q, error %v", len(got), report.Warnings, err)
	}
	if _, _, err := read(files.Options{}, path, t.TempDir()); err == nil || !strings.Contains(err.Error(), "holds no pcap") {
		t.Errorf("an empty directory gave %v", err)
	}
}

func TestDamageStopsTheRunUnlessSalvaged(t *testing.T) {
	records := traffic(2000, 0)
	broken := File(t, "broken.pcap", append(Pcap(records[:1000]...), bytes.Repeat([]byte{0xee}, 100)...))
	next := File(t, "next.pcap", Pcap(records[1000:]...))
	if _, _, err := read(files.Options{}, broken, next); err == nil || !strings.Contains(err.Error(), "broken.pcap: damaged at byte 76024") {
		t.Errorf("got %v", err)
	}
	if got, report, err := read(files.Options{Salvage: true}, broken, next); err != nil || len(got) != 2000 || report.Inputs[0].Damage == "" {
		t.Errorf("%d packets, %+v, error %v", len(got), report, err)
	}
}

func TestAQuietPipeDeliversAndCanBeInterrupted(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	os.Stdin = r
	if _, err := w.Write(Pcap(traffic(5, 0)...)); err != nil {
		t.Fatal(err)
	}
	source, err := files.Open(files.Stdin)
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	ctx, cancel := context.WithCancel(t.Context())
	for n := 0; n < 5; {
		chunk, err := source.Next(ctx)
		if n += len(chunk.Records); err != nil {
			t.Fatal(err)
		}
	}
	go cancel()
	if _, err := source.Next(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func ExampleOpen() {
	source, err := files.Open("monday.pcap.gz", "tuesday/")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer source.Close()
	for {
		chunk, err := source.Next(context.Background())
		if err != nil {
			break // io.EOF, or what went wrong
		}
		fmt.Println(len(chunk.Records), "packets")
	}
}
