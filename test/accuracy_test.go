package test

import (
	"runtime"
	"testing"

	"weir/internal/accuracy"
	"weir/internal/testenv"
	"weir/models"
)

// judgeCases holds the default model to every case but the weak attacks, and returns the outcomes by name.
func judgeCases(t *testing.T, cases []accuracy.Case, err error) map[string]accuracy.Outcome {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	model, err := models.Default()
	if err != nil {
		t.Fatal(err)
	}
	outcomes := map[string]accuracy.Outcome{}
	for _, c := range cases {
		got, _, err := c.Judge(t.Context(), model)
		if err != nil {
			t.Fatal(err)
		}
		if outcomes[c.Name] = got; !got.Right && (c.Group != accuracy.WeakAttacks || got.Named != nil) {
			t.Errorf("%s: named %v, want %v", c.Name, got.Named, c.Victim)
		}
	}
	return outcomes
}

func TestDefaultModelOnPublicCaptures(t *testing.T) {
	cases, err := accuracy.PublicCases(t.Context(), testenv.Captures(t))
	outcomes := judgeCases(t, cases, err)
	for _, c := range cases {
		if delay := outcomes[c.Name].Delay; c.Group == accuracy.Attacks && delay > accuracy.Prompt {
			t.Errorf("%s: the first alert took %v", c.Name, delay)
		}
	}
}

// This guards against regressions. The figures need `weir-bench accuracy`, which runs twelve times as
// many networks.
func TestDefaultModelOnUnseenNetworks(t *testing.T) {
	testenv.Captures(t) // not read: it marks a run that has time for a slow test
	model, err := models.Default()
	if err != nil {
		t.Fatal(err)
	}
	got, _, err := accuracy.Simulated(t.Context(), model, accuracy.UnseenSeeds, 250, runtime.GOMAXPROCS(0), func() {})
	if err != nil {
		t.Fatal(err)
	}
	if got.Caught.Share() < 0.99 || got.CrowdsAsDDoS.Share() > 0.01 || got.False.N > 1 || accuracy.InTime(got.Delays).Share() < 0.94 {
		t.Errorf("caught %v, crowds called DDoS %v, false %v, in time %v", got.Caught, got.CrowdsAsDDoS, got.Mistakes, accuracy.InTime(got.Delays))
	}
}
