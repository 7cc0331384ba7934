package archive

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"weir/capture"
)

// A Track is what one run of a probe wrote to one partition.
type Track struct {
	Probe, Run            string
	Partition, Partitions int
}

var unsafeInName = regexp.MustCompile(`[^a-zA-Z0-9.-]+`)

// plain returns the track as it stands in names.
func (t Track) plain() Track {
	t.Probe = unsafeInName.ReplaceAllString(t.Probe, "-")
	t.Probe, t.Run = t.Probe[:min(len(t.Probe), 40)], fmt.Sprintf("%012x", xxhash.Sum64String(t.Run)>>16)
	return t
}

// A Name says what a segment holds. It follows from the first packet alone, so
// that a writer that goes over the same messages again finds what it wrote.
type Name struct {
	Minute int64 // since the epoch
	Track
	Restarts        int64 // how often the run's clock had jumped back
	Link            capture.Link
	Sequence, Index int64 // of the first packet's message, and of the packet in that
}

const (
	hourLayout   = "2006-01-02/15"
	minuteLayout = "20060102T1504Z"
)

var (
	dayOrHour = regexp.MustCompile(`^(\d{4}-\d\d-)?\d\d$`)
	nameForm  = regexp.MustCompile(`^(\d{8}T\d{4}Z)_([^_]*)_([0-9a-f]{12})_r(\d+)_p(\d+)of([1-9]\d*)_l(\d+)_(\d+)-(\d+)\.pcap$`)
)

func (n Name) start() time.Time { return time.Unix(n.Minute*60, 0).UTC() }

// Path is relative to the archive.
func (n Name) Path() string {
	return filepath.Join(n.start().Format(hourLayout), fmt.Sprintf("%s_%s_%s_r%d_p%dof%d_l%d_%d-%d.pcap",
		n.start().Format(minuteLayout), n.Probe, n.Run, n.Restarts, n.Partition, n.Partitions, n.Link, n.Sequence, n.Index))
}

func parseName(path string) (n Name, ok bool) {
	parts := nameForm.FindStringSubmatch(filepath.Base(path))
	if parts == nil {
		return n, false
	}
	start, _ := time.Parse(minuteLayout, parts[1]) // what does not parse does not give the same path
	number := func(i int) int64 {
		v, _ := strconv.ParseInt(parts[i], 10, 64)
		return v
	}
	n = Name{start.Unix() / 60, Track{parts[2], parts[3], int(number(5)), int(number(6))}, number(4), capture.Link(number(7)), number(8), number(9)}
	return n, n.Path() == path
}

func folderTime(path string) (start time.Time, length time.Duration, ok bool) {
	if start, err := time.Parse(time.DateOnly, path); err == nil {
		return start, 24 * time.Hour, true
	}
	start, err := time.Parse(hourLayout, filepath.ToSlash(path))
	return start, time.Hour, err == nil
}

// notesPath is hidden, so that other readers of the folder pass over it.
func notesPath(segment string) string {
	return filepath.Join(filepath.Dir(segment), "."+filepath.Base(segment)+".json")
}
