package queue_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"weir/infer/queue"
	"weir/internal/testenv"
)

func must(t interface{ Fatal(...any) }, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func texts(items []queue.Item) (all []string) {
	for _, item := range items {
		all = append(all, string(item.Text))
	}
	return all
}

// Whatever writers push, read, acknowledge and leave, each line that was not acknowledged comes out once more.
func TestNoLineIsLostOrRepeated(t *testing.T) {
	root := t.TempDir()
	testenv.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		type member struct {
			*queue.Queue
			read []queue.Item
		}
		join := func() member {
			q, err := queue.Open(dir, 0)
			must(t, err)
			return member{Queue: q}
		}
		members, waiting := []member{join(), join()}, map[string]bool{}
		next := func(m *member, bytes int64) {
			items, err := m.Next(bytes)
			must(t, err)
			m.read = append(m.read, items...)
		}
		ack := func(m *member, n int) {
			for _, text := range texts(m.read[:n]) {
				if !waiting[text] {
					t.Fatalf("%q came twice", text)
				}
				delete(waiting, text)
			}
			must(t, m.Ack(m.read[:n]))
			m.read = m.read[n:]
		}
		for i := range 40 {
			switch m := &members[rapid.IntRange(0, 1).Draw(t, "member")]; rapid.IntRange(0, 9).Draw(t, "action") {
			case 0, 1, 2, 3:
				waiting[strconv.Itoa(i)] = true
				must(t, m.Push([]byte(strconv.Itoa(i))))
			case 4, 5:
				next(m, rapid.Int64Range(1, 10).Draw(t, "bytes"))
			case 6, 7:
				ack(m, rapid.IntRange(0, len(m.read)).Draw(t, "acked"))
			case 8:
				must(t, m.Close())
				if m != &members[0] {
					must(t, members[0].Adopt())
				}
				*m = join()
			case 9:
				must(t, m.Adopt())
			}
		}
		last := &members[1]
		must(t, errors.Join(members[0].Close(), last.Adopt()))
		if lines, _ := last.Depth(); lines != int64(len(waiting)) {
			t.Fatalf("depth %d, with %v waiting", lines, waiting)
		}
		next(last, 1<<20)
		ack(last, len(last.read))
		if must(t, last.Close()); len(waiting) > 0 || len(queue.Holding(dir)) > 0 {
			t.Fatalf("lost %v, left %v", waiting, queue.Holding(dir))
		}
	})
}

func TestATemporaryQueueSpillsInOrderUpToItsLimit(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	const lines = 40
	q, line := queue.Temporary(lines<<20), func(i int) []byte { return bytes.Repeat([]byte{'0' + byte(i)}, 1<<20-1) }
	for i := range lines {
		must(t, q.Push(line(i)))
	}
	if err := q.Push([]byte("x")); !errors.Is(err, queue.ErrFull) {
		t.Errorf("past the limit: %v", err)
	}
	for i := range lines {
		items, err := q.Next(1)
		if err != nil || len(items) != 1 || !bytes.Equal(items[0].Text, line(i)) {
			t.Fatalf("line %d: %d items, %v", i, len(items), err)
		}
		must(t, q.Ack(items))
	}
	must(t, errors.Join(q.Push([]byte("x")), q.Close()))
	if left, _ := os.ReadDir(os.TempDir()); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

// The sample has an acknowledged line, two that wait, and one that a crash cut short.
func TestStoredQueues(t *testing.T) {
	for cursor, want := range map[string]string{
		"":                     `{"n":2} {"n":3} new`,
		"\x00\x00 damaged":     `{"n":1} {"n":2} {"n":3} new`,
		"weir queue 2 unknown": "queue of version 2",
	} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
		if cursor != "" {
			must(t, os.WriteFile(filepath.Join(dir, "0", "cursor"), []byte(cursor), 0o600))
		}
		q, err := queue.Open(dir, 0)
		if err != nil {
			if !strings.Contains(err.Error(), want) {
				t.Error(err)
			}
			continue
		}
		must(t, q.Push([]byte("new")))
		items, err := q.Next(1 << 20)
		if must(t, errors.Join(err, q.Close())); !slices.Equal(texts(items), strings.Fields(want)) {
			t.Errorf("cursor %q gives %q", cursor, texts(items))
		}
	}
}

func FuzzOpen(f *testing.F) {
	f.Add([]byte("weir queue 1 segment 00000000000000000001 offset 00000000000000000002\n"), []byte("a\nb\nc"))
	f.Fuzz(func(t *testing.T, cursor, segment []byte) {
		dir := t.TempDir()
		must(t, errors.Join(os.Mkdir(dir+"/0", 0o700), os.WriteFile(dir+"/0/cursor", cursor, 0o600), os.WriteFile(dir+"/0/000000000001.jsonl", segment, 0o600)))
		q, err := queue.Open(dir, 0)
		if err != nil {
			return
		}
		defer q.Close()
		lines, _ := q.Depth()
		items, err := q.Next(1 << 30)
		if must(t, errors.Join(err, q.Ack(items))); int64(len(items)) != lines {
			t.Errorf("%d items at depth %d", len(items), lines)
		}
	})
}
