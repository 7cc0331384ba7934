package incident

import (
	"net/netip"
	"time"

	"weir/features/window"
	"weir/infer/alert"
)

// Time returns the end of the last step.
func (w *Windows) Time() time.Time { return startOf(w.now + 1) }

// Ongoing describes the attacks that the model has flagged in the last second, for
// those who must know more often than alerts tell. It changes no later alert.
func (w *Windows) Ongoing() (attacks []*alert.Alert) {
	b := w.attacks.book
	for _, in := range b.open {
		if in.ID == "" || w.now-in.Flagged > second {
			continue
		}
		a := &alert.Alert{
			Version: alert.Version, ID: in.ID, Event: alert.Update, Time: w.Time(), Target: alert.Target{Prefix: in.Target},
			Verdict: b.verdict, Vectors: in.Told.Latest, Score: float64(in.Top.Score), Severity: in.Told.Severity, Sensor: b.Sensor, Group: b.Site.Group(in.Target).Name,
			FirstSeen: startOf(in.First), LastSeen: startOf(in.Last + 1), Rate: in.Rate,
			Totals:  alert.Totals{Packets: int64(in.totals().Packets), Bytes: int64(in.totals().Bytes)},
			Sources: []alert.Source{}, SourcePorts: []alert.Port{}, DestinationPorts: []alert.Port{}, Features: []alert.Feature{},
		}
		if in.Usual != nil {
			a.Baseline = &alert.Rate{Packets: int64(in.Usual[window.Packets] + 0.5), Bits: int64(8 * in.Usual[window.Bytes])}
		}
		if attacks = append(attacks, a); in.Recent.Steps < second/2 { // too little since its last review
			continue
		}
		recent := evidence{Steps: in.Recent.Steps}
		recent.merge(&in.Recent, b.samples)
		body := dissect(&recent.Sums, in.Usual, recent.Steps, in.Held)
		points := body.weigh(&recent, in.Before)
		a.Vectors, a.Sources = b.vectors(in, &body, points), points.Sources(func(netip.Addr) bool { return true })
		if prints := points.Fit(in.Target); len(prints) > 0 && !body.faint {
			a.Fingerprint, a.OtherFingerprints = &prints[0], prints[1:]
		}
	}
	return attacks
}
