package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"weir/capture"
	"weir/capture/pcap"
	"weir/label"
)

// WritePcap writes the rest of the simulation. Once ctx is done it ends the
// capture there, as a whole file.
func (s *Simulation) WritePcap(ctx context.Context, w io.Writer) error {
	out := pcap.NewWriter(w, capture.Ethernet)
	for block := new(capture.Block); s.Read(ctx, block) == nil; {
		for _, rec := range block.Records {
			if err := out.Write(rec); err != nil {
				return err
			}
		}
	}
	return out.Flush()
}

// LabelsPath is where the labels of a capture go: traffic.pcap has traffic.labels.csv.
func LabelsPath(capture string) string {
	return strings.TrimSuffix(capture, ".pcap") + ".labels.csv"
}

// schedule returns the rules or, since an empty schedule is refused, one that calls the whole capture benign.
func (s *Simulation) schedule() []label.Rule {
	if rules := s.Rules(); len(rules) > 0 {
		return rules
	}
	return []label.Rule{{Label: label.Benign, Start: s.start, End: s.start.Add(s.options.Duration)}}
}

// Save writes the capture and its labels. Neither appears before both are whole.
func (s *Simulation) Save(ctx context.Context, path string, overwrite bool) error {
	files := []struct {
		path  string
		write func(io.Writer) error
	}{
		{path, func(w io.Writer) error { return s.WritePcap(ctx, w) }},
		{LabelsPath(path), func(w io.Writer) error { return label.WriteSchedule(w, s.schedule()) }},
	}
	for _, f := range files {
		switch info, err := os.Lstat(f.path); {
		case err != nil:
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a regular file; name one, or - for stdout", f.path)
		case !overwrite:
			return fmt.Errorf("%s exists; --overwrite replaces it", f.path)
		}
	}
	unfinished := func(path string) string {
		return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".unfinished-"+strconv.Itoa(os.Getpid()))
	}
	for _, f := range files {
		out, err := os.Create(unfinished(f.path))
		if err == nil {
			defer os.Remove(out.Name())
			err = cmp.Or(f.write(out), out.Close())
		}
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathError.Err
		}
		if err != nil {
			return fmt.Errorf("cannot write %s: %w", f.path, err)
		}
	}
	for _, f := range files {
		if err := os.Rename(unfinished(f.path), f.path); err != nil {
			return err
		}
	}
	return nil
}
