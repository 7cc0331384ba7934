// Package corpus turns simulated networks into labelled windows, and fits the
// default model to them.
package corpus

import (
	"context"
	"strings"
	"time"

	"weir/capture"
	"weir/features/tag"
	"weir/features/window"
	"weir/internal/simulate"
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
	// Until it has lasted for a while, a flood from other than reflectors could be a burst of connections opening.
	leastSudden, aWhile = 120, 800 * time.Millisecond
	suddenPace          = 70 // packets a step
	leastReflectors     = 5
	// So few packets in a step or two are no attack, unless they are misdirected answers. The model learns to wait for more.
	mostBrief = 80
	// Whole connections take more packets to tell from a browser's.
	leastConnected   = 250
	leastSpread      = 300 // a scan sweeps a prefix once
	leastScattered   = 150 // and from one source
	leastFew         = 180 // from few sources, or in a pulse
	leastStalled     = 50
	leastWrapped     = 400 // a busy server's first SYNs come alone, too
	leastMisdirected = 10
)

// A crowd brings so many new sources a second, and multiplies the usual packets.
const leastCrowd, crowdFactor = 25, 4

// An example is a row with what it teaches.
type example struct {
	window.Row
	class  Class
	attack uint64 // packets in the last second; a benign row has some only if it is brief
}

// examples labels the rows of a seed's random network.
func examples(ctx context.Context, seed uint64) (all []*example, err error) {
	err = observe(ctx, seed, func(r *window.Row, tags []tag.Count, episodes []simulate.Episode) {
		if class, attack := classify(r, tags, episodes); class != Unclear {
			all = append(all, &example{*r, class, attack})
		}
	})
	return all, err
}

// classify labels a row from its packets' tags, which number the episodes.
func classify(r *window.Row, tags []tag.Count, episodes []simulate.Episode) (class Class, attack uint64) {
	now := time.Unix(0, r.End())
	for i, e := range episodes {
		if !e.Touches(r.Target, now) {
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
			// A prefix's baseline misses its quiet steps, so only hosts have crowds.
			if share > 0.6 && r.Target.IsSingleIP() && r.Second[window.NewSources] >= leastCrowd && float64(r.Second[window.Packets]) >= crowdFactor*r.Usual(window.Packets) {
				class = max(class, FlashCrowd)
			}
		case r.Target == e.Target && evident(&e, r, packets, share):
			return DDoS, packets
		case packets > 0 && r.ActiveSteps <= 2 && r.Long[window.Packets] <= mostBrief && 2*min(r.Second[window.Misdirected], answers(&r.Second)) < leastMisdirected:
			return Benign, packets
		case packets > 0 || e.Label == simulate.SlowExhaustion || now.Before(e.End.Add(2*time.Second)):
			class = Unclear
		}
	}
	return class, 0
}

func evident(e *simulate.Episode, r *window.Row, packets uint64, share float64) bool {
	age, amplified := time.Unix(0, r.End()).Sub(e.Start), strings.HasSuffix(e.Label, "_amplification")
	if age < aWhile && packets >= leastConnected && !e.Connects {
		share *= 1.5 // it has not had the whole second
	}
	switch sources := r.Second[window.Sources1]; {
	case e.Label == simulate.SlowExhaustion:
		return packets > 0 && r.Long[window.Stalled] >= leastStalled
	case e.Connects:
		return share >= leastShare && packets >= leastConnected
	case 2*r.Second[window.WrappedSignals] > packets:
		return share >= 3*leastShare && packets >= leastWrapped
	case amplified && r.Target.IsSingleIP() && r.Second[window.Misdirected] >= leastMisdirected && sources >= 3:
		return share >= leastShare
	case !r.Target.IsSingleIP() && age >= aWhile && sources >= leastScattered && r.Second[window.ICMPOther] < packets/2:
		return share >= 3*leastShare || share >= leastShare && packets >= leastSpread
	case !r.Target.IsSingleIP(), e.Label == "icmp_flood" && r.Second[window.ICMPEcho] == 0: // a monitor's sweep has as many answers as a scan has probes
		return share >= leastShare && packets >= leastSpread
	case amplified && sources < leastReflectors:
		return share >= leastShare && packets >= leastSpread
	case amplified:
	case age < aWhile:
		return share >= leastShare && packets >= max(leastSudden, suddenPace*uint64(age/capture.Step))
	case sources < leastCrowd && r.Second[window.SYN]+r.Second[window.OddFlags] < packets, strings.Contains(e.Shape, "pulses"):
		return share >= leastShare && packets >= leastFew
	}
	return share >= leastShare && packets >= leastPackets
}
