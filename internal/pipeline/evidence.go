package pipeline

import (
	"cmp"

	"weir/capture"
	"weir/infer/alert"
	"weir/infer/evidence"
	"weir/internal/kafka"
)

// WithEvidence calls detect, and saves evidence of its alerts if e names a folder.
// It changes o.Alert, which must be set, and may give detect another source. If the
// locations are a topic, that is read again for each incident, and source may be nil.
func (o *DetectOptions) WithEvidence(e evidence.Options, locations []string, source capture.Source, detect func(capture.Source) error) (err error) {
	var keeper evidence.Keeper
	switch {
	case e.Dir == "":
		return detect(source)
	case len(locations) == 1 && kafka.IsLocation(locations[0]):
		keeper, err = evidence.FromTopic(locations[0], e)
	default:
		keeper, source, err = evidence.FromStream(source, e)
	}
	if err != nil {
		return err
	}
	send := o.Alert
	o.Alert = func(a *alert.Alert) error {
		keeper.Alert(a)
		return send(a)
	}
	err = detect(source)
	return cmp.Or(err, keeper.Close())
}
