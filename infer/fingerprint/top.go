package fingerprint

import (
	"cmp"
	"net/netip"
	"slices"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/infer/alert"
)

type count[T any] struct {
	value         T
	attack, other float64
	points        int
}

// tally returns a field's values with the most of the attack, up to so many.
func tally[T comparable](s Sample, field func(*packet.Header) (T, bool), most int) []count[T] {
	var counts []count[T]
	places := map[T]int{}
	for _, p := range s {
		value, ok := field(p.Header)
		if !ok || p.Attack == 0 {
			continue
		}
		at, known := places[value]
		if !known {
			at, places[value] = len(counts), len(counts)
			counts = append(counts, count[T]{value: value})
		}
		counts[at].attack += p.Attack
		counts[at].other += p.Other
		counts[at].points++
	}
	// A value that was sampled once says nothing: forged ones all are.
	counts = slices.DeleteFunc(counts, func(c count[T]) bool { return c.attack <= 0 || c.points == 1 && len(places) > most })
	slices.SortStableFunc(counts, func(a, b count[T]) int { return cmp.Compare(b.attack, a.attack) })
	return counts[:min(len(counts), most)]
}

// few returns up to so many values of a field if nearly all of the attack has
// them, and there are samples enough to tell.
func few[T comparable](s Sample, field func(*packet.Header) (T, bool), most int) (values []T) {
	const enough = 6 // samples a value
	var attack, cancelled float64
	for _, p := range s {
		attack, cancelled = attack+p.Attack, cancelled-min(p.Attack, 0)
	}
	// Usual packets cancel each other only roughly, and leave what looks like attack.
	needed, covered, points := max(kept*attack-0.2*cancelled, attack/2), 0.0, 0
	for i, c := range tally(s, field, most) {
		if covered >= needed && c.attack < 0.01*attack || i > 0 && c.other > c.attack {
			break
		}
		values, covered, points = append(values, c.value), covered+c.attack, points+c.points
	}
	if covered < needed || points < enough*len(values) {
		return nil
	}
	return values
}

const (
	maxListed = 10
	// leastListed is the share of the attack that makes a value worth listing.
	leastListed = 0.01
)

func listed[T comparable, U any](s Sample, field func(*packet.Header) (T, bool), entry func(T, float64) U) []U {
	attack, _ := s.weigh(&match.Match{})
	list := []U{}
	for _, c := range tally(s, field, maxListed) {
		if part := share(c.attack, attack); part >= leastListed && (len(list) == 0 || c.other < 4*c.attack) {
			list = append(list, entry(c.value, part))
		}
	}
	return list
}

// Sources lists the addresses that sent the most of the attack, of those that
// pass a test. The list is empty if none stands out.
func (s Sample) Sources(pass func(netip.Addr) bool) []alert.Source {
	return listed(s, func(h *packet.Header) (packet.Addr, bool) { return h.Src, pass(h.Src.IP()) },
		func(a packet.Addr, share float64) alert.Source { return alert.Source{Address: a.IP(), Share: share} })
}

// Ports lists the attack's commonest ports.
func (s Sample) Ports() (src, dst []alert.Port) {
	type port struct {
		protocol uint8
		number   uint16
	}
	entry := func(p port, share float64) alert.Port {
		return alert.Port{Protocol: match.ProtocolName(p.protocol), Port: p.number, Share: share}
	}
	return listed(s, func(h *packet.Header) (port, bool) { return port{h.Protocol, h.SrcPort}, hasPorts(h) }, entry),
		listed(s, func(h *packet.Header) (port, bool) { return port{h.Protocol, h.DstPort}, hasPorts(h) }, entry)
}

// Share returns how much of the attack passes a test.
func (s Sample) Share(pass func(*packet.Header) bool) float64 {
	var part, whole float64
	for _, p := range s {
		if whole += p.Attack; p.Attack != 0 && pass(p.Header) {
			part += p.Attack
		}
	}
	return share(part, whole)
}
