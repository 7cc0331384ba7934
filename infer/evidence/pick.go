package evidence

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"weir/infer/alert"
	"weir/infer/format"
)

// An Incident is where and when to look for the packets behind some alerts.
type Incident struct {
	Target      netip.Prefix // the widest that the alerts name
	First, Last time.Time
}

// Pick reads the alerts that scan yields, and returns the incident with an id, or as far
// as the alert with that event id knew it. Without an id there must be only one.
func Pick(scan func(each func(text []byte) error) error, id string) (in Incident, err error) {
	const named = 5
	var others []string
	var unread error
	picked := id
	err = scan(func(text []byte) error {
		a, err := format.Parse(text)
		switch {
		case errors.Is(err, alert.ErrNewer):
			return err
		case err != nil:
			unread = err // a writer may be in the middle of the last line
		case a.Event == alert.Heartbeat || a.Test && id == "":
		case picked == "" || strings.EqualFold(a.ID, picked) || strings.EqualFold(a.EventID, picked):
			if in.add(a); id == "" {
				picked = a.ID
			}
		case len(others) < named && !slices.Contains(others, a.ID):
			others = append(others, a.ID)
		}
		return nil
	})
	switch {
	case err != nil:
		return in, err
	case id == "" && len(others) > 0:
		return in, fmt.Errorf("it holds several incidents, such as %s, %s; pick one with --id", picked, strings.Join(others, ", "))
	case in.Target.IsValid():
		if unread != nil {
			slog.Warn("a line of the alerts was passed over", "error", unread)
		}
		return in, nil
	case len(others) > 0:
		return in, fmt.Errorf("no alert has the id %q; there are such as %s", id, strings.Join(others, ", "))
	case unread != nil:
		return in, unread
	}
	return in, errors.New("it holds no alert")
}

func (in *Incident) add(a *alert.Alert) {
	first, last := a.FirstSeen, a.LastSeen
	if first.IsZero() {
		first = a.Time
	}
	if last.IsZero() {
		last = a.Time
	}
	if !in.Target.IsValid() {
		*in = Incident{a.Target.Masked(), first, last}
	}
	if a.Target.Bits() < in.Target.Bits() {
		in.Target = a.Target.Masked()
	}
	if first.Before(in.First) {
		in.First = first
	}
	if last.After(in.Last) {
		in.Last = last
	}
}
