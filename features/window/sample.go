package window

import (
	"net/netip"
	"slices"

	"weir/capture/packet"
)

type stepSamples struct {
	step    int64
	samples []Sample
	least   uint64 // every target is sampled as if it had so many packets
	asked   int    // times; past sortAfter they are sorted by destination
}

// stepSampleLimit bounds a step's samples when very many targets are busy.
const stepSampleLimit = 1 << 15

// sortAfter scans of a step's samples cost about as much as sorting them.
const sortAfter = 24

func (j *Judge) keepSamples(summaries []*Summary) {
	if !j.options.Samples {
		return
	}
	kept := &j.samples[j.step%int64(len(j.samples))]
	*kept = stepSamples{step: j.step, samples: kept.samples[:0]}
	for _, s := range summaries {
		for i := range s.Hosts {
			kept.least += uint64(s.Hosts[i].Packets)
		}
	}
	kept.least = kept.least / stepSampleLimit * sampleSize
	for _, s := range summaries {
		for i := range s.Samples {
			if sampled(s.Samples[i].Hash, kept.least) {
				kept.samples = append(kept.samples, s.Samples[i])
			}
		}
	}
}

// Samples calls yield for an even sample of the packets to a target in its steps
// from one on, as far back as the last second. Weight is how many packets the
// header stands for. The sample is the same however lanes are grouped, but its order is not.
func (j *Judge) Samples(target netip.Prefix, from int64, yield func(h *packet.Header, weight float64)) {
	for t := range j.tiles(target) {
		for _, log := range t.Steps[t.since(max(from, j.step-second+1)):] {
			kept, packets := &j.samples[log.Step%int64(len(j.samples))], uint64(log.Packets)
			if kept.step != log.Step || packets == 0 {
				continue
			}
			near := kept.near(t.Key)
			for i := range near {
				if s := &near[i]; sampled(s.Hash, packets) && s.Header.Dst.Mask(int(t.Key.Bits)) == t.Key.Addr {
					yield(&s.Header, max(float64(max(packets, kept.least))/sampleSize, sampleShare))
				}
			}
		}
	}
}

// near returns samples that include all of a target's.
func (s *stepSamples) near(k key) []Sample {
	if s.asked++; s.asked < sortAfter {
		return s.samples
	}
	if s.asked == sortAfter {
		slices.SortFunc(s.samples, func(a, b Sample) int { return compareAddrs(a.Header.Dst, b.Header.Dst) })
	}
	from, _ := slices.BinarySearchFunc(s.samples, k.Addr, func(s Sample, a packet.Addr) int { return compareAddrs(s.Header.Dst, a) })
	to := from
	for to < len(s.samples) && s.samples[to].Header.Dst.Mask(int(k.Bits)) == k.Addr {
		to++
	}
	return s.samples[from:to]
}

func compareAddrs(a, b packet.Addr) int {
	if a == b {
		return 0
	}
	if a.Less(b) {
		return -1
	}
	return 1
}
