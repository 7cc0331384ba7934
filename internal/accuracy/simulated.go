package accuracy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"weir/features/window"
	"weir/internal/simulate"
	"weir/models"
)

// UnseenSeeds is the first of the seeds that neither trained the default model nor guided its design.
const UnseenSeeds = 4_000_000

// Prompt is how soon a flood should have its first alert.
const Prompt = 300 * time.Millisecond

// A flood, whose delay counts, starts at its full rate of at least floodRate packets a second.
const floodRate = 1000

// A Count is so many out of so many.
type Count struct{ N, Of int }

func (c *Count) add(yes bool) {
	if c.Of++; yes {
		c.N++
	}
}

// Share returns N over Of.
func (c Count) Share() float64 { return float64(c.N) / float64(max(c.Of, 1)) }

// A Tally is one detector's results on simulated networks.
type Tally struct {
	Caught       Count // attacks with an incident on their target, or on one within or around it
	Exact        Count // attacks with an incident on just their target
	ByVector     map[string]*Count
	CrowdsAsDDoS Count
	CrowdsNamed  Count    // as flash crowds
	False        Count    // DDoS incidents outside all episodes, of the windows outside them
	Mistakes     []string // the false incidents
	// Delays, in rising order, are those of floods that were caught: without connections, and on them.
	Delays, ConnectedDelays []time.Duration
}

// Simulated judges the random networks of n seeds from the first one, with the model and with the fixed limit.
func Simulated(ctx context.Context, model *models.Model, first uint64, n, workers int, done func()) (weir, fixed *Tally, err error) {
	weir, fixed = &Tally{ByVector: map[string]*Count{}}, &Tally{ByVector: map[string]*Count{}}
	tasks, running := errgroup.WithContext(ctx)
	tasks.SetLimit(workers)
	var lock sync.Mutex
	for seed := first; seed < first+uint64(n) && running.Err() == nil; seed++ {
		tasks.Go(func() error {
			s, err := simulate.New(simulate.Options{Seed: seed, Scenario: "random"})
			if err != nil {
				return err
			}
			episodes, benign := s.Episodes(), 0
			found, err := Watch(running, model, s.Source(), func(r *window.Row) {
				if !slices.ContainsFunc(episodes, func(e simulate.Episode) bool { return e.Touches(r.Target, time.Unix(0, r.End())) }) {
					benign++
				}
			})
			lock.Lock()
			defer lock.Unlock()
			weir.add(seed, episodes, found.Model, benign)
			fixed.add(seed, episodes, found.Fixed, benign)
			done()
			return err
		})
	}
	err = cmp.Or(tasks.Wait(), ctx.Err())
	for _, t := range []*Tally{weir, fixed} {
		slices.Sort(t.Mistakes)
		slices.Sort(t.Delays)
		slices.Sort(t.ConnectedDelays)
	}
	return weir, fixed, err
}

func (t *Tally) add(seed uint64, episodes []simulate.Episode, findings []Finding, benign int) {
	t.False.Of += benign
	for _, f := range findings {
		if !f.Crowd && !slices.ContainsFunc(episodes, func(e simulate.Episode) bool { return e.Touches(f.Target, f.Time) }) {
			t.False.N++
			t.Mistakes = append(t.Mistakes, fmt.Sprintf("seed %d, %v at %s", seed, f.Target, f.Time.UTC().Format("15:04:05.0")))
		}
	}
	for _, e := range episodes {
		first := func(test func(Finding) bool) int {
			return slices.IndexFunc(findings, func(f Finding) bool { return e.Touches(f.Target, f.Time) && test(f) })
		}
		if e.Label == simulate.FlashCrowd {
			// A prefix may be attacked at another of its hosts meanwhile.
			t.CrowdsAsDDoS.add(first(func(f Finding) bool { return !f.Crowd && !attacked(episodes, f) }) >= 0)
			t.CrowdsNamed.add(first(func(f Finding) bool { return f.Crowd }) >= 0)
			continue
		}
		caught := first(func(f Finding) bool { return !f.Crowd })
		if t.ByVector[e.Label] == nil {
			t.ByVector[e.Label] = &Count{}
		}
		t.Caught.add(caught >= 0)
		t.ByVector[e.Label].add(caught >= 0)
		t.Exact.add(first(func(f Finding) bool { return !f.Crowd && f.Target == e.Target }) >= 0)
		switch {
		case caught < 0 || e.Ramps || e.Rate < floodRate || e.Label == simulate.SlowExhaustion:
		case e.Connects:
			t.ConnectedDelays = append(t.ConnectedDelays, findings[caught].Time.Sub(e.Start))
		default:
			t.Delays = append(t.Delays, findings[caught].Time.Sub(e.Start))
		}
	}
}

func attacked(episodes []simulate.Episode, f Finding) bool {
	return slices.ContainsFunc(episodes, func(e simulate.Episode) bool { return e.Label != simulate.FlashCrowd && e.Touches(f.Target, f.Time) })
}

// InTime counts the delays that are Prompt.
func InTime(delays []time.Duration) (c Count) {
	for _, d := range delays {
		c.add(d <= Prompt)
	}
	return c
}
