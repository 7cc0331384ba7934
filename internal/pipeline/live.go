package pipeline

import (
	"cmp"
	"time"

	"weir/capture"
	"weir/capture/live"
	"weir/capture/topic"
	"weir/features/column"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/incident"
	"weir/infer/mitigate"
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

// WithLive calls detect. It makes alerts tell what the kernel has dropped of a live
// source, and unless m is nil, makes a guard act on them. It changes o.Alert, which
// must be set. The source is nil for a group, and detect may be given another.
func (o *DetectOptions) WithLive(m *mitigate.Options, source *Source, detect func(capture.Source) error) (err error) {
	var stream capture.Source
	if source != nil {
		stream = source
	}
	if m != nil {
		if source != nil {
			m.Witness = mitigate.NewWitness(source)
			stream = m.Witness
		}
		m.Send = o.Alert
		if o.Guard, err = mitigate.NewGuard(*m); err != nil {
			return err
		}
		defer func() { err = cmp.Or(err, o.Guard.Close()) }()
		o.Alert = o.Guard.Alert
	}
	if source != nil && source.Live != nil {
		o.Alert = withDrops(source.Live, o.Alert)
	}
	return detect(stream)
}

func withDrops(source *live.Source, send func(*alert.Alert) error) func(*alert.Alert) error {
	before := map[string]int64{} // by open incident
	return func(a *alert.Alert) error {
		now, earlier := source.Drops()
		if a.Event == alert.Start {
			before[a.ID] = earlier
		}
		if a.CaptureDrops = now - before[a.ID]; a.Event == alert.End {
			delete(before, a.ID)
		}
		return send(a)
	}
}

// step returns tracker.Step, followed by the guard's if there is one.
func (o *DetectOptions) step(tracker *incident.Windows) func([]*window.Row, *column.Batch) error {
	if o.Guard == nil {
		return tracker.Step
	}
	return func(rows []*window.Row, batch *column.Batch) error {
		if err := tracker.Step(rows, batch); err != nil {
			return err
		}
		return o.Guard.Step(tracker.Time(), tracker.Ongoing)
	}
}
