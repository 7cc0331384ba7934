package incident

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"weir/capture/packet"
	"weir/features/column"
	"weir/features/window"
)

// A locator finds the targets behind flagged rows. A host's flood shows in the
// rows of its prefixes too, and a prefix's may show in those of its hosts.
type locator struct {
	*book
	windows *window.Judge
	probe   *column.Batch
	flags   []flag // of the step
}

// advance takes in the step's flags.
func (l *locator) advance(now int64) {
	if len(l.open)+len(l.flags) == 0 {
		return
	}
	l.expire(now)
	l.ration()
	l.retract()
	l.flags = slices.DeleteFunc(l.flags, func(f flag) bool {
		in := l.covering(f.target)
		if in != nil {
			in.flag(f.hit, now)
		}
		return in != nil
	})
	for _, in := range l.open {
		l.follow(in, now)
	}
	// Hosts come first, and each prefix is then judged without what is already named.
	slices.SortStableFunc(l.flags, func(a, b flag) int { return cmp.Compare(b.target.Bits(), a.target.Bits()) })
	for _, f := range l.flags {
		if f.target.IsSingleIP() {
			l.name(f.target, f.hit, now)
		} else {
			l.explain(f.target, now)
		}
	}
	l.flags = l.flags[:0]
	for _, in := range slices.Clone(l.open) {
		if (in.Flagged == now || !in.Settled && now-in.Opened <= second) && l.covering(in.Target) == in {
			l.widen(in, now)
		}
	}
}

// retract drops a prefix's incident that is not yet named, if a few flagged hosts turn out to explain it.
func (l *locator) retract() {
	hosts := map[*incident][]netip.Prefix{}
	for _, f := range l.flags {
		if in := l.covering(f.target); in != nil && !in.Settled && f.target.IsSingleIP() && f.target != in.Target {
			hosts[in] = append(hosts[in], f.target)
		}
	}
	l.open = slices.DeleteFunc(l.open, func(in *incident) bool {
		if len(hosts[in]) == 0 || len(hosts[in]) >= carpetParts {
			return false
		}
		_, flagged := l.ask(l.rest(in.Target, hosts[in]...))
		return !flagged
	})
}

// rest returns a prefix's row without the traffic of some targets within it.
func (l *locator) rest(prefix netip.Prefix, parts ...netip.Prefix) *window.Row {
	row := l.windows.Row(prefix)
	for _, part := range parts {
		row.Subtract(l.windows.Row(part))
	}
	return row
}

// name opens an incident on a target, unless one covers it. It takes over those within it.
func (l *locator) name(target netip.Prefix, h hit, now int64) {
	if in := l.covering(target); in != nil {
		in.flag(h, now)
		l.follow(in, now)
		return
	}
	parts, in := slices.Clone(l.overlapping(target)), l.begin(target, now)
	if in.flag(h, now); !l.insert(in) {
		return
	}
	from := in.First
	l.absorb(in, parts, now, func(part *incident) { l.forget(part, from, now) })
	if whole, ok := l.carpet(in, now); ok && whole != target {
		l.name(whole, h, now)
	}
}

// ask has the model judge a row that the judge did not write.
func (l *locator) ask(row *window.Row) (hit, bool) {
	if !row.AboveFloor() || l.err != nil {
		return hit{}, false
	}
	l.windows.Fill(l.probe, row)
	probabilities, err := l.scorer.Score(l.probe)
	if l.err = err; err != nil {
		return hit{}, false
	}
	h, ok := l.judge(l.Options.verdict(row.Target, probabilities), probabilities)
	h.Inputs = l.scorer.Inputs(nil, l.probe, 0)
	return h, ok
}

