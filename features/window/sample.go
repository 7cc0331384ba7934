package window

import (
	"net/netip"

	"weir/capture/packet"
)

// Traffic returns the sums of a target's steps from one on, as far back as the last second.
func (j *Judge) Traffic(target netip.Prefix, from int64) (sums Sums) {
	if t := j.find(keyOf(target)); t != nil {
		sums.merge(t.counts(t.since(max(from, j.step-second+1)), len(t.Steps)))
	}
	return sums
}

type stepSamples struct {
	step    int64
	samples []Sample
}

func (j *Judge) keepSamples(summaries []*Summary) {
	if !j.options.Samples {
		return
	}
	kept := &j.samples[j.step%int64(len(j.samples))]
	kept.step, kept.samples = j.step, kept.samples[:0]
	for _, s := range summaries {
		kept.samples = append(kept.samples, s.Samples...)
	}
}

// Samples calls yield for an even sample of the packets to a target in its steps
// from one on, as far back as the last second. Weight is how many packets the
// header stands for. The sample is the same however lanes are grouped, but its order is not.
func (j *Judge) Samples(target netip.Prefix, from int64, yield func(h *packet.Header, weight float64)) {
	t := j.find(keyOf(target))
	if t == nil {
		return
	}
	for _, log := range t.Steps[t.since(max(from, j.step-second+1)):] {
		kept, packets := &j.samples[log.Step%int64(len(j.samples))], uint64(log.Packets)
		for i := 0; i < len(kept.samples) && kept.step == log.Step; i++ {
			if s := &kept.samples[i]; s.Header.Dst.Mask(int(t.Key.Bits)) == t.Key.Addr && sampled(s.Hash, packets) {
				yield(&s.Header, max(float64(packets)/sampleSize, sampleShare))
			}
		}
	}
}
