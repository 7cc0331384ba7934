package archive_test

import (
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/capture"
	"weir/capture/archive"
	"weir/capture/files"
	"weir/capture/index"
	"weir/internal/store"
	"weir/internal/testenv"
	"weir/internal/testpacket"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(err error) { must(0, err) }

var always time.Time

const start = 17_000_000_400 // a step at which a minute begins

func frame(step int64, n int) capture.Record {
	return capture.Record{Data: fmt.Appendf(nil, "frame %d", n), Time: step*int64(capture.Step) + int64(n), Wire: 60, Link: capture.Ethernet}
}

// steps has a packet in each of some steps after the start.
func steps(numbers ...int64) (c capture.Chunk) {
	for i, n := range numbers {
		c.Marks, c.Records = append(c.Marks, capture.Mark{At: i, Step: start + n}), append(c.Records, frame(start+n, i))
	}
	return c
}

func add(a *archive.Archive, track archive.Track, c capture.Chunk) {
	s := a.NewStream(track)
	check(s.Write(0, c))
	check(s.Seal())
}

// lines has one for each mark and packet. Packets of different link types may change places within a step.
func lines(c capture.Chunk) (all []string) {
	check(capture.Runs(c.Records, c.Marks, func(records []capture.Record) error {
		for _, r := range slices.SortedStableFunc(slices.Values(records), func(a, b capture.Record) int { return int(a.Link) - int(b.Link) }) {
			all = append(all, fmt.Sprintf("%d %d %d %s", r.Time, r.Link, r.Wire, r.Data))
		}
		return nil
	}, func(m capture.Mark) error {
		all = append(all, fmt.Sprint(m.Step-start, m.Restart))
		return nil
	}))
	return all
}

func read(a *archive.Archive, o archive.ReadOptions) (capture.Chunk, []string) {
	source := a.Read(must(a.List(always, always)), o)
	defer source.Close()
	return must(testpacket.Drain(context.Background(), source)), source.Report().Warnings
}

func marks(c capture.Chunk) string {
	return strings.Join(lines(capture.Chunk{Marks: slices.Collect(func(yield func(capture.Mark) bool) {
		for _, m := range c.Marks {
			yield(capture.Mark{Step: m.Step, Restart: m.Restart})
		}
	})}), ", ")
}

func drawChunks(t *rapid.T) (chunks []capture.Chunk, whole capture.Chunk) {
	step := int64(start)
	for range rapid.IntRange(1, 10).Draw(t, "chunks") {
		var c capture.Chunk
		for i := range rapid.IntRange(1, 6).Draw(t, "packets") {
			if gap := rapid.SampledFrom([]int64{0, 0, 0, 1, 1, 400, -700}).Draw(t, "gap"); gap != 0 || whole.Marks == nil {
				step += gap
				m := capture.Mark{At: i, Step: step, Restart: gap < 0 && whole.Marks != nil}
				c.Marks = append(c.Marks, m)
				m.At = len(whole.Records)
				whole.Marks = append(whole.Marks, m)
			}
			r := frame(step+rapid.SampledFrom([]int64{0, 0, 0, -3, 5000}).Draw(t, "disorder"), len(whole.Records))
			r.Link = rapid.SampledFrom([]capture.Link{capture.Ethernet, capture.Ethernet, capture.Ethernet, 105}).Draw(t, "link")
			c.Records, whole.Records = append(c.Records, r), append(whole.Records, r)
		}
		chunks = append(chunks, c)
	}
	return chunks, whole
}

func TestAStreamComesBackWholeAfterAnyCrashes(t *testing.T) {
	root := t.TempDir()
	testenv.Check(t, func(t *rapid.T) {
		dir := must(os.MkdirTemp(root, ""))
		defer os.RemoveAll(dir)
		a := must(archive.Create(dir))
		chunks, whole := drawChunks(t)
		s := a.NewStream(archive.Track{Probe: "../edge_1", Run: "A", Partitions: 1})
		var saved bytes.Buffer
		check(gob.NewEncoder(&saved).Encode(s.Copy()))
		for next, savedNext, crashes := 0, 0, 0; next < len(chunks); {
			check(s.Write(int64(next), chunks[next]))
			switch next++; rapid.SampledFrom([]string{"", "", "checkpoint", "quiet", "crash", "crash"}).Draw(t, "event") {
			case "checkpoint":
				saved.Reset()
				check(s.Sync())
				check(gob.NewEncoder(&saved).Encode(s.Copy()))
				savedNext = next
			case "quiet":
				if !s.Repeating() {
					check(s.Seal())
				}
			case "crash":
				if crashes++; crashes > 3 {
					continue
				}
				if rapid.Bool().Draw(t, "synced") {
					check(s.Sync())
				}
				s.Abandon()
				for _, seg := range must(a.List(always, always)) {
					if !seg.Sealed { // a torn record
						f := must(os.OpenFile(filepath.Join(dir, seg.Path()), os.O_WRONLY|os.O_APPEND, 0))
						must(f.WriteString("torn"))
						check(f.Close())
					}
				}
				s, next = &archive.Stream{}, savedNext
				check(gob.NewDecoder(bytes.NewReader(saved.Bytes())).Decode(s))
				check(a.Resume(s))
			}
		}
		check(s.Seal())
		if got, warnings := read(a, archive.ReadOptions{}); !slices.Equal(lines(got), lines(whole)) || warnings != nil {
			t.Fatalf("got %q %q, want %q", lines(got), warnings, lines(whole))
		}
	})
}

func TestSegmentsAreOrdinaryPrivateAndIndexed(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	a := must(archive.Create(dir))
	add(a, archive.Track{Partitions: 1}, steps(0, 1, 700))
	plain := must(files.Open(dir))
	defer plain.Close()
	if got := must(testpacket.Drain(t.Context(), plain)); !slices.Equal(lines(got), lines(steps(0, 1, 700))) || len(plain.Report().Inputs) != 2 || plain.Report().Warnings != nil {
		t.Errorf("as files it gives %q, %+v", lines(got), plain.Report())
	}
	check(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		if filepath.Ext(path) == ".pcap" {
			check(must(index.Open(store.Local, index.Path(path), info)).Close())
		}
		return err
	}))
}

