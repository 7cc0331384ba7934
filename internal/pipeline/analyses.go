package pipeline

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"weir/features"
	"weir/features/column"
	"weir/features/flow"
	"weir/features/window"
	"weir/infer/incident"
)

// sharedExtraction is Extract as an analysis.
type sharedExtraction struct {
	extraction
	job Job
}

func shareExtraction(o ExtractOptions) (*sharedExtraction, error) {
	switch {
	case o.Anonymize != nil:
		return nil, errors.New("an anonymised dataset cannot be built in parts, since a row's file would tell of its real addresses; build it with one plain extract")
	case o.Overwrite:
		return nil, errors.New("--overwrite cannot go with a dataset that is built in parts; name a new folder")
	}
	x := &sharedExtraction{extraction: extraction{ExtractOptions: o}}
	err := o.Settings.Check()
	if err == nil {
		x.job, err = x.plan()
	}
	x.job.Config.Windows = x.judged()
	return x, err
}

// shape returns the settings that all parts of a dataset must have in common.
func (x *sharedExtraction) shape() map[string]string {
	settings := map[string]string{"the command": "extract", "--format": string(x.Format), "--headings": x.Headings}
	for view, columns := range x.columns {
		settings["the digest of the columns of "+string(view)] = digest(definitions(columns))
		for name, value := range x.Settings.Pinned(view) {
			settings["--"+name] = value
		}
	}
	if x.Rules != nil {
		rules := x.Rules.Manifest()
		rules.Sources = slices.Clone(rules.Sources)
		for i := range rules.Sources {
			rules.Sources[i].Name = "" // machines may keep them in different places
		}
		settings["the digest of --labels"] = digest(rules)
	}
	return settings
}

func (x *sharedExtraction) judged() bool { return x.job.Judge != nil }

func (x *sharedExtraction) lanes(p *pieces) (*lanesHalf, error) {
	var emit func(*column.Batch) error
	if x.job.Config.Flows != nil {
		emit = p.rows(column.Flows)
	}
	return &lanesHalf{meter: features.NewMeter(x.job.Config, x.job.tagger(), emit), close: nothing}, nil
}

func (x *sharedExtraction) judging(p *pieces, _ bool) (*judgeHalf, error) {
	judge := window.NewJudge(x.windows)
	return &judgeHalf{
		step: judgeWindows(judge, gather(p.rows(column.Windows))), state: []stateful{judge},
		flush: nothing, close: nothing, totals: func() incident.Totals { return incident.Totals{} },
	}, nil
}

func nothing() error { return nil }

// sharedDetection is Detect as an analysis.
type sharedDetection struct {
	DetectOptions
	settings features.Settings
	budget   *flow.Budget
	flush    func() error
}

func shareDetection(o DetectOptions, flush func() error) (*sharedDetection, error) {
	settings, err := o.resolve()
	return &sharedDetection{o, settings, flow.NewBudget(cmp.Or(o.Memory, DefaultMemory)), flush}, err
}

func (d *sharedDetection) judged() bool { return true }

func (d *sharedDetection) lanes(*pieces) (*lanesHalf, error) {
	if d.Model.Card.View == column.Windows {
		return &lanesHalf{meter: features.NewMeter(features.Config{Windows: true, Samples: true}, nil, nil), close: nothing}, nil
	}
	tracker, err := incident.NewFlows(d.settings, d.tracking())
	if err != nil {
		return nil, err
	}
	layout := flow.Select(tracker.Columns())
	reader, err := tracker.Reader(layout.Columns())
	if err != nil {
		return nil, errors.Join(err, tracker.Close())
	}
	config := features.Config{Settings: d.settings, Flows: layout, Budget: d.budget}
	return &lanesHalf{meter: features.NewMeter(config, nil, reader.Rows), flows: reader, close: tracker.Close}, nil
}

func (d *sharedDetection) judging(_ *pieces, fresh bool) (*judgeHalf, error) {
	if d.Model.Card.View == column.Flows {
		tracker, err := incident.NewFlows(d.settings, d.tracking())
		if err != nil {
			return nil, err
		}
		return &judgeHalf{judgeFlows(tracker), []stateful{tracker}, d.flush, tracker.Totals, tracker.Close}, nil
	}
	judge := d.newJudge()
	if fresh && d.Baselines != "" {
		if err := adoptBaselines(d.Baselines, judge); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	tracker, err := incident.NewWindows(judge, d.tracking())
	if err != nil {
		return nil, err
	}
	return &judgeHalf{judgeWindows(judge, d.step(tracker)), []stateful{judge, tracker}, d.flush, tracker.Totals, tracker.Close}, nil
}
