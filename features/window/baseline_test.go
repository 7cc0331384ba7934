package window

import (
	"bytes"
	"math"
	"net/netip"
	"testing"
)

const minute, hour = 60, 3600

// feed has a baseline learn so many seconds of UDP at one rate and SYNs at another.
func feed(b *Baseline, seconds int, udp, syns uint64) {
	const interval = learnEvery / second
	for range seconds / interval {
		b.learn(&Sums{UDP: interval * udp, SYN: interval * syns, Packets: interval * (udp + syns)}, interval, false)
	}
}

func wantRate(t *testing.T, b *Baseline, c Counter, low, high float32) {
	t.Helper()
	if rate := b.Rates[c]; rate < low || rate > high {
		t.Errorf("counter %d has the baseline %v, want %v to %v", c, rate, low, high)
	}
}

func TestABaselineFollowsHonestGrowth(t *testing.T) {
	var b Baseline
	for minutes := range 120 { // doubling every half hour
		feed(&b, minute, uint64(1000*math.Exp2(float64(minutes)/30)), 0)
	}
	wantRate(t, &b, Packets, 12_000, 16_000)
	feed(&b, 40*minute, 50_000, 0)
	wantRate(t, &b, Packets, 45_000, 50_000)
	// No step is so large that the baseline stays behind for good.
	feed(&b, 4*hour, 5_000_000, 0)
	wantRate(t, &b, Packets, 4_500_000, 5_000_000)
}

func TestAnAttackDoesNotPoisonABaseline(t *testing.T) {
	for _, history := range []int{10 * minute, 24 * hour} {
		var b Baseline
		feed(&b, history, 1000, 0)
		feed(&b, hour, 1000, 100_000)
		wantRate(t, &b, Packets, 1000, 1150)
		wantRate(t, &b, SYN, 0, 300)
		feed(&b, hour, 1000, 0)
		wantRate(t, &b, SYN, 0, 1)
	}
	young := Baseline{}
	feed(&young, 10, 1000, 0)
	feed(&young, 10*minute, 1000, 100_000)
	wantRate(t, &young, Packets, 1000, 1150)
}

func TestAnAttackThatWasThereFirstIsForgottenWhenItStops(t *testing.T) {
	var b Baseline
	feed(&b, 20*minute, 1000, 100_000)
	feed(&b, minute, 1000, 0)
	wantRate(t, &b, Packets, 990, 1010)
	wantRate(t, &b, SYN, 0, 0)
}

func FuzzReadBaselines(f *testing.F) {
	var file bytes.Buffer
	if err := (&Baselines{60, []TargetBaseline{{netip.MustParsePrefix("192.0.2.0/24"), Baseline{Seconds: 60}}}}).Write(&file); err != nil {
		f.Fatal(err)
	}
	f.Add(file.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := ReadBaselines(bytes.NewReader(data)); err == nil {
			j := NewJudge(Options{})
			if j.Adopt(b); j.Baselines().Watched != b.Watched {
				t.Error("the judge lost its history")
			}
		}
	})
}
