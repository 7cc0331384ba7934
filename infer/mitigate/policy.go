package mitigate

import (
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/infer/alert"
)

// The defaults of a policy.
const (
	DefaultCollateral = 0.02
	DefaultLimit      = 100
)

// leastSamples are the fewest headers that a rule may rest on.
const leastSamples = 12

// A Policy says which rules an attack gets.
type Policy struct {
	Protect *netipx.IPSet // only packets to these are touched
	Allow   *netipx.IPSet // and none from or to these; may be nil
	// Collateral is the largest share of a target's other packets that a rule may drop.
	Collateral float64
	Limit      int64 // the lowest, in packets a second
	// Blackhole is the rate from which all traffic to a host is dropped. Its parts that are 0 are never reached.
	Blackhole alert.Rate
	Witness   *Witness // nil if the packets cannot be seen, so that no source is known to be real
}

// Rules returns the rules for an alert, and in a sentence each why any part of the attack gets none.
func (p *Policy) Rules(a *alert.Alert) (rules []Rule, declined []string) {
	if a.Verdict != alert.DDoS || a.Test {
		return nil, nil
	}
	var b netipx.IPSetBuilder
	b.AddPrefix(a.Target.Prefix)
	b.Intersect(p.Protect)
	b.RemoveSet(p.Allow)
	victims, _ := b.IPSet() // all are valid
	if len(victims.Ranges()) == 0 {
		return nil, []string{"the target is not protected, or is on the allowlist"}
	}
	add := func(r Rule) {
		r.Match.Dst = victims.Prefixes()
		if p.Allow != nil {
			r.Allowed = slices.DeleteFunc(p.Allow.Prefixes(), func(from netip.Prefix) bool { return from.Addr().Is6() != r.Is6() })
		}
		rules = append(rules, r)
	}
	if over := p.Blackhole; a.Target.IsSingleIP() && (0 < over.Packets && over.Packets <= a.Rate.Packets || 0 < over.Bits && over.Bits <= a.Rate.Bits) {
		add(Rule{Effect: alert.Blackhole, Reason: fmt.Sprintf("it gets %v", a.Rate)})
		return rules, nil
	}
	if a.Fingerprint == nil {
		return nil, nil
	}
	var found []Rule
	if len(a.Vectors) > 0 && isConnections(a.Vectors[0]) {
		found = append(found, p.connections(a))
	}
	for _, f := range append([]alert.Fingerprint{*a.Fingerprint}, a.OtherFingerprints...) {
		if !conversation(&f.Match, a.Vectors) {
			found = append(found, p.packets(a, f))
		}
	}
	for _, r := range found {
		if r.Effect != "" {
			add(r)
		} else {
			declined = append(declined, r.Reason)
		}
	}
	return rules, declined
}

func isConnections(vector string) bool {
	return slices.Contains([]string{"http_flood", "tls_flood", "connection_flood", "slow_exhaustion"}, vector)
}

// conversation reports whether m matches parts of whole connections, since no vector says that
// such packets come loose. Clients count as attack when there are more than usual, and must not be cut off.
func conversation(m *match.Match, vectors []string) bool {
	if !slices.Contains(m.Protocols, packet.TCP) || m.Fragment != "" || unnatural(m) {
		return false
	}
	vector := "ack_flood"
	switch {
	case m.FlagMask == 0:
		return true
	case m.Flags == packet.SYN:
		vector = "syn_flood"
	case m.Flags == packet.SYN|packet.ACK:
		vector = "synack_reflection"
	case m.Flags&packet.RST != 0:
		vector = "rst_flood"
	case m.Flags&(packet.SYN|packet.FIN|packet.URG) != 0:
		vector = "flag_flood"
	}
	return !slices.Contains(vectors, vector)
}

func (p *Policy) allowed(source netip.Prefix) bool {
	return p.Allow != nil && p.Allow.OverlapsPrefix(source)
}

