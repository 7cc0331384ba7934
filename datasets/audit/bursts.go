package audit

import (
	"cmp"
	"maps"
	"slices"

	"weir/datasets/internal/origin"
	"weir/datasets/internal/vector"
)

const (
	// So many benign flows to or from one host in ten seconds, none of them
	// completed, are a flood or a scan.
	burstFlows = 500
	burstSlots = 1 << 22
)

type burstKey struct {
	host string
	way  string
	n    int64
}

type burst struct {
	flows       int
	first, last int64
}

// burstFloor is how many flows a slot counts before their burst gets a name.
const burstFloor = 100

func (r *replies) countBurst(host []byte, way string, at int64) {
	n := at / origin.Horizon
	slot := &r.slots[vector.Mix(vector.HashText(host)+uint64(len(way)), uint64(n))%burstSlots]
	if *slot < burstFloor || len(host) == 0 {
		*slot = min(*slot+1, burstFloor)
		return
	}
	b := r.bursts[burstKey{string(host), way, n}]
	if b == nil {
		b = &burst{burstFloor, at, at}
		r.bursts[burstKey{string(host), way, n}] = b
	}
	b.flows, b.first, b.last = b.flows+1, min(b.first, at), max(b.last, at)
}

// findBursts finds floods and scans that resemble no labeled attack, and reports whether it could look.
func (r *replies) findBursts(check *Check, benign *class) bool {
	if r == nil || r.Lacks != "" || !r.twoWay() {
		return false
	}
	byHost := map[burstKey]*burst{}
	for key, b := range r.bursts {
		if key.n = 0; b.flows < burstFlows {
			continue
		}
		if all := byHost[key]; all != nil {
			b = &burst{all.flows + b.flows, min(all.first, b.first), max(all.last, b.last)}
		}
		byHost[key] = b
	}
	keys := slices.SortedFunc(maps.Keys(byHost), func(a, b burstKey) int {
		return cmp.Or(cmp.Compare(byHost[b].flows, byHost[a].flows), cmp.Compare(b.way, a.way), cmp.Compare(a.host, b.host))
	})
	for _, key := range keys[:min(len(keys), mostPlots)] {
		b := byHost[key]
		check.found(benign.label, b.flows, "about %s flows %s %s, %s, are labeled benign but lead nowhere, as in a flood or a scan",
			count(b.flows), key.way, key.host, period(b.first, b.last))
	}
	return true
}
