package match

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"weir/capture/packet"
)

// The rules of other programs are for one version of IP, which a match's
// addresses decide. They see a later fragment as it is on the wire, without ports.

const ipv6Header = 40 // bytes that IPv6 leaves out of its length field

func (m *Match) isIPv6() bool {
	return slices.ContainsFunc(slices.Concat(m.Src, m.Dst), func(p netip.Prefix) bool { return p.Addr().Is6() })
}

// payloads returns the lengths as IPv6 states them.
func (m *Match) payloads() []Range {
	return each(m.Lengths, func(r Range) Range {
		return Range{max(r.Low, ipv6Header) - ipv6Header, max(r.High, ipv6Header) - ipv6Header}
	})
}

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Tcpdump spells m as a filter of tcpdump and libpcap, for frames with up to so
// many VLAN tags. Of IPv6's extension headers it looks behind a fragment header only.
func (m *Match) Tcpdump(tags int) string {
	filter := strings.Join(m.tcpdumpTerms(), " and ")
	whole := filter
	for range tags {
		whole = fmt.Sprintf("(%s) or (vlan and (%s))", filter, whole)
	}
	return whole
}

func (m *Match) tcpdumpTerms() (terms []string) {
	anyOf := func(choices []string) {
		if len(choices) == 1 {
			terms = append(terms, choices[0])
		} else if len(choices) > 1 {
			terms = append(terms, "("+strings.Join(choices, " or ")+")")
		}
	}
	v6, family := m.isIPv6(), "ip"
	if v6 {
		family = "ip6"
	}
	if len(m.Protocols) == 0 || !v6 {
		terms = append(terms, family)
	}
	anyOf(each(m.Dst, tcpdumpAddress("dst")))
	anyOf(each(m.Src, tcpdumpAddress("src")))
	anyOf(each(m.Protocols, func(p uint8) string {
		if p == packet.TCP || p == packet.UDP {
			return ProtocolName(p)
		}
		return fmt.Sprintf("%s proto %d", family, p)
	}))
	for at, ports := range [][]Range{m.SrcPorts, m.DstPorts} {
		anyOf(each(ports, func(r Range) string {
			term := [...]string{"src", "dst"}[at] + " port"
			if r.Low != r.High {
				term += "range"
			}
			if term += " " + r.String(); !v6 || m.Fragment == Whole {
				return term
			}
			return fmt.Sprintf("(%s or (%s and %s))", term, tcpdumpFragments6[FirstFragment], tcpdumpRange(fmt.Sprintf("ip6[%d:2]", 48+2*at))(r))
		}))
	}
	if flags := fmt.Sprintf("& %#02x = %#02x", m.FlagMask, m.Flags); m.FlagMask != 0 && v6 {
		terms = append(terms, "ip6[6] = 6 and ip6[53] "+flags)
	} else if m.FlagMask != 0 {
		terms = append(terms, "tcp[tcpflags] "+flags)
	}
	lengths, fragments := each(m.Lengths, tcpdumpRange("ip[2:2]")), tcpdumpFragments4
	if v6 {
		lengths, fragments = each(m.payloads(), tcpdumpRange("ip6[4:2]")), tcpdumpFragments6
	}
	if anyOf(lengths); m.Fragment != "" {
		terms = append(terms, fragments[m.Fragment])
	}
	return terms
}

var (
	tcpdumpFragments4 = map[Fragment]string{
		Whole: "ip[6:2] & 0x3fff = 0", Fragmented: "ip[6:2] & 0x3fff != 0",
		FirstFragment: "ip[6:2] & 0x3fff = 0x2000", LaterFragment: "ip[6:2] & 0x1fff != 0",
	}
	tcpdumpFragments6 = map[Fragment]string{
		Whole: "ip6[6] != 44", Fragmented: "ip6[6] = 44",
		FirstFragment: "ip6[6] = 44 and ip6[42:2] & 0xfff8 = 0", LaterFragment: "ip6[6] = 44 and ip6[42:2] & 0xfff8 != 0",
	}
)

func tcpdumpAddress(side string) func(netip.Prefix) string {
	return func(p netip.Prefix) string {
		if p.IsSingleIP() {
			return fmt.Sprintf("%s host %v", side, p.Addr())
		}
		return fmt.Sprintf("%s net %v", side, p)
	}
}

func tcpdumpRange(field string) func(Range) string {
	return func(r Range) string {
		if r.Low == r.High {
			return fmt.Sprintf("%s = %d", field, r.Low)
		}
		return fmt.Sprintf("(%s >= %d and %[1]s <= %[3]d)", field, r.Low, r.High)
	}
}
