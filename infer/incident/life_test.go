package incident_test

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/features/column"
	"weir/infer/alert"
	"weir/internal/pipeline"
	"weir/internal/simulate"
	. "weir/internal/testpacket"
)

// clock keeps time passing, with traffic that is under the floor.
func clock(until time.Duration) stream {
	return send(5, "192.0.2.1", "203.0.113.1", udp(123, 123, 48)).during(0, until)
}

func TestCase3ForgedSYNsAreOneVerdict(t *testing.T) {
	detect(t, byDefault, send(1000, "203.0.113.0/24", victim, Packet.SYN).during(0, 200*ms)).name(t, victim)
}

func TestCase28ACarpetIsOneIncident(t *testing.T) {
	got := detect(t, byDefault, send(256*3000, anyone, "198.51.100.0/24", udp(0, 9000, 500)).sweeping().during(0, second/2)).name(t, "198.51.100.0/24")
	near(t, "the total, with .0 and .255", got.last().Totals.Packets, 128*3000, 0)
}

func TestCase29ASpeedTestIsNoIncident(t *testing.T) {
	var records []capture.Record
	for i := range 40_000 {
		client, at := Host(victim+":5000"+string(rune('0'+i%8))), time.Duration(i)*50*time.Microsecond
		switch n := uint32(i / 8); n {
		case 0:
			records = append(records, At(at, client.To(Client).SYN()))
		case 1:
			records = append(records, At(at, Client.To(client).SYN().ACK()))
		case 2:
			records = append(records, At(at, client.To(Client).ACK().Seq(1)))
		default:
			records = append(records, At(at, Client.To(client).ACK().Seq(1460*n).Data(1460)), At(at, client.To(Client).ACK().Seq(1).Win(60_000)))
		}
	}
	judge(t, byDefault, Source(1000, records...)).name(t)
}

func TestCase30TheEndHasThePeakAndTotals(t *testing.T) {
	flood := func(rate int, from, until time.Duration) stream {
		return send(rate, anyone, victim, udp(0, 9000, 172)).during(from, until)
	}
	got := detect(t, byDefault, flood(10_000, 0, 30*second), flood(100_000, 30*second, 32*second), flood(10_000, 32*second, 60*second), clock(100*second)).name(t, victim)
	start, end := got[0], got.last()
	if len(start.Features) == 0 || start.Features[0].Share <= 0 {
		t.Errorf("the start names the features %v", start.Features)
	}
	if len(got) > 5 || end.ID != start.ID || end.Ending != alert.Quiet || end.Severity != alert.High {
		t.Errorf("%d alerts end with %+v", len(got), end)
	}
	if want := (alert.Totals{Packets: 780_000, Bytes: 200 * 780_000}); end.Totals != want || end.Peak != (alert.Rate{Packets: 100_000, Bits: 160_000_000}) {
		t.Errorf("the totals are %v and the peak is %v", end.Totals, end.Peak)
	}
	if !end.FirstSeen.Equal(Epoch) || !end.LastSeen.Equal(Epoch.Add(time.Minute)) {
		t.Errorf("it lasted from %v to %v", end.FirstSeen, end.LastSeen)
	}
}

func TestTheFirstAlertComesWithin300ms(t *testing.T) {
	for _, target := range []string{victim, "198.51.100.0/24", "2001:db8::/64"} {
		for _, begin := range []time.Duration{3000 * ms, 3050 * ms, 3099 * ms} {
			got := detect(t, byDefault, clock(4*second), syns(10_000, target).during(begin, 4*second)).name(t, target)
			if delay := got[0].Time.Sub(Epoch) - begin; delay > 300*ms {
				t.Errorf("%s is named %v after its flood begins", target, delay)
			}
		}
	}
}

func TestOneStepOpensAnIncident(t *testing.T) {
	for _, target := range []string{victim, "198.51.100.0/24"} {
		burst := syns(50_000, target).during(10*ms, 20*ms)
		for _, got := range []alerts{
			detect(t, byOpenings, burst),
			detect(t, byOpenings, burst, clock(10_000*time.Hour+second).during(10_000*time.Hour, 10_000*time.Hour+second)),
		} {
			near(t, "the total", got.name(t, target).last().Totals.Packets, 500, 0)
			if got.last().Time.Sub(Epoch) > time.Minute {
				t.Errorf("it ends at %v", got.last().Time)
			}
		}
	}
}

