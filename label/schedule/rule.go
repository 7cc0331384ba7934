// Package schedule reads and writes ordered label rules, and finds the rules
// that a packet meets.
package schedule

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"weir/capture/match"
)

// A Rule gives a label to the packets that it matches from Start until just
// before End. A zero time leaves that side open.
type Rule struct {
	Name  string    `json:"name,omitempty"`
	Label string    `json:"label"`
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Match may have conditions on addresses, protocols and ports only, since
	// the others would not hold for a whole flow.
	match.Match
	Attempted Attempted `json:"attempted,omitempty"`
	Origin    string    `json:"-"` // file:line
}

// Attempted says which of a rule's flows are only attempts. By default none is.
type Attempted string

// The marks.
const (
	Always    Attempted = "yes"
	NoPayload Attempted = "no_payload" // those without forward payload
)

// Check returns an error if the rule cannot be used.
func (r *Rule) Check() error {
	from, to := r.Span()
	portless := len(r.Protocols) > 0
	for _, p := range r.Protocols {
		portless = portless && !hasPorts(p)
	}
	switch {
	case r.Label == "":
		return errors.New("the rule has no label")
	case to <= from:
		return fmt.Errorf("the rule's end (%s) is not after its start (%s)", r.End.Format(time.RFC3339Nano), r.Start.Format(time.RFC3339Nano))
	case portless && len(r.SrcPorts)+len(r.DstPorts) > 0:
		return fmt.Errorf("protocol %v has no ports; leave them empty", r.Protocols)
	case slices.ContainsFunc(slices.Concat(r.Src, r.Dst), func(p netip.Prefix) bool { return !p.IsValid() || p.Addr().Is4In6() }):
		return errors.New("a prefix is invalid, or holds IPv4 in IPv6's form")
	case r.FlagMask != 0 || len(r.Lengths) > 0 || r.Fragment != "":
		return errors.New("a rule cannot depend on flags, lengths or fragments")
	}
	return nil
}

// Span returns the rule's times in Unix nanoseconds, with extremes for open sides.
func (r *Rule) Span() (from, to int64) {
	from, to = math.MinInt64, math.MaxInt64
	if !r.Start.IsZero() {
		from = r.Start.UnixNano()
	}
	if !r.End.IsZero() {
		to = r.End.UnixNano()
	}
	return from, to
}

// Timed reports whether the rule has a start or an end.
func (r *Rule) Timed() bool { return !r.Start.IsZero() || !r.End.IsZero() }

// Shift moves the rule in time.
func (r *Rule) Shift(by time.Duration) {
	for _, t := range []*time.Time{&r.Start, &r.End} {
		if !t.IsZero() {
			*t = t.Add(by)
		}
	}
}
