package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/incident"
	"weir/infer/mitigate"
	"weir/infer/site"
	"weir/models"
)

// DetectOptions say how a stream is judged.
type DetectOptions struct {
	Model   *models.Model // nil for the default
	Library string        // ONNX Runtime's, for a model that needs it
	// Settings are those that the user gave, spelled as in Settings.Pinned. They
	// must agree with the model's card, which has the rest.
	Settings map[string]string
	Memory   int64 // of the flow table; 0 for DefaultMemory
	// Baselines is a file that they are read from if it exists, and kept in.
	Baselines string
	Site      site.Site
	Sensor    string
	Workers   int
	// Alert gets each alert in order, one call at a time, and may keep it. An error stops the run.
	Alert func(*alert.Alert) error
	// Guard, which WithLive sets, is told of each step.
	Guard *mitigate.Guard
}

// Detected is the account of a run of detection.
type Detected struct {
	Account
	View column.View `json:"view"`
	incident.Totals
}

// Detect judges a stream, and turns the verdicts into alerts. When ctx is done it
// ends the open incidents, as at the end of the input.
func Detect(ctx context.Context, source capture.Source, o DetectOptions) (*Detected, error) {
	settings, err := o.resolve()
	if err != nil {
		return nil, err
	}
	if o.Model.Card.View == column.Flows {
		return o.detectFlows(ctx, source, settings)
	}
	judge := o.newJudge()
	if o.Baselines == "" {
		return o.detectWindows(ctx, source, judge, func() error { return nil })
	}
	keeper, err := keepBaselines(o.Baselines, judge)
	if err != nil {
		return nil, err
	}
	done, err := o.detectWindows(ctx, source, judge, keeper.step)
	return done, cmp.Or(err, keeper.close())
}

func (o *DetectOptions) newJudge() *window.Judge {
	return window.NewJudge(window.Options{Columns: o.Model.Card.Names(), Samples: true})
}

// resolve fills in the model, and returns its settings.
func (o *DetectOptions) resolve() (settings features.Settings, err error) {
	if o.Model == nil {
		if o.Model, err = models.Default(); err != nil {
			return settings, err
		}
	}
	card := &o.Model.Card
	if _, err := card.Bind(features.Catalogue(card.View)); err != nil {
		return settings, err
	}
	settings = features.DefaultSettings()
	for _, name := range slices.Sorted(maps.Keys(card.Settings)) {
		err = cmp.Or(err, settings.Set(name, card.Settings[name]))
	}
	if err = cmp.Or(err, settings.Check()); err != nil {
		return settings, fmt.Errorf("the model's card: %w", err)
	}
	pinned := settings.Pinned(card.View)
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		if want, ok := pinned[name]; ok && o.Settings[name] != want {
			return settings, fmt.Errorf("--%s is %s, but the model learned from flows with %s; leave it out, or train again", name, o.Settings[name], want)
		}
	}
	return settings, nil
}

func (o *DetectOptions) tracking() incident.Options {
	return incident.Options{Model: o.Model, Library: o.Library, Site: o.Site, Sensor: o.Sensor, Emit: o.Alert}
}

// detectWindows calls stepped after each step.
func (o *DetectOptions) detectWindows(ctx context.Context, source capture.Source, judge *window.Judge, stepped func() error) (*Detected, error) {
	tracker, err := incident.NewWindows(judge, o.tracking())
	if err != nil {
		return nil, err
	}
	defer tracker.Close()
	return o.run(ctx, source, tracker.Totals, Job{
		Config: features.Config{Samples: true}, Workers: o.Workers, Judge: judge,
		Windows: func(rows []*window.Row, batch *column.Batch) error {
			return cmp.Or(o.step(tracker)(rows, batch), stepped())
		},
	})
}

func (o *DetectOptions) detectFlows(ctx context.Context, source capture.Source, settings features.Settings) (*Detected, error) {
	if o.Baselines != "" {
		return nil, errors.New("--baselines is for a model of windows, and this one reads flows")
	}
	tracker, err := incident.NewFlows(settings, o.tracking())
	if err != nil {
		return nil, err
	}
	defer tracker.Close()
	layout := flow.Select(tracker.Columns())
	readers := make([]*incident.FlowReader, min(max(o.Workers, 1), packet.Lanes))
	for i := range readers {
		if readers[i], err = tracker.Reader(layout.Columns()); err != nil {
			return nil, err
		}
	}
	return o.run(ctx, source, tracker.Totals, Job{
		Config:  features.Config{Settings: settings, Flows: layout, Budget: flow.NewBudget(cmp.Or(o.Memory, DefaultMemory))},
		Workers: len(readers),
		Flows:   func(worker int) func(*column.Batch) error { return readers[worker].Rows },
		Marked:  func(worker int, m capture.Mark) error { return readers[worker].Mark(m) },
	})
}

func (o *DetectOptions) run(ctx context.Context, source capture.Source, totals func() incident.Totals, job Job) (*Detected, error) {
	account, err := Run(ctx, source, job)
	if err != nil {
		return nil, err
	}
	done := &Detected{account, o.Model.Card.View, totals()}
	if done.Untracked > 0 {
		done.Warnings = append(done.Warnings, fmt.Sprintf("too many targets were attacked at once, and %d flagged rows are in no incident", done.Untracked))
	}
	if done.Rows == 0 && done.Packets.Used > 0 && done.View == column.Windows {
		done.Warnings = append(done.Warnings, fmt.Sprintf("nothing was judged, since no target got %d packets in a second or %d connections in ten", window.FloorPackets, window.FloorConnections))
	}
	return done, nil
}
