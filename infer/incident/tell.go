package incident

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"weir/capture/packet"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/fingerprint"
	"weir/infer/score"
	"weir/label"
	"weir/models"
)

// Totals count what a tracker has done.
type Totals struct {
	Rows        int64 `json:"rows"`
	Attacks     int64 `json:"attacks"`
	FlashCrowds int64 `json:"flash_crowds"`
	Alerts      int64 `json:"alerts"`
	// Untracked counts the flagged rows that found no room among the open incidents.
	Untracked int64 `json:"untracked_rows,omitempty"`
}

// A teller describes incidents and emits their alerts. After an error it emits no more.
type teller struct {
	Options
	scorer    *score.Scorer
	explainer *score.Explainer
	totals    Totals
	err       error
}

func newTeller(o Options) (*teller, error) {
	scorer, err := o.scorer()
	if err != nil {
		return nil, err
	}
	return &teller{Options: o, scorer: scorer, explainer: score.NewExplainer(o.Model, scorer)}, nil
}

// Totals returns the counts so far.
func (t *teller) Totals() Totals { return t.totals }

// Close frees the model's runtime.
func (t *teller) Close() error { return t.scorer.Close() }

// A summary holds what is worth an update when it changes.
type summary struct {
	Step     int64
	Target   netip.Prefix
	Vectors  []string // all so far
	Latest   []string
	Severity alert.Severity
	Packets  int64 // the highest rate so far
}

const (
	// An incident is reviewed when its age has doubled, and at least this often.
	reviewEvery = 16 * second
	remindEvery = 600 * second
)

// tell sends a settled incident's start, or an update if one is due.
func (b *book) tell(in *incident, now int64) {
	started, flagged := in.ID != "", in.Flagged == now
	due := started && (flagged && now >= in.Review || in.Target != in.Told.Target) ||
		!started && (flagged || in.Review == 0) // one that was hushed is looked at on each hit
	if !due || !in.Settled || in.Recent.Steps == 0 {
		return
	}
	in.Review = now + min(max(now-in.Opened, second), reviewEvery)
	in.Recent.Reservoir.trim(b.samples)
	body := dissect(&in.Recent.Sums, in.Usual, in.Recent.Steps, in.Held)
	points := body.weigh(&in.Recent, in.Before)
	a := &alert.Alert{Event: alert.Update, Rate: in.Rate, Vectors: b.vectors(in, &body, points), Severity: b.severity(in.Rate)}
	pace := body.total() / float64(in.Recent.Steps)
	lettingGo := slices.Contains(in.Told.Latest, slowExhaustion) && 4*in.Recent.Sums[window.Closes] >= in.Held && total(body.whole[:]) > body.total()/2
	if started && in.Target == in.Told.Target && (pace < minor*in.Named || lettingGo) {
		a.Vectors = in.Told.Latest // other traffic, or the closing of its held connections, would take its name
	} else {
		in.Lead, in.Named = body.lead(), pace
	}
	if !started && !b.hushed(in, points) {
		in.ID, a.Event = digest(b.verdict, in.Target, in.Opened), alert.Start
	}
	if in.ID != "" && (a.Event == alert.Start || in.Told.outdated(a, in.Target, now)) {
		b.send(in, a, points, in.Best, now)
	}
	in.Earlier.merge(&in.Recent, b.samples)
	in.Earlier.Steps += in.Recent.Steps
	in.Recent, in.Best.Score = evidence{}, 0
}

func (s *summary) outdated(a *alert.Alert, target netip.Prefix, now int64) bool {
	isNew := func(vector string) bool { return !slices.Contains(s.Vectors, vector) }
	return target != s.Target || slices.ContainsFunc(a.Vectors, isNew) || now-s.Step >= remindEvery ||
		a.Rate.Packets >= 2*s.Packets || a.Rate.Packets > s.Packets && slices.Index(severities, a.Severity) > slices.Index(severities, s.Severity)
}

