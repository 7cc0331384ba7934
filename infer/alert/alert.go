// Package alert defines what Weir says about an incident, and spells it as JSON and as a table.
package alert

import (
	"net/netip"
	"time"

	"weir/capture/match"
)

// Version is that of the JSON form. It grows when a field changes its meaning or goes.
const Version = 1

// An Event is an alert's place in its incident.
type Event string

// An incident has one start, a few updates and one end.
const (
	Start  Event = "start"
	Update Event = "update"
	End    Event = "end"
)

// A Heartbeat belongs to no incident, and says that a sensor runs. It has only
// the ids, Time, Sensor and Interval.
const Heartbeat Event = "heartbeat"

// A Verdict is what an incident is.
type Verdict string

// The verdicts that make incidents.
const (
	DDoS       Verdict = "ddos"
	FlashCrowd Verdict = "flash_crowd"
)

// A Severity ranks incidents by their rate.
type Severity string

// The severities, from the least. Only flash crowds are Info.
const (
	Info     Severity = "info"
	Low      Severity = "low"
	Medium   Severity = "medium"
	High     Severity = "high"
	Critical Severity = "critical"
)

// A Direction places an incident's sources and target against the protected prefixes.
type Direction string

// The directions, by the names that Elastic Common Schema has for them.
const (
	Inbound  Direction = "inbound"
	Outbound Direction = "outbound"
	Internal Direction = "internal"
	External Direction = "external"
)

// An Ending says why an incident ended.
type Ending string

// The endings.
const (
	Quiet     Ending = "quiet"        // the model has not flagged it for over 30 s
	InputEnds Ending = "end_of_input" // or the run was interrupted, or time jumped back
	Merged    Ending = "merged"       // it goes on as part of another incident
)

// An Alert is one event of an incident. A start or an update describes the
// traffic since the alert before it, and an end all of it.
type Alert struct {
	Version  int       `json:"version"`
	ID       string    `json:"id"`
	EventID  string    `json:"event_id"`
	Event    Event     `json:"event"`
	Time     time.Time `json:"time"` // packet time at the decision
	Target   Target    `json:"target"`
	Verdict  Verdict   `json:"verdict"`
	Vectors  []string  `json:"vectors"` // the largest first
	Score    float64   `json:"score"`
	Severity Severity  `json:"severity"`
	Sensor   string    `json:"sensor"`

	Test     bool    `json:"test,omitempty"`             // a sample, of no real traffic
	Interval float64 `json:"interval_seconds,omitempty"` // until the next heartbeat

	Group     string    `json:"group,omitempty"`
	Direction Direction `json:"direction,omitempty"`
	Offenders []Source  `json:"offenders,omitempty"` // protected hosts among an attack's sources

	FirstSeen  time.Time `json:"first_seen"`
	LastSeen   time.Time `json:"last_seen"`
	Ending     Ending    `json:"end_reason,omitempty"`
	MergedInto string    `json:"merged_into,omitempty"`

	// Rates and totals count all traffic to the target while the incident is active.
	Rate     Rate   `json:"rate"`
	Baseline *Rate  `json:"baseline"`      // nil if the target's usual traffic is unknown
	Peak     Rate   `json:"peak,omitzero"` // of the busiest second so far; a start has none
	Totals   Totals `json:"totals"`

	Sources          []Source  `json:"top_sources"`
	SourcePorts      []Port    `json:"top_source_ports"`
	DestinationPorts []Port    `json:"top_destination_ports"`
	Features         []Feature `json:"features"`

	Fingerprint *Fingerprint `json:"fingerprint,omitempty"`
	// OtherFingerprints fit what the first leaves of a mixed attack.
	OtherFingerprints []Fingerprint `json:"other_fingerprints,omitempty"`

	// CaptureDrops are the packets, to any target, that the kernel has dropped unseen since just before the start.
	CaptureDrops int64   `json:"capture_drops,omitempty"`
	Action       *Action `json:"action,omitempty"`
}

// A Target is a host or a prefix. As text, a host has no length.
type Target struct{ netip.Prefix }

func (t Target) String() string { return match.FormatPrefixes([]netip.Prefix{t.Prefix}) }

// MarshalText writes an address or a CIDR prefix.
func (t Target) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// AppendText is MarshalText into b.
func (t Target) AppendText(b []byte) ([]byte, error) { return append(b, t.String()...), nil }

// UnmarshalText reads what MarshalText writes.
func (t *Target) UnmarshalText(text []byte) error {
	if addr, err := netip.ParseAddr(string(text)); err == nil {
		t.Prefix = match.Host(addr)[0]
		return nil
	}
	return t.Prefix.UnmarshalText(text)
}

// A Rate counts packets and their IP bits.
type Rate struct {
	Packets int64 `json:"packets_per_second"`
	Bits    int64 `json:"bits_per_second"`
}

// Totals count from an incident's first packet.
type Totals struct {
	Packets int64 `json:"packets"`
	Bytes   int64 `json:"bytes"`
}

// A Source is an address with its estimated share of the attack's packets.
type Source struct {
	Address netip.Addr `json:"address"`
	Share   float64    `json:"share"`
}

// A Port has its estimated share of the attack's packets.
type Port struct {
	Protocol string  `json:"protocol"`
	Port     uint16  `json:"port"`
	Share    float64 `json:"share"`
}

// A Feature is a column that spoke for the verdict.
type Feature struct {
	Name  string  `json:"name"`
	Value float32 `json:"value"`
	Share float64 `json:"share"` // of all that spoke for it
}

// A Fingerprint is a header match that fits an attack. Its shares are estimated from samples.
type Fingerprint struct {
	Match      match.Match `json:"match"`
	Tcpdump    string      `json:"tcpdump"`
	Nftables   string      `json:"nftables"`
	FlowSpec   string      `json:"flowspec"`
	Coverage   float64     `json:"coverage"`   // the share of the attack's packets that it matches
	Collateral float64     `json:"collateral"` // the share of the target's other packets
	Share      float64     `json:"share"`      // the share of all the target's packets
	Samples    int         `json:"samples"`    // the headers that these rest on
}

// A Format spells an alert as one message, without a final newline.
type Format func(*Alert) ([]byte, error)
