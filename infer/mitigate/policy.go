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
	for i, f := range append([]alert.Fingerprint{*a.Fingerprint}, a.OtherFingerprints...) {
		if r := p.rule(a, f, i == 0); r.Effect != "" {
			add(r)
		} else {
			declined = append(declined, r.Reason)
		}
	}
	return rules, declined
}

// rule returns a reason alone if the fingerprint gets no rule.
func (p *Policy) rule(a *alert.Alert, f alert.Fingerprint, main bool) Rule {
	m := f.Match
	m.Src = slices.DeleteFunc(slices.Clone(m.Src), func(from netip.Prefix) bool { return p.Allow != nil && p.Allow.OverlapsPrefix(from) })
	tcp, harmful := slices.Contains(m.Protocols, packet.TCP), f.Collateral > p.Collateral
	conversing := tcp && m.FlagMask == 0 && m.Fragment == ""
	var culprits []netip.Prefix
	if tcp && onlyConnections(a.Vectors) {
		culprits = p.culprits(a, m.Src)
	}
	switch {
	case f.Samples < leastSamples:
		return Rule{Reason: "too few of its packets were sampled"}
	case len(m.Src) == 0 && len(f.Match.Src) > 0:
		return Rule{Reason: "its sources are on the allowlist"}
	case len(culprits) > 0 && !harmful:
		return Rule{Effect: alert.Drop, Match: match.Match{Src: culprits}, Reason: "its few sources have proved real, by their handshakes"}
	case len(culprits) > 0:
		return p.limit(a, f, match.Match{Src: culprits}, "its sources also send ordinary traffic")
	case len(m.Src) > 0 && tcp && !unnatural(&m) && (conversing || harmful || slices.ContainsFunc(m.Src, p.isClient)):
		return Rule{Reason: "its sources may be forged, and a rule would cut off their owners"}
	case conversing && (a.Baseline == nil || !main):
		return Rule{Reason: "nothing tells its connections from those of clients"}
	case harmful:
		return p.limit(a, f, m, fmt.Sprintf("it also matches %.0f%% of the target's other packets", 100*f.Collateral))
	case unnatural(&m):
	case a.Baseline == nil:
		return p.limit(a, f, m, "the target's usual traffic is unknown")
	case tcp && m.Fragment == "" && len(m.SrcPorts) == 0, len(m.Lengths)+len(m.SrcPorts) == 0 && m.Fragment == "":
		return p.limit(a, f, m, "clients send such packets too")
	}
	return Rule{Effect: alert.Drop, Match: m, Reason: fmt.Sprintf("it matches %.0f%% of the attack and %.1f%% of other packets", 100*f.Coverage, 100*f.Collateral)}
}

func (p *Policy) isClient(source netip.Prefix) bool { return p.Witness.Client(source.Addr()) }

func onlyConnections(vectors []string) bool {
	made := []string{"http_flood", "tls_flood", "connection_flood", "slow_exhaustion"}
	return len(vectors) > 0 && !slices.ContainsFunc(vectors, func(v string) bool { return !slices.Contains(made, v) })
}

// culprits returns the sources that are real, and not mere bystanders beside the largest.
func (p *Policy) culprits(a *alert.Alert, sources []netip.Prefix) (found []netip.Prefix) {
	for _, s := range a.Sources {
		if host := match.Host(s.Address)[0]; slices.Contains(sources, host) && s.Share >= a.Sources[0].Share/4 && p.Witness.Real(s.Address) {
			found = append(found, host)
		}
	}
	slices.SortFunc(found, netip.Prefix.Compare)
	return found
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

// limit leaves room for twice the other traffic that m is thought to match.
func (p *Policy) limit(a *alert.Alert, f alert.Fingerprint, m match.Match, reason string) Rule {
	expected := (1 - f.Share) * float64(a.Rate.Packets) / 4 // as SYNs are of short connections
	if a.Baseline != nil {
		expected = f.Collateral * float64(a.Baseline.Packets)
	}
	r := Rule{Effect: alert.Limit, Match: m, Limit: max(p.Limit, int64(2*expected)), Reason: reason}
	size := a.Rate.Bits / 8 / max(a.Rate.Packets, 1)
	if n := len(m.Lengths); n > 0 && m.Lengths[n-1].Low == m.Lengths[n-1].High {
		size = int64(m.Lengths[n-1].High)
	}
	r.LimitBytes = r.Limit * size
	// A limit cannot choose, so a flood would crowd out the clients. Bots that connect are clients too.
	if len(m.Src) == 0 && (m.FlagMask != 0 || !slices.Contains(m.Protocols, packet.TCP)) && !onlyConnections(a.Vectors) {
		r.Spared = slices.DeleteFunc(p.Witness.Clients(a.Target.Addr().Is6()), func(client netip.Addr) bool {
			return slices.ContainsFunc(a.Sources, func(s alert.Source) bool { return s.Address == client })
		})
	}
	return r
}