func TestPauses(t *testing.T) {
	pulses := func(pause time.Duration) alerts {
		return detect(t, byOpenings, syns(2000, victim).during(0, 2*second), syns(2000, victim).during(2*second+pause, 4*second+pause), clock(time.Minute))
	}
	near(t, "both pulses' total", pulses(29_900*ms).name(t, victim).last().Totals.Packets, 8000, 0)
	if starts := pulses(40*second).name(t, victim, victim).of(alert.Start); starts[0].ID == starts[1].ID {
		t.Error("two incidents have one id")
	}
}

func TestAFlashCrowdMayTurnIntoAnAttack(t *testing.T) {
	o := pipeline.DetectOptions{Model: ladder(column.Windows, "openings_1s", "ddos", rung{100, [3]float32{0, 9, 0}}, rung{2000, sure})}
	detect(t, o, syns(500, victim), clock(time.Minute)).name(t)

	got := detect(t, o, append(neighbours(), syns(500, victim).during(0, 8*second), syns(9000, victim).during(5*second, 8*second))...).name(t, victim, victim)
	crowd, attack, turn := got[0], got.of(alert.Start)[1], got.of(alert.End)[0]
	if crowd.Verdict != alert.FlashCrowd || crowd.Severity != alert.Info || crowd.Fingerprint != nil || len(crowd.Vectors) > 0 {
		t.Errorf("the crowd starts with %+v", crowd)
	}
	if attack.Verdict != alert.DDoS || turn.ID != crowd.ID || turn.MergedInto != attack.ID {
		t.Errorf("the crowd ends with %+v", turn)
	}
}

func TestAnInterruptEndsOpenIncidents(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var got alerts
	o := byOpenings
	o.Alert = func(a *alert.Alert) error {
		got = append(got, a)
		interrupt()
		return nil
	}
	done, err := pipeline.Detect(ctx, traffic(syns(5000, victim).during(0, 1000*time.Hour)), o)
	if err != nil || !done.Interrupted {
		t.Fatal(done, err)
	}
	near(t, "the total", got.name(t, victim).last().Totals.Packets, done.Packets.Read, 0)
}

func TestAFailedSinkStopsTheRun(t *testing.T) {
	full, o := errors.New("full"), byOpenings
	o.Alert = func(*alert.Alert) error { return full }
	if _, err := pipeline.Detect(t.Context(), traffic(syns(5000, victim).during(0, 1000*time.Hour)), o); !errors.Is(err, full) {
		t.Fatal(err)
	}
}

func (all alerts) text(t *testing.T) string {
	t.Helper()
	text, err := json.MarshalIndent(all, "", "")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsDoNotDependOnWorkers(t *testing.T) {
	for name, o := range map[string]pipeline.DetectOptions{"windows": byDefault, "flows": byLoneFlows} {
		for seed := range uint64(3) {
			run := func(workers int) alerts {
				s, err := simulate.New(simulate.Options{Seed: seed, Scenario: "hosting", Packets: 150_000, Vectors: []string{"syn_flood", "dns_amplification", "udp_flood"}, Duration: 10 * second})
				if err != nil {
					t.Fatal(err)
				}
				o.Workers = workers
				return judge(t, o, s.Source())
			}
			want, got := run(1), run(5)
			if len(want) == 0 {
				t.Fatalf("%s, seed %d: no alert", name, seed)
			}
			wantLines, gotLines := strings.Split(want.text(t), "\n"), strings.Split(got.text(t), "\n")
			for i, line := range wantLines {
				if i >= len(gotLines) || gotLines[i] != line {
					t.Fatalf("%s, seed %d: the alerts differ at %q", name, seed, wantLines[max(i-3, 0):i+1])
				}
			}
			var ids []string
			for _, a := range got {
				ids = append(ids, a.EventID)
			}
			if slices.Sort(ids); len(slices.Compact(ids)) != len(want) {
				t.Errorf("%s, seed %d: event ids repeat", name, seed)
			}
		}
	}
}
