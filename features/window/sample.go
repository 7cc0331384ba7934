package window

import (
	"net/netip"
	"slices"

	"weir/capture/packet"
)

type stepSamples struct {
	step  int64
	parts [][]Sample // a summary's each, until somebody asks
	least uint64     // every target is sampled as if it had so many packets
	asked int        // times; past sortAfter they are sorted by destination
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
	*kept = stepSamples{step: j.step, parts: slices.Grow(kept.parts[:0], len(summaries))[:len(summaries)]}
	for _, s := range summaries {
		for i := range s.Hosts {
			kept.least += uint64(s.Hosts[i].Packets)
		}
	}
	kept.least = kept.least / stepSampleLimit * sampleSize
	for i, s := range summaries {
		if kept.least <= sampleSize*sampleShare { // all are kept, so they need not be copied
			kept.parts[i], s.Samples = s.Samples, kept.parts[i][:0]
			continue
		}
		kept.parts[i] = kept.parts[i][:0]
		for n := range s.Samples {
			if sampled(s.Samples[n].Hash, kept.least) {
				kept.parts[i] = append(kept.parts[i], s.Samples[n])
			}
		}
	}
}

func (s *stepSamples) all() []Sample {
	if len(s.parts) == 0 {
		return nil
	}
	for _, part := range s.parts[1:] {
		s.parts[0] = append(s.parts[0], part...)
	}
	s.parts = s.parts[:1]
	return s.parts[0]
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
	samples := s.all()
	if s.asked++; s.asked < sortAfter {
		return samples
	}
	if s.asked == sortAfter {
		slices.SortFunc(samples, func(a, b Sample) int { return compareAddrs(a.Header.Dst, b.Header.Dst) })
	}
	from, _ := slices.BinarySearchFunc(samples, k.Addr, func(s Sample, a packet.Addr) int { return compareAddrs(s.Header.Dst, a) })
	to := from
	for to < len(samples) && samples[to].Header.Dst.Mask(int(k.Bits)) == k.Addr {
		to++
	}
	return samples[from:to]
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