// packets returns the rule for packets that belong to no connection, or else only a reason. Their
// sources may be forged, so a source only ever narrows a rule that would be safe without it.
func (p *Policy) packets(a *alert.Alert, f alert.Fingerprint) Rule {
	m := f.Match
	m.Src = slices.DeleteFunc(slices.Clone(m.Src), p.allowed)
	segments := slices.Contains(m.Protocols, packet.TCP) && m.Fragment == "" && !unnatural(&m) // of a kind that clients send
	harmful, reason := f.Collateral > p.Collateral, ""
	switch {
	case f.Samples < leastSamples:
		return Rule{Reason: "too few of its packets were sampled"}
	case len(m.Src) == 0 && len(f.Match.Src) > 0:
		return Rule{Reason: "its sources are on the allowlist"}
	case segments && len(m.Src) > 0 && (harmful || slices.ContainsFunc(m.Src, func(s netip.Prefix) bool { return p.Witness.Client(s.Addr()) })):
		return Rule{Reason: forged}
	case harmful:
		reason = fmt.Sprintf("it also matches %.0f%% of the target's other packets", 100*f.Collateral)
	case unnatural(&m):
	case a.Baseline == nil:
		reason = "the target's usual traffic is unknown"
	case len(m.SrcPorts) == 0 && (segments || len(m.Lengths) == 0 && m.Fragment == ""):
		reason = "clients send such packets too"
	}
	if reason == "" {
		return Rule{Effect: alert.Drop, Match: m, Reason: fmt.Sprintf("it matches %.0f%% of the attack and %.1f%% of other packets", 100*f.Coverage, 100*f.Collateral)}
	}
	usual := (1 - f.Share) * float64(a.Rate.Packets) * openings
	if a.Baseline != nil {
		usual = f.Collateral * float64(a.Baseline.Packets)
	}
	return p.limit(a, m, usual, reason)
}

const forged = "its sources may be forged, and a rule would cut off their owners"

// openings is about the largest share of SYNs in a server's traffic.
const openings = 0.25

// connections returns the rule for an attack of whole connections, or else only a reason.
func (p *Policy) connections(a *alert.Alert) Rule {
	var leaders, culprits []netip.Prefix
	var share float64
	for _, s := range a.Sources {
		if s.Share >= max(a.Sources[0].Share/4, 0.05) { // the others may be bystanders
			leaders, share = append(leaders, match.Host(s.Address)...), share+s.Share
		}
	}
	f := a.Fingerprint
	if share < 0.6 {
		if a.Baseline == nil {
			return Rule{Reason: "nothing tells its connections from those of clients"}
		}
		syns := match.Match{Protocols: match.Protocols{packet.TCP}, DstPorts: f.Match.DstPorts, FlagMask: packet.SYN | packet.ACK, Flags: packet.SYN}
		return p.limit(a, syns, openings*float64(a.Baseline.Packets), "its many sources connect as clients do")
	}
	leaders = slices.DeleteFunc(leaders, p.allowed)
	// Other packets in a client's name would make it look like a leader.
	if !slices.ContainsFunc(a.Vectors, func(v string) bool { return !isConnections(v) }) {
		culprits = slices.DeleteFunc(slices.Clone(leaders), func(s netip.Prefix) bool { return !p.Witness.Real(s.Addr()) })
	}
	slices.SortFunc(culprits, netip.Prefix.Compare)
	switch {
	case len(leaders) == 0:
		return Rule{Reason: "its sources are on the allowlist"}
	case len(culprits) == 0:
		return Rule{Reason: forged}
	case len(f.Match.Src) > 0 && f.Collateral > p.Collateral && a.Baseline != nil:
		return p.limit(a, match.Match{Src: culprits}, f.Collateral*float64(a.Baseline.Packets), "its sources also send ordinary traffic")
	}
	return Rule{Effect: alert.Drop, Match: match.Match{Src: culprits}, Reason: "its few sources have proved real, by their handshakes"}
}

// unnatural reports whether no TCP stack sends what m matches: flags that mean nothing, or a SYN without options.
func unnatural(m *match.Match) bool {
	if m.FlagMask == 0 || m.Flags&(packet.ACK|packet.RST) != 0 {
		return false
	}
	bare := uint16(40)
	if m.Dst[0].Addr().Is6() {
		bare = 60
	}
	return m.Flags != packet.SYN || len(m.Lengths) > 0 && !slices.ContainsFunc(m.Lengths, func(r match.Range) bool { return r.High > bare })
}

// limit leaves room for twice the usual packets a second that m matches.
func (p *Policy) limit(a *alert.Alert, m match.Match, usual float64, reason string) Rule {
	r := Rule{Effect: alert.Limit, Match: m, Limit: max(p.Limit, int64(2*usual)), Reason: reason}
	size := a.Rate.Bits / 8 / max(a.Rate.Packets, 1)
	if n := len(m.Lengths); n > 0 && m.Lengths[n-1].Low == m.Lengths[n-1].High {
		size = int64(m.Lengths[n-1].High)
	} else if m.Flags == packet.SYN {
		size = 80 // with options, in IPv6
	}
	r.LimitBytes = r.Limit * size
	// A limit cannot choose, so a flood would crowd out the clients.
	if len(m.Src) == 0 {
		r.Spared = slices.DeleteFunc(p.Witness.Clients(a.Target.Addr().Is6(), a.FirstSeen), func(client netip.Addr) bool {
			return slices.ContainsFunc(a.Sources, func(s alert.Source) bool { return s.Address == client && s.Share >= 0.1 })
		})
	}
	return r
}
