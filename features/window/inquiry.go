package window

import (
	"iter"
	"net/netip"

	"weir/features/column"
)

// Between two steps a judge answers questions about more targets than get rows:
// about any prefix that up to 1<<tileBits of its own targets make up.
const tileBits = 8

// Wider returns the narrowest prefix around p that gets rows, if there is one.
func Wider(p netip.Prefix) (netip.Prefix, bool) {
	k := keyOf(p)
	for _, bits := range k.levels() {
		if bits < k.Bits {
			return key{k.Addr.Mask(int(bits)), bits}.prefix(), true
		}
	}
	return netip.Prefix{}, false
}

// Answerable returns p if a judge can answer for it, and else the narrowest
// prefix around it for which it can. A /64 is not divided, except into hosts.
// P is no wider than the widest target.
func Answerable(p netip.Prefix) netip.Prefix {
	if k := keyOf(p); firstTile(k).Bits-k.Bits > tileBits || !k.Addr.Is4() && 64 < k.Bits && k.Bits < hostBits {
		p, _ = Wider(p)
	}
	return p
}

// firstTile returns the first of the widest targets within k.
func firstTile(k key) key {
	tile := key{k.Addr, hostBits}
	for _, bits := range k.levels() {
		if bits >= k.Bits {
			tile.Bits = bits
		}
	}
	return tile
}

// levels returns the lengths of the prefixes in k's family that are targets, the longest first.
func (k key) levels() (bits [len(prefixBits)]uint8) {
	for i, level := range prefixBits {
		if bits[i] = level.v6; k.Addr.Is4() {
			bits[i] = level.v4
		}
	}
	return bits
}

// tiles yields the known targets that make up an answerable prefix.
func (j *Judge) tiles(p netip.Prefix) iter.Seq[*target] {
	return func(yield func(*target) bool) {
		whole := keyOf(p)
		k := firstTile(whole)
		for range 1 << min(k.Bits-whole.Bits, tileBits) {
			if t := j.find(k); t != nil && !yield(t) {
				return
			}
			if k.Bits > 64 {
				k.Addr.Lo += 1 << (hostBits - k.Bits)
			} else {
				k.Addr.Hi++
			}
		}
	}
}

// Ended reports whether the stream ended or restarted with the last step.
func (j *Judge) Ended() bool { return !j.started }

// Traffic returns the sums of a target's steps from one on, as far back as the last second.
func (j *Judge) Traffic(target netip.Prefix, from int64) (sums Sums) {
	for t := range j.tiles(target) {
		sums.merge(t.counts(t.since(max(from, j.step-second+1)), len(t.Steps)))
	}
	return sums
}

// Row returns the row that a target would get now, whatever its traffic.
func (j *Judge) Row(p netip.Prefix) *Row {
	r := &Row{Target: p, Step: j.step, Watched: j.watched}
	r.SecondSteps = int(min(second, j.step-j.origin+1))
	r.LongSteps = int(j.step - max(j.origin, longStart(j.step)) + 1)
	var top [len(horizons)]uint64
	var active [second]bool
	for t := range j.tiles(p) {
		for i, h := range horizons {
			sums, from := h.sums(r), t.since(h.from(j.step))
			packets, busiest := sums[Packets], sums[TopHost]
			sums.merge(t.counts(from, len(t.Steps)))
			if t.Key.Bits == hostBits && !p.IsSingleIP() {
				sums[Hosts] += uint64(len(t.Steps) - from)
				sums[TopHost] += sums[Packets] - packets
			}
			top[i] = max(top[i], sums[TopHost]-busiest)
		}
		for _, log := range t.Steps[t.since(j.step-second+1):] {
			active[j.step-log.Step] = active[j.step-log.Step] || log.Packets > 0
		}
		if t.Baseline != nil {
			r.Baseline.join(t.Baseline)
		}
	}
	for i, h := range horizons {
		h.sums(r)[TopHost] = top[i]
	}
	for _, had := range active {
		if had {
			r.ActiveSteps++
		}
	}
	return r
}

var horizons = [...]struct {
	sums func(*Row) *Sums
	from func(step int64) int64
}{
	{func(r *Row) *Sums { return &r.Now }, func(step int64) int64 { return step }},
	{func(r *Row) *Sums { return &r.Second }, func(step int64) int64 { return step - second + 1 }},
	{func(r *Row) *Sums { return &r.Long }, longStart},
}

// Subtract takes the traffic of a narrower target out of a prefix's row.
func (r *Row) Subtract(part *Row) {
	for i, h := range horizons {
		sums, less := h.sums(r), *h.sums(part)
		steps := uint64([...]int{1, r.SecondSteps, r.LongSteps}[i])
		if part.Target.IsSingleIP() {
			less[Hosts], less[TopHost] = min(steps, less[Packets]), less[Packets]
		}
		for c := range sums {
			sums[c] -= min(sums[c], less[c])
		}
		// The next busiest host is not on record: take it for three of the mean.
		sums[TopHost] = min(sums[Packets], max(sums[TopHost], 3*steps*sums[Packets]/max(sums[Hosts], 1)))
	}
	for c, rate := range part.Baseline.Rates {
		r.Baseline.Rates[c] = max(r.Baseline.Rates[c]-rate, 0)
	}
}

// AboveFloor reports whether the row has traffic enough to be judged.
func (r *Row) AboveFloor() bool {
	return r.Second[Packets] >= FloorPackets || r.Long[Connections10] >= FloorConnections
}

// Usual returns a counter's usual rate a second, as the row's columns take it.
func (r *Row) Usual(c Counter) float64 {
	if c >= counters {
		return 0
	}
	return float64(r.usual(c))
}

// Fill replaces what a batch of the judge's columns holds with one row.
func (j *Judge) Fill(batch *column.Batch, r *Row) {
	batch.Reset()
	batch.Len = 1
	rows := []*Row{r}
	for i := range j.columns {
		j.columns[i].fill(&batch.Vectors[i], rows, nil)
	}
}