func TestRunsAreMergedOrFollowEachOther(t *testing.T) {
	a := must(archive.Create(t.TempDir()))
	add(a, archive.Track{Run: "A", Partition: 0, Partitions: 2}, steps(1, 3))
	add(a, archive.Track{Run: "A", Partition: 1, Partitions: 2}, steps(2, 3))
	add(a, archive.Track{Run: "B", Partition: 3, Partitions: 4}, steps(2, 4))
	add(a, archive.Track{Run: "C", Partition: 2, Partitions: 4}, steps(9))
	const want = "1 false, 2 false, 3 false, 4 false, 9 true"
	if shares := archive.Shares(must(a.List(always, always))); shares != 2 {
		t.Errorf("there are %d shares", shares)
	}
	for o, packets := range map[archive.ReadOptions]int{{}: 7, {Share: 0, Shares: 2}: 3, {Share: 1, Shares: 2}: 4} {
		got, _ := read(a, o)
		if marks(got) != want || len(got.Records) != packets || !slices.IsSortedFunc(got.Records, func(a, b capture.Record) int { return int(a.Time - b.Time) }) {
			t.Errorf("%+v gives %q", o, lines(got))
		}
	}
}

func TestAnOpenSegmentIsRead(t *testing.T) {
	a := must(archive.Create(t.TempDir()))
	s := a.NewStream(archive.Track{Partitions: 1})
	defer s.Abandon()
	check(s.Write(0, steps(0, 1, 1000, 1005)))
	check(s.Sync())
	if got, warnings := read(a, archive.ReadOptions{}); !slices.Equal(lines(got), lines(steps(0, 1, 1000, 1005))) || warnings != nil {
		t.Errorf("got %q, %q", lines(got), warnings)
	}
}

