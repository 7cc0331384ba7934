package corpus

import (
	"cmp"
	"context"

	"weir/features"
	"weir/features/column"
	"weir/features/tag"
	"weir/features/window"
	"weir/internal/pipeline"
	"weir/internal/simulate"
	"weir/label"
)

// One seed in carpetEvery shows nothing but the answers of flooded prefixes, which random networks have too few of.
const carpetEvery = 40

// observe simulates the network of a seed. It shows each row with its packets' tags, which number the episodes.
func observe(ctx context.Context, seed uint64, see func(*window.Row, []tag.Count, []simulate.Episode)) error {
	options := simulate.Options{Seed: seed, Scenario: "random"}
	if seed%carpetEvery == 0 {
		options.Scenario, options.Tap = "carpets", "outbound"
	}
	s, err := simulate.New(options)
	if err != nil {
		return err
	}
	rules, err := label.New(s.Rules())
	if err != nil {
		return err
	}
	episodes := s.Episodes()
	_, err = pipeline.Run(ctx, s.Source(), pipeline.Job{
		Config: features.Config{Settings: features.DefaultSettings()},
		Tagger: rules.Tagger,
		Judge:  window.NewJudge(window.Options{Columns: []string{}, Tagged: true}),
		Windows: func(rows []*window.Row, batch *column.Batch) error {
			for i, r := range rows {
				see(r, batch.Tags[i], episodes)
			}
			return nil
		},
	})
	return cmp.Or(err, ctx.Err())
}
