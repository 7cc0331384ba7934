// Package mitigate turns incidents into rules that drop or limit their packets. A
// policy chooses the rules, a guard keeps them in a firewall for as long as the
// attack lasts, and a book shows them to other processes.
package mitigate

import (
	"net/netip"
	"time"

	"go4.org/netipx"

	"weir/capture/match"
	"weir/infer/alert"
)

// Version is that of a rule's file.
const Version = 1

// The methods of enforcing rules.
const (
	Nftables = "nftables"
	XDP      = "xdp"
	FlowSpec = "flowspec"
)

// MaxRules are in force at once, and maxPerIncident for one incident.
const MaxRules, maxPerIncident = 128, 8

// A Rule drops or limits some packets of one IP version, for a time.
type Rule struct {
	Version  int          `json:"version"`
	ID       string       `json:"id"`
	Incident string       `json:"incident"`
	Method   string       `json:"method"`
	Effect   alert.Effect `json:"effect"`
	Match    match.Match  `json:"match"` // has a destination
	// A limit passes so many packets a second, or where only bytes can be counted, so many bytes.
	Limit      int64  `json:"limit_packets_per_second,omitempty"`
	LimitBytes int64  `json:"limit_bytes_per_second,omitempty"`
	Reason     string `json:"reason"`
	// Packets from Allowed always pass. So do those from Spared, where a firewall has room for them.
	Allowed []netip.Prefix `json:"allowed,omitempty"`
	Spared  []netip.Addr   `json:"-"`

	Process int       `json:"process"` // that keeps it
	Since   time.Time `json:"since"`
	Expires time.Time `json:"expires"`
	Dropped int64     `json:"dropped_packets"` // until its last renewal
}

// Is6 reports whether the rule is for IPv6.
func (r *Rule) Is6() bool { return r.Match.Dst[0].Addr().Is6() }

// Exempt returns the sources that are allowed or spared.
func (r *Rule) Exempt() *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, p := range r.Allowed {
		b.AddPrefix(p)
	}
	for _, a := range r.Spared {
		b.Add(a)
	}
	set, _ := b.IPSet() // all are valid
	return set
}

// Burst is the packets that a limit lets through at once.
func (r *Rule) Burst() int64 { return max(r.Limit/4, 5) }

// A Firewall enforces rules. Each must lapse when it expires, whatever becomes of this process.
type Firewall interface {
	Install(*Rule) error
	// Renew moves a rule's expiry. It fails if the rule has been taken away.
	Renew(*Rule) error
	Remove(*Rule) error
	// Dropped counts what a rule has dropped since it was installed.
	Dropped(*Rule) int64
}

// NoFirewall enforces nothing. It serves a dry run, and FlowSpec, whose rules another process takes from the book.
type NoFirewall struct{}

func (NoFirewall) Install(*Rule) error { return nil }
func (NoFirewall) Renew(*Rule) error   { return nil }
func (NoFirewall) Remove(*Rule) error  { return nil }
func (NoFirewall) Dropped(*Rule) int64 { return 0 }
