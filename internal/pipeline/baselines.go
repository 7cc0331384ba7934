package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"weir/capture"
	"weir/features/column"
	"weir/features/window"
	"weir/infer/alert"
	"weir/internal/store"
)

// A keeper saves a judge's baselines after each saveEvery of packet time.
type keeper struct {
	path   string
	judge  *window.Judge
	steps  int64
	last   int64
	saved  time.Time
	saving chan error // has the outcome once the last save is over
}

const (
	saveEvery = int64(time.Minute / capture.Step)
	// saveRest is wall time: a file's minutes pass in moments.
	saveRest = 10 * time.Second
)

func adoptBaselines(path string, judge *window.Judge) error {
	f, err := store.Anywhere.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	saved, err := window.ReadBaselines(f)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	judge.Adopt(saved)
	return nil
}

// keepBaselines gives a new judge the baselines of a file, if that exists.
func keepBaselines(path string, judge *window.Judge) (*keeper, error) {
	if err := adoptBaselines(path, judge); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	k := &keeper{path: path, judge: judge, saving: make(chan error, 1)}
	k.saving <- nil
	return k, k.save(judge.Baselines()) // to fail now if it cannot be written
}

func (k *keeper) save(b *window.Baselines) error {
	return store.WriteFile(store.Anywhere, k.path, b.Write)
}

// step never waits for the disk.
func (k *keeper) step() error {
	now := k.judge.Step()
	if k.last != 0 {
		k.steps += max(now-k.last, 0)
	}
	if k.last = now; k.steps < saveEvery || time.Since(k.saved) < saveRest {
		return nil
	}
	select {
	case err := <-k.saving:
		copied := k.judge.Baselines()
		k.steps, k.saved = 0, time.Now()
		go func() { k.saving <- k.save(copied) }()
		return err
	default:
		return nil
	}
}

func (k *keeper) close() error {
	return cmp.Or(<-k.saving, k.save(k.judge.Baselines()))
}

// CalibrateOptions say how peacetime is learned. Baselines names the new file, and Alert is not used.
type CalibrateOptions struct {
	DetectOptions
	Overwrite bool
	// Force keeps the baselines even if the input holds attacks.
	Force bool
}

// Calibrated is the account of new baselines.
type Calibrated struct {
	Account
	Baselines string  `json:"baselines"`
	Targets   int     `json:"targets"`
	Seconds   float64 `json:"seconds"`
}

// shortCalibration is the seconds of traffic under which baselines are a guess.
const shortCalibration = 60

// Calibrate learns each target's mean traffic from peacetime, and writes a file
// for Detect. The model watches meanwhile, and an attack fails it.
func Calibrate(ctx context.Context, source capture.Source, o CalibrateOptions) (*Calibrated, error) {
	if _, err := o.resolve(); err != nil {
		return nil, err
	}
	if o.Model.Card.View != column.Windows {
		return nil, errors.New("baselines are for a model of windows, and this one reads flows")
	}
	if err := store.Vacant(store.Anywhere, o.Baselines, o.Overwrite); err != nil {
		return nil, err
	}
	const mostWarnings = 5
	var unrest []string
	o.Alert = func(a *alert.Alert) error {
		what := fmt.Sprintf("the input does not look like peacetime: %v is attacked (%s) at %s", a.Target, strings.Join(a.Vectors, ", "), a.FirstSeen.Format(time.RFC3339))
		if a.Verdict == alert.FlashCrowd {
			what = fmt.Sprintf("%v has a flash crowd at %s, which is now part of its baseline", a.Target, a.FirstSeen.Format(time.RFC3339))
		} else if !o.Force {
			return errors.New(what + "; choose other traffic, leave that out with --filter, or keep it with --force")
		}
		if a.Event == alert.Start && len(unrest) < mostWarnings {
			unrest = append(unrest, what)
		}
		return nil
	}
	judge := window.NewJudge(window.Options{Columns: o.Model.Card.Names(), Samples: true, Peacetime: true})
	detected, err := o.detectWindows(ctx, source, judge, func() error { return nil })
	if err != nil {
		return nil, err
	}
	learned := judge.Baselines()
	if len(learned.Targets) == 0 {
		return nil, fmt.Errorf("there is nothing to learn: %s", cmp.Or(append(detected.Warnings, "no target got a packet a second")...))
	}
	done := &Calibrated{detected.Account, o.Baselines, len(learned.Targets), learned.Watched}
	if done.Warnings = append(done.Warnings, unrest...); done.Seconds < shortCalibration {
		done.Warnings = append(done.Warnings, "under a minute of traffic makes rough baselines; ten minutes or more are better")
	}
	return done, store.WriteFile(store.Anywhere, o.Baselines, learned.Write)
}
