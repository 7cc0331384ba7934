// Package feedback turns an operator's judgement of incidents into label rules,
// for training on their own network.
package feedback

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"weir/infer/alert"
)

// All stands for every incident that is not named otherwise.
const All = "all"

// A Ruling is what the operator says of an incident.
type Ruling string

// The rulings.
const (
	Unreviewed Ruling = "unreviewed"
	Confirmed  Ruling = "confirmed"
	Rejected   Ruling = "rejected"
)

// An Incident is known by its latest alert, which for an end describes all of it.
type Incident struct {
	*alert.Alert
	Ruling Ruling `json:"-"`
}

// A Review gathers alerts, in any order and with repeats. The zero value is empty.
type Review struct{ incidents map[string]*Incident }

// Add passes over heartbeats and tests.
func (r *Review) Add(a *alert.Alert) {
	if a.Test || a.Event != alert.Start && a.Event != alert.Update && a.Event != alert.End {
		return
	}
	if r.incidents == nil {
		r.incidents = map[string]*Incident{}
	}
	if known := r.incidents[a.ID]; known == nil || a.Time.After(known.Time) || a.Time.Equal(known.Time) && a.Event == alert.End {
		r.incidents[a.ID] = &Incident{a, Unreviewed}
	}
}

// Incidents lists them by their beginning.
func (r *Review) Incidents() []*Incident {
	return slices.SortedFunc(maps.Values(r.incidents), func(a, b *Incident) int {
		return cmp.Or(a.FirstSeen.Compare(b.FirstSeen), cmp.Compare(a.ID, b.ID))
	})
}

// Judge takes the ids of incidents or of their alerts, or All. An incident that was
// merged into another of its verdict follows that one, unless it is named.
func (r *Review) Judge(confirm, reject []string) error {
	rest := Unreviewed
	for i, ids := range [][]string{confirm, reject} {
		ruling := []Ruling{Confirmed, Rejected}[i]
		for _, id := range ids {
			id = strings.ToLower(strings.Trim(id, `"'`))
			whole, _, _ := strings.Cut(id, "-")
			switch in := cmp.Or(r.incidents[id], r.incidents[whole]); {
			case id == All && rest != Unreviewed && rest != ruling:
				return errors.New("only one of --confirm and --reject can take all")
			case id == All:
				rest = ruling
			case in == nil:
				return fmt.Errorf("no incident among the alerts has the id %q", id)
			case in.Ruling != Unreviewed && in.Ruling != ruling:
				return fmt.Errorf("incident %s is both confirmed and rejected", in.ID)
			default:
				in.Ruling = ruling
			}
		}
	}
	settled := map[*Incident]bool{}
	var settle func(in *Incident) Ruling
	settle = func(in *Incident) Ruling {
		if in.Ruling == Unreviewed && !settled[in] {
			settled[in], in.Ruling = true, rest
			if heir := r.incidents[in.MergedInto]; heir != nil && heir.Verdict == in.Verdict {
				in.Ruling = settle(heir)
			}
		}
		return in.Ruling
	}
	for _, in := range r.incidents {
		settle(in)
	}
	return nil
}
