// Package fingerprint finds the header matches that best fit an attack, from a
// sample of its target's packets.
package fingerprint

import (
	"math"
	"net/netip"
	"slices"
	"strings"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/features/window"
	"weir/infer/alert"
)

// A Point is a sampled packet with the packets that it stands for.
type Point struct {
	*packet.Header
	// Attack may be negative: a packet from before the attack cancels ones like it that came during it.
	Attack float64
	Other  float64
}

// A Sample is the traffic to a target during an attack.
type Sample []Point

const (
	maxFingerprints = 3
	worthAnother    = 0.05 // of the attack's packets
	// A condition is added if it keeps this share of the attack's packets.
	kept = 0.96
	// A match on a protocol and a least length alone counts for so much: traffic that no sample shows would meet it too.
	broad      = 0.4
	maxValues  = 4 // ports in a match
	maxLengths = 2
	// A match lists up to fewHosts sources, or maxHosts for whole connections, which nothing else tells from honest ones.
	fewHosts, maxHosts = 8, 64
)

// Fit returns the best match, and then those for what it leaves of the attack.
// Later fragments must have no ports, as on the wire. A length of 0 is unknown.
func (s Sample) Fit(target netip.Prefix) (prints []alert.Fingerprint) {
	attack, other := s.weigh(&match.Match{})
	if attack <= 0 {
		return nil
	}
	other = max(other, 1) // less is left by rounding, and is not worth sparing
	for left := s; len(prints) < maxFingerprints; {
		var best match.Match
		var merit float64
		for _, m := range left.seeds() {
			m.Dst = []netip.Prefix{target}
			left.only(&m, true).narrow(&m)
			gain, _ := left.weigh(&m)
			_, harm := s.weigh(&m)
			if gain *= (1 - 0.9*share(harm, other)) / attack; isBroad(m) {
				gain *= broad
			}
			if gain > merit {
				best, merit = m, gain
			}
		}
		if gain, _ := left.weigh(&best); merit == 0 || len(prints) > 0 && gain < worthAnother*attack {
			break
		}
		hit, harm := s.weigh(&best)
		prints = append(prints, alert.Fingerprint{
			Match: best, Tcpdump: s.tcpdump(best), Nftables: best.Nftables() + " drop", FlowSpec: strings.Join(best.FlowSpec("discard"), "\n"),
			Coverage: share(hit, attack), Collateral: share(harm, other), Share: share(hit+harm, attack+other), Samples: len(s),
		})
		left = left.only(&best, false)
	}
	return prints
}

// tcpdump spells a match. VLAN tags, and the ports of IPv6 fragments, make a
// filter several times as long, so it allows for them only if the samples have them.
func (s Sample) tcpdump(m match.Match) string {
	tags := 0
	if slices.ContainsFunc(s, func(p Point) bool { return p.VLAN != 0 }) {
		tags = 2
	}
	fragmented := slices.ContainsFunc(s, func(p Point) bool { return p.Traits&packet.FirstFragment != 0 && m.Header(p.Header) })
	if m.Dst[0].Addr().Is6() && len(m.SrcPorts)+len(m.DstPorts) > 0 && !fragmented {
		m.Fragment = match.Whole
	}
	return m.Tcpdump(tags)
}

func isBroad(m match.Match) bool {
	if m.Dst, m.Protocols = nil, nil; len(m.Lengths) == 1 && m.Lengths[0].High == math.MaxUint16 {
		m.Lengths = nil
	}
	return m.All()
}

// share is rounded to what samples can tell.
func share(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return math.Round(1000*min(max(part/whole, 0), 1)) / 1000
}

func (s Sample) weigh(m *match.Match) (attack, other float64) {
	for _, p := range s {
		if m.Header(p.Header) {
			attack, other = attack+p.Attack, other+p.Other
		}
	}
	return attack, other
}

func (s Sample) only(m *match.Match, matching bool) Sample {
	return slices.DeleteFunc(slices.Clone(s), func(p Point) bool { return m.Header(p.Header) != matching })
}

