// Package incident turns a model's verdicts on rows into incidents: one for each
// attack, on the narrowest target that explains it. The model alone decides what
// is an attack; this package places and describes it.
package incident

import (
	"net/netip"
	"slices"
	"time"

	"weir/capture"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/score"
	"weir/infer/site"
	"weir/models"
)

// Options configure a tracker of either view.
type Options struct {
	Model   *models.Model
	Library string // ONNX Runtime's, for a model that needs it
	Site    site.Site
	Sensor  string
	// Emit gets each alert and may keep it. An error stops the tracker.
	Emit func(*alert.Alert) error
}

func (o *Options) scorer() (*score.Scorer, error) {
	return score.New(o.Model, score.Library(o.Library))
}

// verdict judges a row by the threshold of its target's group.
func (o *Options) verdict(target netip.Prefix, probabilities []float32) models.Verdict {
	card := o.Model.Card
	card.Threshold = o.Site.Group(target).Threshold(card.Threshold)
	return card.Verdict(probabilities)
}

// Times are counted in steps.
const (
	second = int64(time.Second / capture.Step)
	// hold is the silence that ends an incident: a pause of 30 s, and a second
	// on each side in which no row may be due.
	hold = 32 * second
)

// startOf returns the time at which a step begins.
func startOf(step int64) time.Time { return time.Unix(0, step*int64(capture.Step)).UTC() }

// A hit is a row that the model flagged.
type hit struct {
	score  float32
	class  int
	inputs []float32
}

type incident struct {
	target netip.Prefix
	opened int64 // the step of its first hit
	// Its traffic lies in the steps from first to last, and the model last flagged it at flagged.
	first, last, flagged int64

	// Evidence gathers in recent, and each review moves it to earlier.
	recent, earlier evidence
	usual           *rates   // nil if unknown
	before          []sample // of the moments before first
	peak            volume   // in any second
	rate            alert.Rate
	best            hit   // since the last review
	top             hit   // of all
	classes         []int // those of its hits
	held            uint64

	id      string // empty until its start is sent
	sent    int
	told    summary // what the last alert said
	named   float64 // the attack's packets a step when its vectors were last named
	review  int64   // when it is next looked at
	settled bool    // its target is known well enough to be named

	watch                     // for the windows view
	bySecond map[int64]volume // for the flows view
}

type volume struct{ packets, bytes uint64 }

func volumeOf(s *window.Sums) volume { return volume{s[window.Packets], s[window.Bytes]} }

func (v *volume) add(other volume) { v.packets, v.bytes = v.packets+other.packets, v.bytes+other.bytes }

func (v *volume) raise(to volume) {
	v.packets, v.bytes = max(v.packets, to.packets), max(v.bytes, to.bytes)
}

func (v volume) over(steps int64) alert.Rate {
	steps = max(steps, 1)
	return alert.Rate{Packets: int64(v.packets) * second / steps, Bits: 8 * int64(v.bytes) * second / steps}
}

// flag notes a hit.
func (in *incident) flag(h hit, now int64) {
	if in.flagged = now; h.score >= in.best.score && h.inputs != nil {
		in.best = h
	}
	if h.score > in.top.score {
		in.top = h
	}
	if !slices.Contains(in.classes, h.class) {
		in.classes = append(in.classes, h.class)
	}
}

func (in *incident) totals() volume {
	v := volumeOf(&in.earlier.sums)
	v.add(volumeOf(&in.recent.sums))
	return v
}
