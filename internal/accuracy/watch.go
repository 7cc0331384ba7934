package accuracy

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"weir/capture"
	"weir/features"
	"weir/features/column"
	"weir/features/window"
	"weir/infer/alert"
	"weir/infer/incident"
	"weir/internal/pipeline"
	"weir/models"
)

// FixedLimit is the packets a second at which the usual threshold detector names a host.
const FixedLimit = 20_000

// A Finding is the first time that an incident names a target.
type Finding struct {
	Time   time.Time
	Target netip.Prefix
	Crowd  bool // a flash crowd, and no attack
}

// Findings are what a model and the fixed limit found in one stream, in order.
type Findings struct{ Model, Fixed []Finding }

// Watch judges a stream as weir detect does, and by the fixed limit. It shows every row to see.
func Watch(ctx context.Context, model *models.Model, source capture.Source, see func(*window.Row)) (found Findings, err error) {
	named, over := map[string]netip.Prefix{}, map[netip.Prefix]bool{}
	judge := window.NewJudge(window.Options{Columns: model.Card.Names(), Samples: true})
	tracker, err := incident.NewWindows(judge, incident.Options{Model: model, Emit: func(a *alert.Alert) error {
		if target := a.Target.Prefix; named[a.ID] != target {
			named[a.ID] = target
			found.Model = append(found.Model, Finding{a.Time, target, a.Verdict == alert.FlashCrowd})
		}
		return nil
	}})
	if err != nil {
		return found, err
	}
	defer tracker.Close()
	_, err = pipeline.Run(ctx, source, pipeline.Job{Config: features.Config{Samples: true}, Judge: judge, Windows: func(rows []*window.Row, batch *column.Batch) error {
		for _, r := range rows {
			if see(r); r.Target.IsSingleIP() && r.Second[window.Packets] >= FixedLimit && !over[r.Target] {
				over[r.Target] = true
				found.Fixed = append(found.Fixed, Finding{Time: time.Unix(0, r.End()), Target: r.Target})
			}
		}
		return tracker.Step(rows, batch)
	}})
	return found, cmp.Or(err, ctx.Err())
}

// An Outcome is what one detector made of a case.
type Outcome struct {
	Named []netip.Prefix // as attacked
	Right bool           // the victim is named, if there is one, and nobody else
	Delay time.Duration  // from the capture's first packet to the first name
}

// Judge runs a case with the model and with the fixed limit.
func (c Case) Judge(ctx context.Context, model *models.Model) (weir, fixed Outcome, err error) {
	trace := c.Trace()
	found, err := Watch(ctx, model, trace.Source(), func(*window.Row) {})
	outcome := func(findings []Finding) (o Outcome) {
		others := false
		for _, f := range findings {
			if f.Crowd {
				continue
			}
			if o.Named == nil {
				o.Delay = f.Time.Sub(time.Unix(0, trace[0].Time))
			}
			o.Named, others = append(o.Named, f.Target), others || f.Target != c.Victim
		}
		o.Right = !others && (o.Named != nil) == c.Victim.IsValid()
		return o
	}
	return outcome(found.Model), outcome(found.Fixed), err
}