const classicFlags = packet.FIN | packet.SYN | packet.RST | packet.PSH | packet.ACK | packet.URG

// A strain is what the packets of one vector share.
type strain struct {
	protocol uint8
	later    bool
	flags    int    // TCP's, plus one
	service  uint16 // the source port of reflected UDP
}

func strainOf(h *packet.Header) (strain, bool) {
	s := strain{protocol: h.Protocol}
	switch kind := window.Kind(h); {
	case kind == window.Fragment:
		s.later = true
	case kind == window.Reflected || kind == window.DNSResponse:
		s.service = h.SrcPort
	case h.Protocol == packet.TCP && h.Traits&packet.NoTransport == 0:
		s.flags = int(h.Flags&classicFlags) + 1
	}
	return s, true
}

// seeds returns a match for each of the main strains, and for their protocols.
func (s Sample) seeds() (seeds []match.Match) {
	for _, top := range tally(s, strainOf, maxValues) {
		m := match.Match{Protocols: match.Protocols{top.value.protocol}}
		switch v := top.value; {
		case v.later:
			m.Fragment = match.LaterFragment
		case v.service != 0:
			m.SrcPorts = match.Only(v.service)
		case v.flags != 0:
			m.FlagMask, m.Flags = classicFlags, uint8(v.flags-1)
		default:
			continue
		}
		seeds = append(seeds, m)
	}
	for _, top := range tally(s, func(h *packet.Header) (uint8, bool) { return h.Protocol, true }, maxValues) {
		seeds = append(seeds, match.Match{Protocols: match.Protocols{top.value}})
	}
	return seeds
}

// narrow adds to m, which all of s meets, the conditions that nearly all of the attack meets.
func (s Sample) narrow(m *match.Match) {
	ranges := func(values []uint16) (list []match.Range) {
		for _, v := range slices.Sorted(slices.Values(values)) {
			list = append(list, match.Only(v)...)
		}
		return list
	}
	if m.SrcPorts == nil {
		m.SrcPorts = ranges(few(s, func(h *packet.Header) (uint16, bool) { return h.SrcPort, hasPorts(h) }, maxValues))
	}
	m.DstPorts = ranges(few(s, func(h *packet.Header) (uint16, bool) { return h.DstPort, hasPorts(h) }, maxValues))
	connections := m.Protocols[0] == packet.TCP && m.FlagMask == 0
	// Reflectors are innocent, and an attacker goes through many.
	if s.Share(isReflected) < 0.2 {
		hosts := fewHosts
		if connections {
			hosts = maxHosts
		}
		for _, src := range few(s, source, hosts) {
			m.Src = append(m.Src, match.Host(src.IP())...)
		}
	}
	slices.SortFunc(m.Src, netip.Prefix.Compare)
	const fragment = packet.FirstFragment | packet.LaterFragment
	if m.Fragment == "" && few(s, func(h *packet.Header) (bool, bool) { return true, h.Traits&fragment != 0 }, 1) != nil {
		m.Fragment = match.Fragmented
	}
	if connections || m.Fragment != "" {
		return // connections and datagrams come in pieces of any length
	}
	m.Lengths = ranges(few(s, func(h *packet.Header) (uint16, bool) {
		return uint16(h.Length), 0 < h.Length && h.Length <= math.MaxUint16
	}, maxLengths))
	for least := uint32(1024); m.Lengths == nil && least >= 128; least /= 2 {
		if few(s, func(h *packet.Header) (bool, bool) { return true, h.Length >= least }, 1) != nil {
			m.Lengths = []match.Range{{Low: uint16(least), High: math.MaxUint16}}
		}
	}
}

func isReflected(h *packet.Header) bool {
	kind := window.Kind(h)
	return kind == window.Reflected || kind == window.DNSResponse || kind == window.SYNACK || kind == window.Fragment
}

func source(h *packet.Header) (packet.Addr, bool) { return h.Src, true }

func hasPorts(h *packet.Header) bool {
	return h.HasPorts() && h.Traits&(packet.LaterFragment|packet.NoTransport) == 0
}
