package alert

import (
	"fmt"
	"time"

	"weir/capture/match"
)

// Acted is the event of a change in an incident's mitigation. Its alert has an
// Action, and otherwise describes the incident as it was last seen.
const Acted Event = "action"

// A Change is what became of a rule.
type Change string

// The changes.
const (
	Added   Change = "add"
	Removed Change = "remove"
	Failed  Change = "fail" // to be added
)

// An Effect is what a rule does to the packets that it matches.
type Effect string

// The effects.
const (
	Drop      Effect = "drop"
	Limit     Effect = "limit"
	Blackhole Effect = "blackhole" // drops all traffic to the victim
)

// An Action is a change in mitigation.
type Action struct {
	Change  Change      `json:"change"`
	Rule    string      `json:"rule"`
	Method  string      `json:"method"`
	Effect  Effect      `json:"effect"`
	Match   match.Match `json:"match"`
	Tcpdump string      `json:"tcpdump"`
	Limit   int64       `json:"limit_packets_per_second,omitempty"`
	Reason  string      `json:"reason"`
	DryRun  bool        `json:"dry_run,omitempty"`
	Dropped int64       `json:"dropped_packets,omitempty"` // by a rule that is removed
	// By the wall clock: when the change was decided, and when it was made.
	Decided time.Time `json:"decided"`
	Done    time.Time `json:"done"`
}

func (a *Action) String() string {
	text := fmt.Sprintf("%s %s", a.Change, a.Effect)
	if a.Effect == Limit {
		text += fmt.Sprintf(" to %d pps", a.Limit)
	}
	if a.DryRun {
		text += " (dry run)"
	}
	return fmt.Sprintf("%s of %s, since %s", text, a.Tcpdump, a.Reason)
}
