package simulate

import (
	"net/netip"
	"time"

	"weir/capture/match"
	"weir/label"
)

// FlashCrowd is the label of the one kind of episode that is no attack.
const FlashCrowd = label.FlashCrowd

// An Episode is an attack or a flash crowd. Its packets are exactly those from
// Sources to Target between its times.
type Episode struct {
	Label    string       `json:"label"`
	Shape    string       `json:"shape,omitempty"`
	Rate     float64      `json:"rate,omitempty"` // an attack's intended packets a second
	Connects bool         `json:"-"`              // the attack talks to a real service
	Ramps    bool         `json:"-"`              // its rate rises slowly
	Start    time.Time    `json:"start"`
	End      time.Time    `json:"end"`
	Sources  netip.Prefix `json:"sources"`
	Target   netip.Prefix `json:"target"`
}

// Name is the target as alerts spell it: an address, or a prefix.
func (e *Episode) Name() string {
	if e.Target.IsSingleIP() {
		return e.Target.Addr().String()
	}
	return e.Target.String()
}

// Touches reports whether a target's row at some time may hold the episode's packets. Rows look back 10 s.
func (e *Episode) Touches(target netip.Prefix, at time.Time) bool {
	return e.Target.Overlaps(target) && at.After(e.Start) && at.Before(e.End.Add(11*time.Second))
}

// Episodes lists the attacks and flash crowds by their start. If the capture
// was cut short, they end with it.
func (s *Simulation) Episodes() []Episode {
	at := func(t float64) time.Time {
		return s.start.Add(time.Duration(min(max(t, 0), s.world.end) * 1e9)).Truncate(time.Microsecond)
	}
	episodes := []Episode{}
	for _, e := range s.world.episodes {
		e.Start, e.End = at(e.from), at(e.to)
		if cut := time.Unix(0, s.last+1000).UTC().Truncate(time.Microsecond); s.totals.Packets > 0 && !s.whole && cut.Before(e.End) {
			e.End = cut
		}
		if e.Start.Before(e.End) {
			episodes = append(episodes, e.Episode)
		}
	}
	return episodes
}

// Rules returns the episodes as a schedule.
func (s *Simulation) Rules() []label.Rule {
	var rules []label.Rule
	for _, e := range s.Episodes() {
		rules = append(rules, label.Rule{
			Label: e.Label, Start: e.Start, End: e.End,
			Match: match.Match{Src: []netip.Prefix{e.Sources}, Dst: []netip.Prefix{e.Target}},
		})
	}
	return rules
}
