package incident

import (
	"net/netip"
	"slices"

	"weir/features/column"
	"weir/features/window"
	"weir/infer/alert"
)

// Windows tracks the incidents that a model of the windows view finds.
type Windows struct {
	*teller
	judge           *window.Judge
	attacks, crowds *locator
	now             int64 // the step before, until Step has ended what is overdue
}

// NewWindows returns a tracker for a judge that keeps samples and makes the model's columns.
func NewWindows(judge *window.Judge, o Options) (*Windows, error) {
	t, err := newTeller(o)
	if err != nil {
		return nil, err
	}
	if err := t.scorer.Check(judge.Columns()); err != nil {
		_ = t.Close()
		return nil, err
	}
	probe := column.NewBatch(judge.Columns())
	return &Windows{
		teller: t, judge: judge,
		attacks: &locator{book: newBook(t, alert.DDoS, hold), windows: judge, probe: probe},
		crowds:  &locator{book: newBook(t, alert.FlashCrowd, hold), windows: judge, probe: probe},
	}, nil
}

// Step takes what the judge returned for a step, also if it has no rows. When
// the stream ends, so do the incidents.
func (w *Windows) Step(rows []*window.Row, batch *column.Batch) error {
	now := w.judge.Step()
	if now > w.now+1 { // no later step will show more
		w.attacks.report(w.now, true)
	}
	w.now = now
	if err := w.score(rows, batch); err != nil {
		return err
	}
	w.attacks.advance(now)
	w.attacks.report(now, w.judge.Ended())
	// Around an attack there is no crowd, and a crowd that turns into one goes on as that.
	w.crowds.flags = slices.DeleteFunc(w.crowds.flags, func(f flag) bool { return len(w.attacks.overlapping(f.target)) > 0 })
	w.crowds.advance(now)
	w.crowds.open = slices.DeleteFunc(w.crowds.open, func(in *incident) bool {
		attacks := w.attacks.overlapping(in.Target)
		if len(attacks) > 0 && attacks[0].ID != "" {
			w.crowds.end(in, now, alert.Merged, attacks[0].ID)
		}
		return len(attacks) > 0 && (attacks[0].ID != "" || in.ID == "")
	})
	if w.crowds.report(now, false); w.judge.Ended() {
		w.attacks.endAll(now)
		w.crowds.endAll(now)
	}
	return w.err
}

// A flag is a hit on a target.
type flag struct {
	target netip.Prefix
	hit
}

func (w *Windows) score(rows []*window.Row, batch *column.Batch) error {
	if len(rows) == 0 {
		return nil
	}
	w.totals.Rows += int64(len(rows))
	all, err := w.scorer.Score(batch)
	if err != nil {
		return err
	}
	classes := len(w.Model.Card.Classes)
	for i, r := range rows {
		probabilities := all[i*classes:][:classes]
		v := w.verdict(r.Target, probabilities)
		for _, l := range [...]*locator{w.attacks, w.crowds} {
			if h, ok := l.judge(v, probabilities); ok {
				h.Inputs = w.scorer.Inputs(nil, batch, i)
				l.flags = append(l.flags, flag{r.Target, h})
			}
		}
	}
	return nil
}
