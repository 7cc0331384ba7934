// Package corpus turns simulated networks into labelled windows, and fits the
// default model to them.
package corpus

import (
	"context"
	"math/rand/v2"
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
	leastPackets = 60
	// Whole connections take more packets to tell from a browser's.
	leastConnected = 250
	leastSpread    = 300 // a scan sweeps a prefix once
	leastStalled   = 50
)

// aftermath is how long the 10 s horizon remembers an episode.
const aftermath = 11 * time.Second

// An example is a row with what it teaches.
type example struct {
	window.Row
	class  Class
	attack uint64 // packets in the last second
}

// examples simulates the random network of a seed, and labels its rows.
func examples(ctx context.Context, seed uint64) (all []*example, err error) {
	s, err := simulate.New(simulate.Options{Seed: seed, Scenario: "random"})
	if err != nil {
		return nil, err
	}
	rules, err := label.New(s.Rules())
	if err != nil {
		return nil, err
	}
	episodes := s.Episodes()
	options := window.Options{Columns: []string{}, Tagged: true}
	err = Windows(ctx, s.Source(), options, rules.Tagger(), func(rows []*window.Row, batch *column.Batch) error {
		for i, r := range rows {
			if class, attack := classify(r, batch.Tags[i], episodes); class != Unclear {
				all = append(all, &example{*r, class, attack})
			}
		}
		return nil
	})
	return all, err
}

// blends returns what hosts' rows would be if the host also did the benign work
// of another at about the same time. Counters add up, so this shows the model
// many more mixtures than there is time to simulate.
func blends(all []*example, random *rand.Rand) (blended []*example) {
	const nearby, attackTries, leastBlendedShare = 60, 4, 0.3
	for i, a := range all {
		tries := 1
		if a.class == DDoS {
			tries = attackTries
		}
		for range tries {
			b := all[min(max(i+random.IntN(2*nearby)-nearby, 0), len(all)-1)]
			if a.class == FlashCrowd || b.class != Benign || a.Target == b.Target || !a.Target.IsSingleIP() || !b.Target.IsSingleIP() ||
				a.SecondSteps != b.SecondSteps || (a.Watched > 0) != (b.Watched > 0) || a.Watched == 0 && max(a.LongSteps-b.LongSteps, b.LongSteps-a.LongSteps) > a.LongSteps/5 {
				continue
			}
			sum := *a
			for c := range sum.Baseline.Rates {
				sum.Now[c], sum.Second[c], sum.Long[c] = a.Now[c]+b.Now[c], a.Second[c]+b.Second[c], a.Long[c]+b.Long[c]
				sum.Baseline.Rates[c] += b.Baseline.Rates[c]
			}
			sum.ActiveSteps = max(a.ActiveSteps, b.ActiveSteps)
			// Downloads and calls open nothing, so an attack shows beside any amount of them.
			shows := float64(a.attack) >= leastBlendedShare*float64(sum.Second[window.Packets]) || a.Second[window.Unanswered] > 5*(b.Second[window.Connections10]+20)
			if a.class == Benign || shows {
				blended = append(blended, &sum)
			}
		}
	}
	return blended
}

// classify labels a row from its packets' tags, which number the episodes.
func classify(r *window.Row, tags []tag.Count, episodes []simulate.Episode) (class Class, attack uint64) {
	now := time.Unix(0, r.End())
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
			return DDoS, packets
		case packets > 0 || e.Label == simulate.SlowExhaustion || now.Before(e.End.Add(2*time.Second)):
			class = Unclear
		}
	}
	return class, 0
}

func within(inner, outer netip.Prefix) bool { return inner.Bits() >= outer.Bits() }

func evident(e *simulate.Episode, r *window.Row, packets uint64, share float64) bool {
	switch {
	case e.Label == simulate.SlowExhaustion:
		return packets > 0 && r.Long[window.Stalled] >= leastStalled
	case e.Connects:
		return share >= leastShare && packets >= leastConnected
	case !r.Target.IsSingleIP():
		return share >= leastShare && packets >= leastSpread
	}
	return share >= leastShare && packets >= leastPackets
}
