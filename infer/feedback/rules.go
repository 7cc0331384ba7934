package feedback

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"weir/capture/match"
	"weir/infer/alert"
	"weir/label"
)

// Rules returns a schedule: confirmed attacks, then surges that were no attack, and
// last a rule that leaves all else unknown. The notes are for the operator.
func (r *Review) Rules() (rules []label.Rule, notes []string, err error) {
	var (
		peaceful   []label.Rule
		doubtful   []*Incident
		open, left int
	)
	for _, in := range r.Incidents() {
		if in.Ruling != Unreviewed && (in.FirstSeen.IsZero() || !in.LastSeen.After(in.FirstSeen)) {
			return nil, nil, fmt.Errorf("incident %s lacks first_seen or last_seen", in.ID)
		}
		if in.Ruling != Unreviewed && in.Verdict != alert.DDoS && in.Verdict != alert.FlashCrowd {
			return nil, nil, fmt.Errorf("incident %s has the verdict %q, and not ddos or flash_crowd", in.ID, in.Verdict)
		}
		switch attack := in.Verdict == alert.DDoS; {
		case in.Ruling == Confirmed && attack:
			rules = append(rules, in.attackRules()...)
			doubtful = append(doubtful, in) // its fingerprints may miss a part
		case in.Ruling == Confirmed:
			peaceful = append(peaceful, in.rule(label.FlashCrowd))
		case in.Ruling == Rejected && attack:
			peaceful = append(peaceful, in.rule(label.Benign))
		default:
			if doubtful = append(doubtful, in); in.Ruling == Rejected {
				left++
			}
			continue
		}
		if in.Event != alert.End {
			open++
		}
	}
	if open > 0 {
		notes = append(notes, fmt.Sprintf("Incidents without an end are labelled up to their latest alert: %d.", open))
	}
	if left > 0 {
		notes = append(notes, fmt.Sprintf("Rejected flash crowds stay unknown, since they may be attacks or nothing: %d.", left))
	}
	if len(rules)+len(peaceful) == 0 {
		return nil, nil, errors.New(strings.TrimSpace("no incident gives a rule. " + strings.Join(notes, " ")))
	}
	return slices.Concat(rules, shields(doubtful, peaceful), peaceful, []label.Rule{{Name: string(Unreviewed), Label: label.Unknown}}), notes, nil
}

// rule labels all traffic to the target while the incident lasts.
func (in *Incident) rule(class string) label.Rule {
	return label.Rule{
		Name: string(in.Ruling) + " " + in.ID, Label: class, Start: in.FirstSeen, End: in.LastSeen,
		Match: match.Match{Dst: []netip.Prefix{in.Target.Prefix}},
	}
}

// attackRules narrow that to the fingerprints, as far as rules can: not by flags or lengths.
func (in *Incident) attackRules() (rules []label.Rule) {
	whole := in.rule(string(alert.DDoS))
	if in.Fingerprint == nil {
		return []label.Rule{whole}
	}
	prints := append([]alert.Fingerprint{*in.Fingerprint}, in.OtherFingerprints...)
	seen := map[string]bool{}
	for _, f := range prints {
		r, m := whole, f.Match
		if m.Fragment == match.LaterFragment && slices.ContainsFunc(prints, func(other alert.Fingerprint) bool {
			return other.Match.Fragment != m.Fragment && slices.Equal(other.Match.Protocols, m.Protocols)
		}) {
			continue // they take the ports of their first fragments, and the rule would take the whole protocol
		}
		r.Src, r.Protocols, r.SrcPorts, r.DstPorts = m.Src, m.Protocols, m.SrcPorts, m.DstPorts
		if key := fmt.Sprint(r.Match); !seen[key] {
			seen[key], rules = true, append(rules, r)
		}
	}
	return rules
}

// shields keeps the peaceful rules off incidents that overlap them and that nobody called harmless.
func shields(doubtful []*Incident, peaceful []label.Rule) (rules []label.Rule) {
	var b netipx.IPSetBuilder
	for _, r := range peaceful {
		b.AddPrefix(r.Dst[0])
	}
	covered, _ := b.IPSet() // the prefixes are valid
	for _, in := range doubtful {
		if covered.OverlapsPrefix(in.Target.Prefix) && slices.ContainsFunc(peaceful, func(r label.Rule) bool {
			return r.Start.Before(in.LastSeen) && in.FirstSeen.Before(r.End) && r.Dst[0].Overlaps(in.Target.Prefix)
		}) {
			rules = append(rules, in.rule(label.Unknown))
		}
	}
	return rules
}
