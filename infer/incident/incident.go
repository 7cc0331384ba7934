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
	Score  float32
	Class  int
	Inputs []float32
}

// An incident is saved in checkpoints, so its fields are exported, as are theirs.
type incident struct {
	Target netip.Prefix
	Opened int64 // the step of its first hit
	// Its traffic lies in the steps from first to last, and the model last flagged it at flagged.
	First, Last, Flagged int64

	// Evidence gathers in recent, and each review moves it to earlier.
	Recent, Earlier evidence
	Usual           *rates   // nil if unknown
	Before          []sample // of the moments before first
	Peak            volume   // in any second
	Rate            alert.Rate
	Best            hit   // since the last review
	Top             hit   // of all
	Classes         []int // those of its hits
	Held            uint64

	ID      string // empty until its start is sent
	Sent    int
	Told    summary // what the last alert said
	Named   float64 // the attack's packets a step when its vectors were last named
	Review  int64   // when it is next looked at
	Settled bool    // its target is known well enough to be named

	// For the windows view, which follows its traffic step by step.
	Lead   window.Counter // the attack's commonest kind of packet
	Kinds  [kinds]bool    // all of its kinds
	Pace   float64        // its packets a step, when it was last flagged
	Since  int64          // the first step of the present pulse
	Moving [second]struct {
		Step   int64
		Volume volume
	}

	BySecond map[int64]volume // for the flows view
}

type volume struct{ Packets, Bytes uint64 }

func volumeOf(s *window.Sums) volume { return volume{s[window.Packets], s[window.Bytes]} }

func (v *volume) add(other volume) { v.Packets, v.Bytes = v.Packets+other.Packets, v.Bytes+other.Bytes }

func (v *volume) raise(to volume) {
	v.Packets, v.Bytes = max(v.Packets, to.Packets), max(v.Bytes, to.Bytes)
}

func (v volume) over(steps int64) alert.Rate {
	steps = max(steps, 1)
	return alert.Rate{Packets: int64(v.Packets) * second / steps, Bits: 8 * int64(v.Bytes) * second / steps}
}

// flag notes a hit.
func (in *incident) flag(h hit, now int64) {
	if in.Flagged = now; h.Score >= in.Best.Score && h.Inputs != nil {
		in.Best = h
	}
	if h.Score > in.Top.Score {
		in.Top = h
	}
	if !slices.Contains(in.Classes, h.Class) {
		in.Classes = append(in.Classes, h.Class)
	}
}

func (in *incident) totals() volume {
	v := volumeOf(&in.Earlier.Sums)
	v.add(volumeOf(&in.Recent.Sums))
	return v
}
