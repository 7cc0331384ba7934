// Package features turns packet headers into the rows of the two views.
package features

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"weir/capture"
	"weir/features/column"
)

// Settings are the choices that change what a column's values mean.
type Settings struct {
	IdleTimeout   time.Duration // silence that ends a flow
	ActiveTimeout time.Duration // age at which a flow continues in a new row
	ActivityGap   time.Duration // silence that counts as idle time within a flow
	FlowWindow    time.Duration // if not 0, flows are cut at its multiples
	FirstPackets  int           // length of the per-packet lists
}

// MaxFirstPackets is the longest per-packet list.
const MaxFirstPackets = 255

// DefaultSettings returns the settings that apply when none are given.
func DefaultSettings() Settings {
	return Settings{IdleTimeout: time.Minute, ActiveTimeout: 2 * time.Minute, ActivityGap: 5 * time.Second, FirstPackets: 20}
}

const firstPackets = "first-packets"

func (s *Settings) durations() map[string]*time.Duration {
	return map[string]*time.Duration{
		"idle-timeout": &s.IdleTimeout, "active-timeout": &s.ActiveTimeout,
		"activity-gap": &s.ActivityGap, "flow-window": &s.FlowWindow,
	}
}

// Pinned returns the settings that a view depends on, by their flags' names,
// as manifests and model cards store them.
func (s Settings) Pinned(view column.View) map[string]string {
	pinned := map[string]string{}
	if view == column.Flows {
		for name, d := range s.durations() {
			pinned[name] = d.String()
		}
		pinned[firstPackets] = strconv.Itoa(s.FirstPackets)
	}
	return pinned
}

// Set changes one setting, given as Pinned spells it.
func (s *Settings) Set(name, value string) (err error) {
	switch d, ok := s.durations()[name]; {
	case ok:
		*d, err = time.ParseDuration(value)
	case name == firstPackets:
		s.FirstPackets, err = strconv.Atoi(value)
	default:
		return fmt.Errorf("unknown setting %q", name)
	}
	if err != nil {
		return fmt.Errorf("setting %s: %w", name, err)
	}
	return nil
}

// Check returns an error that names a setting which is out of range.
func (s Settings) Check() error {
	const longest = 365 * 24 * time.Hour
	durations := s.durations()
	for _, name := range slices.Sorted(maps.Keys(durations)) {
		d := durations[name]
		if (*d < time.Millisecond || *d > longest) && (d != &s.FlowWindow || *d != 0) {
			return fmt.Errorf("--%s is %v, and must be between 1ms and %v", name, *d, longest)
		}
	}
	if s.FlowWindow%capture.Step != 0 {
		return fmt.Errorf("--flow-window is %v, and must be a multiple of %v", s.FlowWindow, capture.Step)
	}
	if s.FirstPackets < 1 || s.FirstPackets > MaxFirstPackets {
		return fmt.Errorf("--%s is %d, and must be between 1 and %d", firstPackets, s.FirstPackets, MaxFirstPackets)
	}
	return nil
}
