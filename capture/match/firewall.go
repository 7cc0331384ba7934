package match

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"weir/capture/packet"
)

// Nftables spells m as the start of an nftables rule, which a verdict such as
// "drop" completes. To see fragments it must run before the kernel joins them.
func (m *Match) Nftables() string {
	var terms []string
	set := func(field string, values []string) {
		if len(values) == 1 {
			terms = append(terms, field+" "+values[0])
		} else if len(values) > 1 {
			terms = append(terms, field+" { "+strings.Join(values, ", ")+" }")
		}
	}
	family, lengths, fragments := "ip", m.Lengths, nftFragments4
	if m.isIPv6() {
		family, lengths, fragments = "ip6", m.payloads(), nftFragments6
	}
	set(family+" daddr", strings.Fields(FormatPrefixes(m.Dst)))
	set(family+" saddr", strings.Fields(FormatPrefixes(m.Src)))
	set("meta l4proto", each(m.Protocols, protocolWord))
	set("th sport", each(m.SrcPorts, Range.String))
	set("th dport", each(m.DstPorts, Range.String))
	if m.FlagMask != 0 {
		wanted := strings.Join(flagWords(m.Flags, "", "ecn"), "|")
		if wanted == "" {
			wanted = "0"
		}
		terms = append(terms, fmt.Sprintf("tcp flags & (%s) == %s", strings.Join(flagWords(m.FlagMask, "", "ecn"), "|"), wanted))
	}
	if set(family+" length", each(lengths, Range.String)); m.Fragment != "" {
		terms = append(terms, fragments[m.Fragment])
	}
	return strings.Join(terms, " ")
}

var (
	nftFragments4 = map[Fragment]string{
		Whole: "ip frag-off & 0x3fff == 0", Fragmented: "ip frag-off & 0x3fff != 0",
		FirstFragment: "ip frag-off & 0x3fff == 0x2000", LaterFragment: "ip frag-off & 0x1fff != 0",
	}
	nftFragments6 = map[Fragment]string{
		Whole: "exthdr frag missing", Fragmented: "exthdr frag exists",
		FirstFragment: "frag frag-off 0", LaterFragment: "frag frag-off != 0",
	}
	// RFC 8955's is-fragment leaves out the first.
	flowSpecFragments = map[Fragment]string{
		Whole: "!is-fragment&!first-fragment", Fragmented: "is-fragment first-fragment",
		FirstFragment: "first-fragment", LaterFragment: "is-fragment",
	}
)

// protocolWord uses only the names that every program knows.
func protocolWord(p uint8) string {
	if p == packet.TCP || p == packet.UDP {
		return ProtocolName(p)
	}
	return strconv.Itoa(int(p))
}

// flagWords names the set flags. Programs differ on the name of ECE.
func flagWords(flags uint8, prefix, ece string) (words []string) {
	for bit, name := range [...]string{"fin", "syn", "rst", "psh", "ack", "urg", ece, "cwr"} {
		if flags>>bit&1 != 0 {
			words = append(words, prefix+name)
		}
	}
	return words
}

// FlowSpec spells m as BGP FlowSpec routes with an action such as "discard", in
// ExaBGP's words. A route has one source and one destination, so m may need several.
func (m *Match) FlowSpec(action string) (routes []string) {
	var terms string
	list := func(field string, values ...string) {
		if len(values) > 0 {
			terms += fmt.Sprintf("%s [ %s ]; ", field, strings.Join(values, " "))
		}
	}
	if m.isIPv6() {
		list("next-header", each(m.Protocols, protocolWord)...)
	} else {
		list("protocol", each(m.Protocols, protocolWord)...)
	}
	list("source-port", each(m.SrcPorts, flowSpecRange)...)
	list("destination-port", each(m.DstPorts, flowSpecRange)...)
	if m.FlagMask != 0 {
		flags := append(flagWords(m.Flags, "", "ece"), flagWords(m.FlagMask&^m.Flags, "!", "ece")...)
		list("tcp-flags", strings.NewReplacer("psh", "push", "urg", "urgent").Replace(strings.Join(flags, "&")))
	}
	if list("packet-length", each(m.Lengths, flowSpecRange)...); m.Fragment != "" {
		list("fragment", flowSpecFragments[m.Fragment])
	}
	for _, dst := range flowSpecEnds("destination", m.Dst) {
		for _, src := range flowSpecEnds("source", m.Src) {
			routes = append(routes, fmt.Sprintf("flow route { match { %s%s%s} then { %s; } }", dst, src, terms, action))
		}
	}
	return routes
}

func flowSpecEnds(side string, prefixes []netip.Prefix) []string {
	if len(prefixes) == 0 {
		return []string{""}
	}
	return each(prefixes, func(p netip.Prefix) string { return fmt.Sprintf("%s %v; ", side, p) })
}

func flowSpecRange(r Range) string {
	if r.Low == r.High {
		return fmt.Sprintf("=%d", r.Low)
	}
	return fmt.Sprintf(">=%d&<=%d", r.Low, r.High)
}
