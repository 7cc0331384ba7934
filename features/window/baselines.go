package window

import (
	"bufio"
	"compress/gzip"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"slices"
)

// Baselines are all that a judge has learned, to be carried to another run.
type Baselines struct {
	Watched float64 // seconds of traffic behind them
	Targets []TargetBaseline
}

// A TargetBaseline is one target's.
type TargetBaseline struct {
	Target netip.Prefix
	Baseline
}

// Baselines returns a copy of them. Once the stream has ended, they hold all of it.
func (j *Judge) Baselines() *Baselines {
	if j.Ended() && j.hosts.byKey.Len() > 0 {
		j.learn(j.step + 1)
	}
	b := &Baselines{Watched: j.watched}
	for _, t := range j.all() {
		if t.Baseline != nil {
			b.Targets = append(b.Targets, TargetBaseline{t.Key.prefix(), *t.Baseline})
		}
	}
	return b
}

// Adopt gives a new judge the baselines of an earlier run.
func (j *Judge) Adopt(b *Baselines) {
	j.watched, j.learned = b.Watched, j.step+1
	for _, saved := range b.Targets {
		k := keyOf(saved.Target)
		t, _ := j.home(k).get(k)
		t.Baseline = &saved.Baseline
	}
}

const (
	// baselinesVersion grows when the file's layout or a counter's meaning changes.
	baselinesVersion = 1
	baselinesHeading = "weir baselines version %d of %d counters\n"
	maxBaselineBytes = 1 << 30
)

// Write writes a line of text with the version, and then gob in gzip, whose checksum shows damage.
func (b *Baselines) Write(w io.Writer) error {
	slices.SortFunc(b.Targets, func(a, b TargetBaseline) int { return a.Target.Compare(b.Target) })
	if _, err := fmt.Fprintf(w, baselinesHeading, baselinesVersion, counters); err != nil {
		return err
	}
	packed, _ := gzip.NewWriterLevel(w, gzip.BestSpeed) // the level is valid
	if err := gob.NewEncoder(packed).Encode(b); err != nil {
		return err
	}
	return packed.Close()
}

// ReadBaselines reads what Write wrote.
func ReadBaselines(r io.Reader) (*Baselines, error) {
	in := bufio.NewReader(r)
	var version, n int
	switch _, err := fmt.Fscanf(in, baselinesHeading, &version, &n); {
	case version > baselinesVersion:
		return nil, fmt.Errorf("the baselines have version %d, and this Weir reads version %d; upgrade Weir", version, baselinesVersion)
	case err != nil:
		return nil, errors.New("this is no file of baselines")
	case version < baselinesVersion || n != int(counters):
		return nil, errors.New("the baselines are of another Weir's counters; calibrate again, or remove the file")
	}
	var b Baselines
	packed, err := gzip.NewReader(in)
	if err == nil {
		limited := io.LimitReader(packed, maxBaselineBytes)
		if err = gob.NewDecoder(limited).Decode(&b); err == nil {
			_, err = io.Copy(io.Discard, limited) // as far as the checksum
		}
	}
	if err == nil && (!isAmount(b.Watched) || slices.ContainsFunc(b.Targets, TargetBaseline.impossible)) {
		err = errors.New("a number is impossible")
	}
	if err != nil {
		return nil, fmt.Errorf("the baselines are damaged (%w); calibrate again, or remove the file", err)
	}
	return &b, nil
}

func isAmount(v float64) bool { return v >= 0 && v <= math.MaxInt64 }

func (t TargetBaseline) impossible() bool {
	return !t.Target.IsValid() || !isAmount(t.Seconds) || slices.ContainsFunc(t.Rates[:], func(rate float32) bool { return !isAmount(float64(rate)) })
}
