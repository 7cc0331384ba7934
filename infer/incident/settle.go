package incident

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"weir/capture/packet"
	"weir/features/window"
	"weir/infer/alert"
)

// widen extends an incident over its neighbours while they get the same attack.
func (l *locator) widen(in *incident, now int64) {
	row := l.windows.Row(in.Target)
	in.Held = max(in.Held, row.Long[window.Connections10])
	for {
		whole := netip.PrefixFrom(row.Target.Addr(), row.Target.Bits()-1).Masked()
		if _, ok := window.Wider(row.Target); !ok || window.Answerable(whole) != whole {
			break
		}
		halves := halvesOf(whole)
		other := l.windows.Row(halves[1-slices.Index(halves[:], row.Target)])
		if !alike(row, other, in.Usual != nil) {
			break
		}
		// Next to an attack and like it, less doubt is needed.
		if h, _ := l.ask(other); h.Score < l.Model.Card.Threshold/4 {
			break
		}
		row = l.windows.Row(whole)
	}
	if whole := row.Target; whole != in.Target && whole.Addr().BitLen()-whole.Bits() >= 2 {
		l.name(whole, in.Top, now)
	}
	// Before a name goes out, the prefixes around it are looked at even if no row is due.
	for p, ok := window.Wider(in.Target); ok && !in.Settled && (now > in.Opened || now-in.First >= 2); p, ok = window.Wider(p) {
		l.explain(p, now)
	}
}

// alike reports whether much of a target's excess is matched by another's, in
// kinds of packet, sizes, places in connections and hosts.
func alike(row, other *window.Row, usual bool) bool {
	least := 1.0 / 3
	if row.Target.Addr().BitLen()-row.Target.Bits() < 3 {
		least = 0.6 // three hosts make no carpet
	}
	above := func(r *window.Row, c window.Counter) float64 {
		if usual {
			return max(float64(r.Second[c])-r.Usual(c), 0)
		}
		return float64(r.Second[c])
	}
	bounds := [...]window.Counter{0, window.Size, window.Unanswered, window.Bytes}
	for i, from := range bounds[:len(bounds)-1] {
		var all, common float64
		for c := from; c < bounds[i+1]; c++ {
			all, common = all+above(row, c), common+min(above(row, c), above(other, c))
		}
		if common == 0 || common < least*all {
			return false
		}
	}
	return 3*other.Second[window.Hosts] >= row.Second[window.Hosts]
}

// report sends the starts and updates that are due. With last set it waits for nothing.
func (l *locator) report(now int64, last bool) {
	for _, in := range l.open {
		in.Settled = in.Settled || last || l.settles(in, now)
		l.tell(in, now)
	}
}

// settles reports whether a new incident's target is known. A first name that
// proves too narrow would send people and filters to the wrong place.
func (l *locator) settles(in *incident, now int64) bool {
	age := now - in.Opened
	switch {
	case l.verdict == alert.FlashCrowd: // in no hurry, and one row makes no crowd
		return in.Flagged == now && age >= 2*second
	case in.Target.IsSingleIP() && age == 0 && now-in.First < 2:
		// It waits a step if its neighbours get such packets too. For an older attack, widen has looked at them.
		network, _ := window.Wider(in.Target)
		own, all := l.windows.Traffic(in.Target, now), l.windows.Row(network)
		return float64(all.Now[in.Lead])-all.Usual(in.Lead)/float64(second) <= 1.5*float64(own[in.Lead])
	case in.Target.IsSingleIP() || age >= second:
		return true
	case age == 0 && now-in.First < 2: // too little of it has been seen
		return false
	}
	// An attack that sweeps through addresses has shown its extent once it comes back to some.
	var earlier netipx.IPRange
	var latest []netip.Addr
	l.windows.Samples(in.Target, in.First, func(h *packet.Header, _ float64) {
		switch dst := h.Dst.IP(); {
		case !in.Kinds[window.Kind(h)]:
		case h.Time >= startOf(now).UnixNano():
			latest = append(latest, dst)
		case !earlier.IsValid():
			earlier = netipx.IPRangeFrom(dst, dst)
		case dst.Less(earlier.From()):
			earlier = netipx.IPRangeFrom(dst, earlier.To())
		case earlier.To().Less(dst):
			earlier = netipx.IPRangeFrom(earlier.From(), dst)
		}
	})
	return slices.ContainsFunc(latest, earlier.Contains)
}
