package incident

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"weir/capture/packet"
	"weir/features/window"
	"weir/infer/fingerprint"
)

// weigh shares out each kind's packets, of which the sums are exact, among its
// samples, as attack and other traffic. The samples from before the attack
// show what the other traffic is like.
func (a *anatomy) weigh(e *evidence, before []sample) (points fingerprint.Sample) {
	var during, usual [kinds]float64
	for i := range e.Reservoir.Samples {
		during[window.Kind(&e.Reservoir.Samples[i].Header)] += max(e.Reservoir.Samples[i].Weight, e.Reservoir.Floor)
	}
	for i := range before {
		usual[window.Kind(&before[i].Header)] += before[i].Weight
	}
	for i := range e.Reservoir.Samples {
		s := &e.Reservoir.Samples[i]
		kind := window.Kind(&s.Header)
		part, all := max(s.Weight, e.Reservoir.Floor)/during[kind], float64(e.Sums[kind])
		p := fingerprint.Point{Header: &s.Header, Attack: part * min(a.of(kind), all)}
		if p.Other = part*all - p.Attack; p.Attack > 0 && usual[kind] > 0 {
			p.Attack, p.Other = part*all, 0
		}
		points = append(points, p)
	}
	for i := range before {
		if s, kind := &before[i], window.Kind(&before[i].Header); a.of(kind) > 0 && during[kind] > 0 {
			other := s.Weight / usual[kind] * max(float64(e.Sums[kind])-a.of(kind), 0)
			points = append(points, fingerprint.Point{Header: &s.Header, Attack: -other, Other: other})
		}
	}
	return points
}

// vectors names the attack's parts, the largest first.
func (a *anatomy) vectors(points fingerprint.Sample) []string {
	sizes := map[string]float64{}
	for kind, n := range a.loose {
		sizes[kindVectors[kind]] += n
	}
	// Reflected packets go by their service. Later fragments belong to the datagrams that they end.
	opened := map[string]float64{}
	for _, p := range points {
		kind := window.Kind(p.Header)
		name := kindVectors[kind]
		service := window.Amplifiers[p.SrcPort]
		if kind == window.Reflected || kind == window.DNSQuery && service != "" {
			name = service + amplification
			sizes[name], sizes[kindVectors[kind]] = sizes[name]+p.Attack, sizes[kindVectors[kind]]-p.Attack
		}
		switch {
		case p.Traits&packet.FirstFragment == 0:
		case strings.HasSuffix(name, amplification):
			opened[name] += p.Attack
		default:
			sizes[kindVectors[window.Fragment]] += p.Attack
		}
	}
	if names := largestFirst(opened, 0); len(names) > 0 {
		sizes[names[0]] += a.loose[window.Fragment]
	}
	if whole := total(a.whole[:]); a.slow && whole > 0 {
		sizes[slowExhaustion] = max(whole, minor*a.total())
	} else {
		sizes[a.connectionFlood(points)] = whole
	}
	return largestFirst(sizes, minor*a.total())
}

func (a *anatomy) connectionFlood(points fingerprint.Sample) string {
	to := func(ports ...uint16) float64 {
		return points.Share(func(h *packet.Header) bool { return h.Protocol == packet.TCP && slices.Contains(ports, h.DstPort) })
	}
	switch web, tls := to(80, 8000, 8080), to(443, 8443); {
	case a.mute || web+tls < 0.5*total(a.whole[:])/a.total():
		return "connection_flood"
	case web >= tls:
		return "http_flood"
	}
	return "tls_flood"
}

// largestFirst returns the names whose size is at least so much, and the largest in any case.
func largestFirst(sizes map[string]float64, least float64) []string {
	names := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) })
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return sizes[name] <= 0 || sizes[name] < least && name != names[0] })
}
