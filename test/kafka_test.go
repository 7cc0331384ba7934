package test

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"weir/internal/broker"
	"weir/internal/testenv"
)

// TestATopicGivesTheRowsOfItsCapture needs Go alone.
func TestATopicGivesTheRowsOfItsCapture(t *testing.T) {
	binary, dir := testenv.Weir(t), t.TempDir()
	weir := func(args ...string) {
		t.Helper()
		if out, err := exec.CommandContext(t.Context(), binary, args...).CombinedOutput(); err != nil {
			t.Fatalf("weir %s: %v\n%s", strings.Join(args, " "), err, out)
		}
	}
	// rows returns the sorted lines of both views, headings included.
	rows := func(input ...string) (lines []string) {
		t.Helper()
		out := t.TempDir()
		weir(append([]string{"extract", "--format", "csv", "-o", out}, input...)...)
		err := filepath.WalkDir(out, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".csv" {
				return err
			}
			data, err := os.ReadFile(path)
			for line := range bytes.Lines(data) {
				lines = append(lines, string(line))
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		slices.Sort(lines)
		return lines
	}
	b, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })

	capture := filepath.Join(dir, "traffic.pcap")
	weir("simulate", "--packets", "100000", "-o", capture)
	want := rows(capture)
	if len(want) < 1000 {
		t.Fatalf("the capture gives only %d rows", len(want))
	}
	for _, partitions := range []int{1, 2, 8} {
		topic := b.Location(fmt.Sprintf("p%d?partitions=%[1]d", partitions))
		weir("replay", capture, "--to", topic)
		if got := rows(topic, "--until-end"); !slices.Equal(got, want) {
			t.Errorf("%d partitions give other rows than the file: %d against %d", partitions, len(got), len(want))
		}
	}
}
