package pipeline

import (
	"context"
	"fmt"

	"weir/capture"
	"weir/features"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/incident"
	"weir/infer/site"
	"weir/models"
)

// DetectOptions say how a stream is judged.
type DetectOptions struct {
	Model   *models.Model // nil for the default
	Library string        // ONNX Runtime's, for a model that needs it
	Site    site.Site
	Sensor  string
	Workers int
	// Alert gets each alert in order, one call at a time, and may keep it. An error stops the run.
	Alert func(*alert.Alert) error
}

// Detected is the account of a run of detection.
type Detected struct {
	Account
	incident.Totals
}

// Detect judges a stream, and turns the verdicts into alerts. When ctx is done it
// ends the open incidents, as at the end of the input.
func Detect(ctx context.Context, source capture.Source, o DetectOptions) (_ *Detected, err error) {
	if o.Model == nil {
		if o.Model, err = models.Default(); err != nil {
			return nil, err
		}
	}
	judge := window.NewJudge(window.Options{Columns: o.Model.Card.Names(), Samples: true})
	tracker, err := incident.NewWindows(judge, incident.Options{Model: o.Model, Library: o.Library, Site: o.Site, Sensor: o.Sensor, Emit: o.Alert})
	if err != nil {
		return nil, fmt.Errorf("the model: %w", err)
	}
	defer tracker.Close()
	account, err := Run(ctx, source, Job{Config: features.Config{Samples: true}, Workers: o.Workers, Judge: judge, Windows: tracker.Step})
	if err != nil {
		return nil, err
	}
	return &Detected{account, tracker.Totals()}, nil
}
