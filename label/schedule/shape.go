package schedule

import (
	"cmp"
	"math"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/features/tag"
)

// A shape is a condition on headers, with all the rules that share it. Their
// starts and ends cut time into segments.
type shape struct {
	src, dst addresses
	rest     match.Match // protocols and ports
	rules    []int
	cuts     []int64   // segment i lasts from cuts[i] until cuts[i+1]
	first    []tag.Tag // each segment's first rule
}

func (s *shape) matches(t *packet.Tuple, reversed bool) bool {
	if reversed {
		back := t.Reverse()
		t = &back
	}
	return s.src.has(t.Src) && s.dst.has(t.Dst) && s.rest.Tuple(t)
}

func (s *shape) segment(time int64) int {
	i, exact := slices.BinarySearch(s.cuts, time)
	if exact {
		return min(i, len(s.first)-1)
	}
	return i - 1
}

// segments returns those of a rule, the last one excluded.
func (s *shape) segments(r *Rule) (from, to int) {
	start, end := r.Span()
	from, _ = slices.BinarySearch(s.cuts, start)
	to, _ = slices.BinarySearch(s.cuts, end)
	return from, to
}

func (s *shape) cut(rules []Rule) {
	s.cuts = []int64{math.MinInt64, math.MaxInt64}
	for _, n := range s.rules {
		from, to := rules[n].Span()
		s.cuts = append(s.cuts, from, to)
	}
	slices.Sort(s.cuts)
	s.cuts = slices.Compact(s.cuts)
	s.first = s.paint(rules, s.rules)
}

// paint returns the first of some rules that covers each segment.
func (s *shape) paint(rules []Rule, some []int) []tag.Tag {
	first := slices.Repeat([]tag.Tag{tag.None}, len(s.cuts)-1)
	taken := make([]int, len(first)) // where a run of taken segments ends, so that nested rules stay cheap
	for _, n := range some {
		i, to := s.segments(&rules[n])
		for i < to {
			first[i] = min(first[i], tag.Tag(n))
			next := max(i+1, taken[i])
			taken[i], i = max(taken[i], to), next
		}
	}
	return first
}

// addresses is a list of prefixes as sorted ranges, since a rule may list a botnet.
type addresses []addressRange

type addressRange struct{ low, high packet.Addr }

var everywhere = addressRange{high: packet.Addr{Hi: math.MaxUint64, Lo: math.MaxUint64}}

func (r *addressRange) has(a packet.Addr) bool { return !a.Less(r.low) && !r.high.Less(a) }

// normal returns the fewest prefixes that hold the same addresses.
func normal(prefixes []netip.Prefix) []netip.Prefix {
	if len(prefixes) < 2 {
		return prefixes
	}
	var b netipx.IPSetBuilder
	for _, p := range prefixes {
		b.AddPrefix(p)
	}
	set, _ := b.IPSet() // Rule.Check has refused invalid prefixes
	return set.Prefixes()
}

func newAddresses(prefixes []netip.Prefix) addresses {
	var list addresses
	ipv4 := addressRange{packet.Addr{Lo: 0xffff << 32}, packet.Addr{Lo: 1<<48 - 1}}
	for _, p := range prefixes {
		r := addressRange{packet.AddrOf(p.Masked().Addr()), packet.AddrOf(netipx.PrefixLastIP(p))}
		if p.Addr().Is6() && r.low.Less(ipv4.low) && !r.high.Less(ipv4.high) {
			// An IPv6 prefix such as ::/0 does not hold the range where IPv4 is kept.
			list = append(list, addressRange{r.low, packet.Addr{Lo: ipv4.low.Lo - 1}})
			r.low = packet.Addr{Lo: ipv4.high.Lo + 1}
		}
		list = append(list, r)
	}
	slices.SortFunc(list, func(a, b addressRange) int {
		return cmp.Or(cmp.Compare(a.low.Hi, b.low.Hi), cmp.Compare(a.low.Lo, b.low.Lo))
	})
	return list
}

func (list addresses) has(a packet.Addr) bool {
	for len(list) > 1 {
		if half := len(list) / 2; a.Less(list[half].low) {
			list = list[:half]
		} else {
			list = list[half:]
		}
	}
	return len(list) == 0 || list[0].has(a)
}
