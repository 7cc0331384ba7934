// Package corpus turns simulated networks into labelled windows, and fits the
// default model to them.
package corpus

import (
	"context"
	"net/netip"
	"time"

	"weir/features/column"
	"weir/features/tag"
	"weir/features/window"
	"weir/internal/simulate"
	"weir/label"
)

// A Class is what a row teaches.
type Class uint8

// The model's classes, in its order, and Unclear for rows that teach nothing.
const (
	Benign Class = iota
	FlashCrowd
	DDoS
	Unclear
)

// A row is an attack's once it holds this much evidence. With less, honest
// traffic can look the same, and the model would learn to guess.
const (
	leastShare   = 0.15
	leastPackets = 70
	// Whole connections take more packets to tell from a browser's.
	leastConnected = 250
	leastStalled   = 50
)

// aftermath is how long the 10 s horizon remembers an episode.
const aftermath = 11 * time.Second

// Network simulates the random network of a seed, and calls each with every
// step's rows and their classes.
func Network(ctx context.Context, seed uint64, each func(*column.Batch, []Class) error) error {
	s, err := simulate.New(simulate.Options{Seed: seed, Scenario: "random"})
	if err != nil {
		return err
	}
	rules, err := label.New(s.Rules())
	if err != nil {
		return err
	}
	episodes := s.Episodes()
	var classes []Class
	return Windows(ctx, s.Source(), rules.Tagger(), func(rows []*window.Row, batch *column.Batch) error {
		classes = classes[:0]
		for i, r := range rows {
			classes = append(classes, classify(r, batch.Tags[i], episodes))
		}
		return each(batch, classes)
	})
}

// classify labels a row from its packets' tags, which number the episodes.
func classify(r *window.Row, tags []tag.Count, episodes []simulate.Episode) Class {
	class, now := Benign, time.Unix(0, r.End())
	for i, e := range episodes {
		if !e.Target.Overlaps(r.Target) || now.Before(e.Start) || now.After(e.End.Add(aftermath)) {
			continue
		}
		var packets uint64
		for _, c := range tags {
			if c.Tag == tag.Tag(i) {
				packets = uint64(c.Packets)
			}
		}
		switch share := float64(packets) / float64(r.Second[window.Packets]); {
		case e.Label == simulate.FlashCrowd:
			if share > 0.6 {
				class = max(class, FlashCrowd)
			}
		case within(r.Target, e.Target) && evident(&e, r, packets, share):
			return DDoS
		case packets > 0 || e.Label == simulate.SlowExhaustion || now.Before(e.End.Add(2*time.Second)):
			class = Unclear
		}
	}
	return class
}

func within(inner, outer netip.Prefix) bool { return inner.Bits() >= outer.Bits() }

func evident(e *simulate.Episode, r *window.Row, packets uint64, share float64) bool {
	switch {
	case e.Label == simulate.SlowExhaustion:
		return packets > 0 && r.Long[window.Stalled] >= leastStalled
	case e.Connects:
		return share >= leastShare && packets >= leastConnected
	case !r.Target.IsSingleIP(): // a scan sweeps a prefix once
		return share >= leastShare && packets >= 300
	}
	return share >= leastShare && packets >= leastPackets
}
