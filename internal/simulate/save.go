package simulate

import (
	"cmp"
	"context"
	"io"
	"path/filepath"
	"strings"

	"weir/capture"
	"weir/capture/pcap"
	"weir/internal/store"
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
	labels := LabelsPath(path)
	if err := cmp.Or(store.Vacant(store.Anywhere, path, overwrite), store.Vacant(store.Anywhere, labels, overwrite)); err != nil {
		return err
	}
	stage, err := store.NewStage(store.Anywhere, store.Dir(path))
	if err != nil {
		return err
	}
	defer stage.Discard()
	names := []string{filepath.Base(path), filepath.Base(labels)}
	if err := stage.WriteFile(names[0], func(w io.Writer) error { return s.WritePcap(ctx, w) }); err != nil {
		return err
	}
	if err := stage.WriteFile(names[1], func(w io.Writer) error { return label.WriteSchedule(w, s.schedule()) }); err != nil {
		return err
	}
	return stage.Publish(names, nil)
}