func TestLossAndDamageAreReported(t *testing.T) {
	dir := t.TempDir()
	a := must(archive.Create(dir))
	s := a.NewStream(archive.Track{Probe: "edge", Partitions: 1})
	s.Lost, s.Drops = 2, 30
	check(s.Write(0, steps(0, 1, 600)))
	check(s.Seal())
	first := must(a.List(always, always))[0]
	check(os.Truncate(filepath.Join(dir, first.Path()), first.Size-1))
	got, warnings := read(a, archive.ReadOptions{})
	if len(got.Records) != 2 || !slices.EqualFunc(warnings, []string{"its first 1 packets were kept", "dropped 30 packets, and 2 of its messages"}, strings.Contains) {
		t.Errorf("got %q, %q", lines(got), warnings)
	}
}

func TestATimeOrAFolderSelectsSegments(t *testing.T) {
	dir := t.TempDir()
	a := must(archive.Create(dir))
	add(a, archive.Track{Partitions: 1}, steps(0, 600, 1200, 36_000, 864_000))
	at := func(step int64) time.Time { return time.Unix(0, (start+step)*int64(capture.Step)) }
	all := must(a.List(always, always))
	if got := must(a.List(at(599), at(1200))); len(all) != 5 || !slices.Equal(got, all[:2]) {
		t.Errorf("got %v of %v", got, all)
	}
	hour := filepath.Join(dir, filepath.Dir(all[0].Path()))
	if got := must(must(archive.Open(hour)).List(always, always)); !slices.Equal(got, all[:3]) {
		t.Errorf("%s holds %v", hour, got)
	}
}

func TestRetentionDeletesOnlyWhatItIsToldTo(t *testing.T) {
	dir, now := t.TempDir(), time.Now()
	a := must(archive.Create(dir))
	s := a.NewStream(archive.Track{Partitions: 1})
	defer s.Abandon()
	check(s.Write(0, steps(0, 36_000, 72_000, 72_600)))
	check(s.Sync())
	all := must(a.List(always, always))
	check(os.Chtimes(filepath.Join(dir, all[0].Path()), now, now.Add(-2*time.Hour)))
	foreign := filepath.Join(dir, filepath.Dir(all[1].Path()), "mine.pcap")
	check(os.WriteFile(foreign, nil, 0o600))
	for i, c := range []struct {
		archive.Retention
		left int
	}{{archive.Retention{}, 4}, {archive.Retention{Age: time.Hour}, 3}, {archive.Retention{Size: 2 * all[0].Size}, 2}, {archive.Retention{Size: 1}, 1}} {
		must(a.Expire(c.Retention, now))
		if left := must(a.List(always, always)); len(left) != c.left || left[len(left)-1].Sealed {
			t.Errorf("case %d leaves %v", i, left)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, filepath.Dir(all[0].Path()))); err == nil {
		t.Error("an empty folder is left")
	}
	must(os.Stat(foreign))
}

func TestOtherFoldersAreRefused(t *testing.T) {
	for file, want := range map[string]string{"capture.pcap": "neither empty nor an archive", ".weir-archive.json": "format version 2"} {
		dir := t.TempDir()
		check(os.WriteFile(filepath.Join(dir, file), []byte(`{"version":2}`), 0o600))
		if _, err := archive.Create(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestVersion1Opens(t *testing.T) {
	late := steps(0, 5, 600)
	late.Records[1].Time -= int64(300 * time.Millisecond)
	if got, warnings := read(must(archive.Open("testdata/v1")), archive.ReadOptions{}); !slices.Equal(lines(got), lines(late)) || warnings != nil {
		t.Errorf("got %q, %q", lines(got), warnings)
	}
}

func TestAReplacedWriterChangesNothing(t *testing.T) {
	var replaced error
	a := must(archive.Create(t.TempDir()))
	s := a.Guarded(func() error { return replaced }).NewStream(archive.Track{Partitions: 1})
	defer s.Abandon()
	check(s.Write(0, steps(0)))
	check(s.Sync())
	before := must(a.List(always, always))
	replaced = fs.ErrClosed
	check(s.Write(1, steps(1))) // into its buffer
	if s.Sync() == nil || s.Seal() == nil || s.Write(2, steps(700)) == nil || !slices.Equal(must(a.List(always, always)), before) {
		t.Errorf("the archive holds %v, and held %v", must(a.List(always, always)), before)
	}
}
