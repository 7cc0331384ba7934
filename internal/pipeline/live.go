package pipeline

import (
	"time"

	"weir/capture"
	"weir/capture/topic"
)

// probeWriter returns p.Write, and passes on what the kernel drops of a live source:
// once a second, and when finish is called.
func probeWriter(p *topic.Probe, source capture.Source) (write func(capture.Chunk) error, finish func()) {
	s, ok := source.(*Source)
	if !ok || s.Live == nil {
		return p.Write, func() {}
	}
	var told int64
	var last time.Time
	tell := func() {
		if drops, _ := s.Live.Drops(); drops > told {
			p.Lost(drops - told)
			told, last = drops, time.Now()
		}
	}
	return func(chunk capture.Chunk) error {
		if time.Since(last) > time.Second {
			tell()
		}
		return p.Write(chunk)
	}, tell
}
