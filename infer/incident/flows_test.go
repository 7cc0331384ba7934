package incident_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture/packet"
	"weir/features/column"
	"weir/infer/alert"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
)

// byLoneFlows flags every flow that has no payload from the other side.
var byLoneFlows = pipeline.DetectOptions{Model: ladder(column.Flows, "bwd_payload_bytes", "syn", rung{-1, sure}, rung{0, [3]float32{9, 0, 0}})}

func TestFlowsMakeAnIncidentForEachVictim(t *testing.T) {
	got := detect(t, byLoneFlows, syns(2000, victim).during(0, 5*second), syns(100, "2001:db8::7"), clock(5*time.Minute)).name(t, victim, "2001:db8::7")
	end := got[slices.IndexFunc(got, func(a *alert.Alert) bool { return a.Event == alert.End && a.Target.Addr().Is4() })]
	if end.Totals.Packets != 10_000 || end.Peak.Packets != 2000 || end.Ending != alert.Quiet || !slices.Equal(end.Vectors, []string{"syn_flood", "syn"}) {
		t.Errorf("it ends with %+v", end)
	}
	if !end.FirstSeen.Equal(Epoch) || !end.LastSeen.Equal(Epoch.Add(5*second)) || end.Fingerprint.Coverage != 1 || end.Features[0].Name != "bwd_payload_bytes" {
		t.Errorf("it ends with %+v", end)
	}
}

func TestFlowsThatMakeNoIncident(t *testing.T) {
	detect(t, byLoneFlows, send(20_000, "192.0.2.1", victim, udp(4000, 4000, 900))).name(t)
	detect(t, byLoneFlows, syns(5, victim)).name(t)
	// On a busy server, flagged flows are the model's usual share of mistakes.
	mistakes := pipeline.DetectOptions{Model: ladder(column.Flows, "fwd_bytes", "ddos", rung{100, sure})}
	detect(t, mistakes, syns(2000, victim), send(40, anyone, victim, udp(0, 53, 200))).name(t)
}

func TestFlowsNameTheSideThatDidNotBegin(t *testing.T) {
	const attacker = "203.0.113.9"
	detect(t, byLoneFlows, send(900, attacker, victim, Packet.SYN), send(900, victim, attacker, flags(packet.RST))).name(t, victim)
	got := detect(t, byLoneFlows, send(900, anyone, victim, flags(packet.SYN|packet.ACK))).name(t, victim)
	if got[0].Vectors[0] != "synack_reflection" {
		t.Errorf("the vectors are %v", got[0].Vectors)
	}
}

func TestFlowsToManyHostsAreOneIncident(t *testing.T) {
	got := detect(t, byLoneFlows, syns(20_000, "198.51.100.0/24")).name(t, "198.51.100.0/24")
	near(t, "the total", got.last().Totals.Packets, 20_000, 2)
}

func TestTheCardDecidesTheSettings(t *testing.T) {
	o := pipeline.DetectOptions{Model: ladder(column.Flows, "fwd_packets", "ddos", rung{0, sure}), Settings: map[string]string{"flow-window": "1s"}}
	if _, err := pipeline.Detect(t.Context(), traffic(), o); err == nil || !strings.Contains(err.Error(), "--flow-window is 1s") {
		t.Errorf("a conflict gives %v", err)
	}
	o.Model.Card.Settings["flow-window"], o.Settings = "1s", nil
	if start := detect(t, o, syns(500, victim), clock(time.Minute))[0]; start.Time.Sub(Epoch) > 5*second {
		t.Errorf("with flows cut every second, the start comes at %v", start.Time)
	}
}

func TestAFullFlowTableChangesNoAlert(t *testing.T) {
	streams, small := []stream{syns(20_000, victim).during(0, 3*second), clock(2 * time.Minute)}, byLoneFlows
	small.Memory, small.Workers = 1<<20, 3
	if want, got := detect(t, byLoneFlows, streams...).name(t, victim).text(t), detect(t, small, streams...).text(t); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