// hushed reports whether an incident is kept quiet: by its group, or because its
// traffic is the replies of another's victim.
func (b *book) hushed(in *incident, points fingerprint.Sample) bool {
	if g := b.Site.Group(in.Target); g.Ignore || float64(in.Rate.Packets) < g.MinPackets || float64(in.Rate.Bits) < g.MinBits {
		return true
	}
	began := func(in *incident) uint64 {
		return in.Earlier.Sums[window.Unanswered] + in.Recent.Sums[window.Unanswered]
	}
	return points.Share(func(h *packet.Header) bool {
		switch window.Kind(h) {
		case window.SYN, window.OddFlags, window.DNSQuery, window.ICMPEcho, window.GRE, window.OtherProtocol:
			return false
		}
		src := h.Src.IP()
		victim := b.covering(netip.PrefixFrom(src, src.BitLen()))
		return victim != nil && began(victim) > began(in) && (window.Kind(h) != window.UDP || 2*began(in) < in.totals().Packets)
	}) > 0.5
}

// end sends the end of an incident that has started.
func (b *book) end(in *incident, now int64, why alert.Ending, heir string) {
	if in.ID == "" {
		return
	}
	var all evidence
	for _, part := range []*evidence{&in.Earlier, &in.Recent} {
		all.merge(part, b.samples)
		all.Steps += part.Steps
	}
	body := dissect(&all.Sums, in.Usual, all.Steps, in.Held)
	body.slow = body.slow || slices.Contains(in.Told.Vectors, slowExhaustion) // its opening and closing would outweigh the rest
	points := body.weigh(&all, in.Before)
	b.send(in, &alert.Alert{
		Event: alert.End, Ending: why, MergedInto: heir, Rate: volumeOf(&all.Sums).over(all.Steps),
		Vectors: b.vectors(in, &body, points), Severity: higher(in.Told.Severity, b.severity(in.Peak.over(second))),
	}, points, in.Top, now)
}

// vectors names what the traffic shows, and the classes of a model that has its own.
func (b *book) vectors(in *incident, body *anatomy, points fingerprint.Sample) []string {
	if b.verdict != alert.DDoS {
		return []string{}
	}
	names := body.vectors(points)
	for _, class := range in.Classes {
		if name := b.Model.Card.Classes[class]; name != string(alert.DDoS) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return append([]string{}, names...)
}

var severities = []alert.Severity{alert.Info, alert.Low, alert.Medium, alert.High, alert.Critical}

func higher(a, b alert.Severity) alert.Severity {
	return severities[max(slices.Index(severities, a), slices.Index(severities, b))]
}

// severity rises with each tenfold rate: medium from 10,000 packets or 100 Mbit a second.
func (b *book) severity(r alert.Rate) alert.Severity {
	if b.verdict != alert.DDoS {
		return alert.Info
	}
	level := 1
	for size := max(r.Packets/10_000, r.Bits/100_000_000); size > 0 && level+1 < len(severities); size /= 10 {
		level++
	}
	return severities[level]
}

// digest makes a name that a replay makes again.
func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, parts...))
	return fmt.Sprintf("%x", sum[:10])
}

