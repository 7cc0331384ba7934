package accuracy_test

import (
	"net/netip"
	"runtime"
	"slices"
	"testing"
	"time"

	"weir/features/window"
	"weir/internal/accuracy"
	"weir/internal/simulate"
	"weir/models"
)

func defaultModel(t *testing.T) *models.Model {
	t.Helper()
	model, err := models.Default()
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func TestPlainCases(t *testing.T) {
	model := defaultModel(t)
	for _, c := range accuracy.PlainCases() {
		if got, _, err := c.Judge(t.Context(), model); err != nil || !got.Right {
			t.Errorf("%s: named %v, want %v (error %v)", c.Name, got.Named, c.Victim, err)
		}
	}
}

// named returns the findings in a simulation, in order.
func named(t *testing.T, o simulate.Options) (*simulate.Simulation, []accuracy.Finding) {
	t.Helper()
	s, err := simulate.New(o)
	if err != nil {
		t.Fatal(err)
	}
	found, err := accuracy.Watch(t.Context(), defaultModel(t), s.Source(), func(*window.Row) {})
	if err != nil {
		t.Fatal(err)
	}
	return s, found.Model
}

func TestLoadsNameOnlyTheFloodsVictim(t *testing.T) {
	for scenario, want := range map[string][]netip.Prefix{"mixed": nil, "bulk": nil, "flood": {netip.MustParsePrefix("203.0.113.10/32")}} {
		_, findings := named(t, simulate.Options{Seed: 5, Scenario: scenario, Packets: 300_000, Snaplen: 96})
		var got []netip.Prefix
		for _, f := range findings {
			got = append(got, f.Target)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s names %v, want %v", scenario, got, want)
		}
	}
}

func TestTheDemosFloodsAreNamedPromptly(t *testing.T) {
	s, findings := named(t, simulate.Options{Seed: accuracy.UnseenSeeds})
	episodes := s.Episodes()
	if len(findings) != len(episodes) {
		t.Fatalf("found %v in %v", findings, episodes)
	}
	for i, e := range episodes {
		f, crowd := findings[i], e.Label == simulate.FlashCrowd
		if delay := f.Time.Sub(e.Start); f.Target != e.Target || f.Crowd != crowd || delay < 0 || !crowd && delay > accuracy.Prompt {
			t.Errorf("%s on %v: found %+v after %v", e.Label, e.Target, f, delay.Round(time.Millisecond))
		}
	}
}

// A few networks show that the measurement works. Its figures take thousands: see test/accuracy_test.go.
func TestSimulatedNetworksAreTallied(t *testing.T) {
	weir, fixed, err := accuracy.Simulated(t.Context(), defaultModel(t), accuracy.UnseenSeeds, 4, runtime.GOMAXPROCS(0), func() {})
	if err != nil {
		t.Fatal(err)
	}
	if weir.Caught.Share() < 0.9 || weir.Caught.N <= fixed.Caught.N || weir.False.N > 0 || weir.False.Of < 1000 {
		t.Errorf("the model has %+v, and the fixed limit %+v", weir, fixed)
	}
}