// explain names the targets in a prefix that the open incidents do not account for.
func (l *locator) explain(prefix netip.Prefix, now int64) {
	if l.covering(prefix) != nil {
		return
	}
	var named []netip.Prefix
	for _, in := range l.overlapping(prefix) {
		named = append(named, in.Target)
	}
	rest := l.rest(prefix, named...)
	h, flagged := l.ask(rest)
	if !flagged {
		return
	}
	hosts := l.survey(rest)
	// A host that stands out is judged by itself, and the prefix again without it.
	for peeled := 0; len(hosts) > 0 && peeled < carpetParts-1 && 4*hosts[0].weight > weightOf(hosts); peeled++ {
		host := l.windows.Row(hosts[0].prefix)
		if !host.AboveFloor() {
			break
		}
		if own, ok := l.ask(host); ok {
			l.name(host.Target, own, now)
		}
		rest.Subtract(host)
		if h, flagged = l.ask(rest); !flagged {
			return
		}
		hosts = l.without(hosts[1:])
	}
	if len(hosts) < carpetParts {
		return
	}
	// A network counts only the steps in which several of its hosts get packets, so a thin attack shows in the whole prefix alone.
	if narrow := extent(hosts); 2*float64(l.windows.Row(narrow).Second[window.Packets]) >= weightOf(hosts) {
		prefix = narrow
	}
	l.name(prefix, h, now)
}

// A suspect is a host with the sampled packets of an attack that went to it.
type suspect struct {
	prefix netip.Prefix
	weight float64
}

func weightOf(hosts []suspect) (weight float64) {
	for _, h := range hosts {
		weight += h.weight
	}
	return weight
}

func (l *locator) without(hosts []suspect) []suspect {
	return slices.DeleteFunc(hosts, func(h suspect) bool { return l.covering(h.prefix) != nil })
}

// survey returns the hosts without an incident that get the attack in a prefix's row, the hardest hit first.
func (l *locator) survey(row *window.Row) (hosts []suspect) {
	usual, body := appraise(row)
	found := map[packet.Addr]*[kinds]uint64{}
	l.windows.Samples(row.Target, 0, func(h *packet.Header, weight float64) {
		if kind := window.Kind(h); body.of(kind) >= body.largest()/3 && body.of(kind) > 0 {
			if found[h.Dst] == nil {
				found[h.Dst] = new([kinds]uint64)
			}
			found[h.Dst][kind] += uint64(weight)
		}
	})
	for addr := range maps.Keys(found) {
		ip := addr.IP()
		s := suspect{prefix: netip.PrefixFrom(ip, ip.BitLen())}
		host := l.windows.Row(s.prefix)
		for k, packets := range found[addr] {
			kind, above := window.Counter(k), 1.0
			if all := float64(host.Second[kind]); usual != nil && all > 0 {
				above = max(1-host.Usual(kind)/all, 0)
			}
			if packets > 0 {
				s.weight += float64(packets) * above
			}
		}
		if s.weight > 0 {
			hosts = append(hosts, s)
		}
	}
	slices.SortFunc(hosts, func(a, b suspect) int { return cmp.Or(cmp.Compare(b.weight, a.weight), a.prefix.Compare(b.prefix)) })
	return l.without(hosts)
}

// extent returns the narrowest prefix that holds nearly all of an attack on many hosts.
func extent(hosts []suspect) netip.Prefix {
	// One busy bystander must not outweigh them.
	limit := 2 * hosts[len(hosts)/2].weight
	whole := hosts[0].prefix
	for _, h := range hosts {
		whole = cover(whole, h.prefix.Addr())
	}
	for whole.Addr().BitLen()-whole.Bits() > 2 {
		var sides [2]float64
		halves := halvesOf(whole)
		for _, h := range hosts {
			for i, half := range halves {
				if half.Contains(h.prefix.Addr()) {
					sides[i] += min(h.weight, limit)
				}
			}
		}
		const stray = 8 // times as much on one side as on the other
		if sides[0] > stray*sides[1] {
			whole = halves[0]
		} else if sides[1] > stray*sides[0] {
			whole = halves[1]
		} else {
			break
		}
	}
	return window.Answerable(whole)
}

func halvesOf(p netip.Prefix) [2]netip.Prefix {
	upper := p.Addr().AsSlice()
	upper[p.Bits()/8] |= 0x80 >> (p.Bits() % 8)
	addr, _ := netip.AddrFromSlice(upper)
	return [2]netip.Prefix{netip.PrefixFrom(p.Addr(), p.Bits()+1), netip.PrefixFrom(addr, p.Bits()+1)}
}