// send completes an alert and emits it.
func (b *book) send(in *incident, a *alert.Alert, points fingerprint.Sample, decisive hit, now int64) {
	if b.err != nil {
		return
	}
	totals := in.totals()
	a.Version, a.ID, a.EventID, a.Time = alert.Version, in.ID, fmt.Sprintf("%s-%d", in.ID, in.Sent), startOf(now+1)
	a.Target, a.Verdict, a.Sensor, a.Group = alert.Target{Prefix: in.Target}, b.verdict, b.Sensor, b.Site.Group(in.Target).Name
	a.Score = math.Round(1e4*float64(cmp.Or(decisive.Score, in.Top.Score))) / 1e4
	a.FirstSeen, a.LastSeen = startOf(in.First), startOf(in.Last+1)
	a.Totals = alert.Totals{Packets: int64(totals.Packets), Bytes: int64(totals.Bytes)}
	if peak := in.Peak.over(second); a.Event != alert.Start { // a burst under a second fills none
		a.Peak = alert.Rate{Packets: max(peak.Packets, a.Rate.Packets), Bits: max(peak.Bits, a.Rate.Bits)}
	}
	if u := in.Usual; u != nil {
		a.Baseline = &alert.Rate{Packets: int64(u[window.Packets] + 0.5), Bits: int64(8 * u[window.Bytes])}
	}
	a.Sources = points.Sources(func(netip.Addr) bool { return true })
	a.SourcePorts, a.DestinationPorts = points.Ports()
	b.direct(a, points)
	if b.verdict == alert.DDoS {
		if prints := points.Fit(in.Target); len(prints) > 0 {
			a.Fingerprint, a.OtherFingerprints = &prints[0], prints[1:]
		}
	}
	if a.Features, b.err = b.features(decisive); b.err != nil {
		return
	}
	in.Sent++
	in.Told = summary{now, in.Target, append(in.Told.Vectors, a.Vectors...), slices.Clone(a.Vectors), higher(in.Told.Severity, a.Severity), max(in.Told.Packets, a.Rate.Packets)}
	slices.Sort(in.Told.Vectors)
	in.Told.Vectors = slices.Compact(in.Told.Vectors)
	if b.totals.Alerts++; a.Event == alert.Start && b.verdict == alert.DDoS {
		b.totals.Attacks++
	} else if a.Event == alert.Start {
		b.totals.FlashCrowds++
	}
	b.err = b.Emit(a)
}

// direct says which way the traffic goes, and names the protected hosts that attack.
func (b *book) direct(a *alert.Alert, points fingerprint.Sample) {
	if !b.Site.Directed() {
		return
	}
	// Forged sources fall into the protected prefixes now and then, so most must.
	fromInside := points.Share(func(h *packet.Header) bool { return b.Site.Protects(h.Src.IP()) }) > 0.5
	if a.Verdict == alert.DDoS {
		a.Offenders = points.Sources(b.Site.Protects)
	}
	switch toInside := b.Site.Touches(a.Target.Prefix); {
	case toInside && fromInside:
		a.Direction = alert.Internal
	case toInside:
		a.Direction = alert.Inbound
	case fromInside || len(a.Offenders) > 0:
		a.Direction = alert.Outbound
	default:
		a.Direction = alert.External
	}
}

// features lists the columns that spoke most for a hit.
func (t *teller) features(h hit) ([]alert.Feature, error) {
	const most = 5
	if h.Inputs == nil { // it was another model's
		return []alert.Feature{}, nil
	}
	moved, err := t.explainer.Explain(h.Inputs, h.Class)
	features, all := []alert.Feature{}, 0.0
	for c, by := range moved {
		if by > 0 {
			features, all = append(features, alert.Feature{Name: t.Model.Card.Columns[c].Name, Value: h.Inputs[c], Share: by}), all+by
		}
	}
	slices.SortStableFunc(features, func(a, b alert.Feature) int { return cmp.Compare(b.Share, a.Share) })
	features = features[:min(len(features), most)]
	for i := range features {
		features[i].Share = math.Round(1000*features[i].Share/all) / 1000
	}
	return features, err
}

// judge says whether a row's probabilities make it a hit for this book.
func (b *book) judge(v models.Verdict, probabilities []float32) (hit, bool) {
	if b.verdict == alert.DDoS {
		return hit{Score: v.Score, Class: v.Class}, v.Attack
	}
	return hit{Score: probabilities[v.Class], Class: v.Class}, b.Model.Card.Classes[v.Class] == label.FlashCrowd && probabilities[v.Class] > 0.5
}
