// Package bench times Weir and its peers.
package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"weir/internal/simulate"
)

// Setup is what all benchmarks share.
type Setup struct {
	Weir   string // the binary; found if empty
	Python string
	Dir    string // in which scratch folders are made
	Runs   int
}

func (s *Setup) weir() (string, error) {
	if s.Weir != "" {
		return exec.LookPath(s.Weir)
	}
	if self, err := os.Executable(); err == nil {
		if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "weir")); err == nil {
			return path, nil
		}
	}
	path, err := exec.LookPath("weir")
	if err != nil {
		return "", fmt.Errorf("%w; build it with go build ./cmd/weir and give its path with --weir", err)
	}
	return path, nil
}

// Scratch calls use with a new folder, and removes that afterwards.
func (s *Setup) Scratch(use func(dir string) error) error {
	if s.Runs < 1 {
		return fmt.Errorf("--runs is %d, and must be at least 1", s.Runs)
	}
	dir, err := os.MkdirTemp(s.Dir, "weir-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	return use(dir)
}

// Median returns the middle value, or the lower of the middle two.
func Median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}

// A usage is what one run of a program took.
type usage struct {
	wall, cpu time.Duration
	peak      int64 // resident bytes
}

func run(ctx context.Context, stdout io.Writer, args ...string) (usage, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = stdout, &stderr
	forgetPeak()
	start := time.Now()
	if err := cmd.Run(); err != nil {
		said := bytes.TrimSpace(stderr.Bytes())
		return usage{}, fmt.Errorf("%s: %w %s", args[0], err, said[bytes.LastIndexByte(said, '\n')+1:])
	}
	return usage{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), peak(cmd.ProcessState)}, nil
}

// warm reads a file into the page cache.
func warm(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(io.Discard, f)
	return err
}

var loadPackets = map[string]float64{"mixed": 10e6, "bulk": 2e6, "flood": 5e6}

// simulated writes a load into dir.
func simulated(ctx context.Context, dir, load string, scale float64, seed uint64) (string, simulate.Totals, error) {
	packets := int64(loadPackets[load] * scale)
	if packets < 1 {
		return "", simulate.Totals{}, fmt.Errorf("%q at scale %v has no packets; the loads are mixed, bulk and flood", load, scale)
	}
	sim, err := simulate.New(simulate.Options{Seed: seed, Scenario: load, Packets: packets})
	if err != nil {
		return "", simulate.Totals{}, err
	}
	path := filepath.Join(dir, load+".pcap")
	err = sim.Save(ctx, path, false)
	return path, sim.Totals(), err
}
