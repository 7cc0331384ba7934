package incident_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"weir/capture/packet"
	"weir/features/column"
	"weir/infer/alert"
	"weir/infer/fingerprint"
	"weir/internal/pipeline"
	"weir/internal/simulate"
	. "weir/internal/testpacket"
)

func TestEverySimulatedVectorIsNamed(t *testing.T) {
	for _, vector := range simulate.Vectors() {
		t.Run(vector, func(t *testing.T) {
			t.Parallel()
			s, err := simulate.New(simulate.Options{Seed: 1, Scenario: "home", Vectors: []string{vector}, Duration: 40 * second})
			if err != nil {
				t.Fatal(err)
			}
			ends, attack := judge(t, byDefault, s.Source()).of(alert.End), s.Episodes()[slices.IndexFunc(s.Episodes(), func(e simulate.Episode) bool { return e.Label == vector })]
			at := slices.IndexFunc(ends, func(a *alert.Alert) bool { return a.Target.Overlaps(attack.Target) })
			if at < 0 {
				t.Skip("the default model misses this attack, which its own tests measure")
			}
			// These labels do not fix the port, which the names go by.
			same := map[string]string{"other_amplification": "_amplification", "http_flood": "tls_flood", "udp_flood": "dns_query_flood", "ssdp_amplification": "udp_flood"}[vector]
			if !slices.ContainsFunc(ends[at].Vectors, func(name string) bool { return name == vector || same != "" && strings.HasSuffix(name, same) }) {
				t.Errorf("it is called %v", ends[at].Vectors)
			}
		})
	}
}

func TestAMixtureHasEachVectorAndAFingerprintForEach(t *testing.T) {
	end := detect(t, byOpenings, send(6000, anyone, victim, udp(123, 80, 440)), syns(3000, victim), send(2000, anyone, victim, flags(packet.RST))).last()
	if want := []string{"ntp_amplification", "syn_flood", "rst_flood"}; !slices.Equal(end.Vectors, want) {
		t.Errorf("the vectors are %v", end.Vectors)
	}
	if want := "ip and dst host " + victim + " and udp and src port 123 and dst port 80 and ip[2:2] = 468"; end.Fingerprint.Tcpdump != want {
		t.Errorf("the filter is %q", end.Fingerprint.Tcpdump)
	}
	covered := end.Fingerprint.Coverage
	near(t, "the first's coverage", covered, 6.0/11, 0.01)
	for _, other := range end.OtherFingerprints {
		covered += other.Coverage
	}
	near(t, "the coverage of all", covered, 1, 0.01)
}

func TestAnIPv6FilterWithoutFragmentsIsShort(t *testing.T) {
	end := detect(t, byOpenings, send(2000, "2400::/12", "2001:db8::20", udp(123, 80, 440))).last()
	if want := "dst host 2001:db8::20 and udp and src port 123 and dst port 80 and ip6[4:2] = 448 and ip6[6] != 44"; end.Fingerprint.Tcpdump != want {
		t.Errorf("the filter is %q", end.Fingerprint.Tcpdump)
	}
}

func TestAnAttackIsToldFromTheUsualTrafficOfItsKind(t *testing.T) {
	call := send(4000, "192.0.2.1", victim, udp(4000, 5004, 900)).during(0, 24*second)
	got := detect(t, byOpenings, call, send(2000, "203.0.113.8/31", victim, udp(0, 7, 30)).during(20*second, 24*second)).name(t, victim)
	end := got.last()
	if end.Baseline == nil || end.Baseline.Packets != 4000 || end.Rate.Packets != 6000 || !end.FirstSeen.Equal(Epoch.Add(20*second)) {
		t.Errorf("from %v the rate is %v against %v", end.FirstSeen, end.Rate, end.Baseline)
	}
	if sources := fmt.Sprint(end.Sources[:2]); !strings.Contains(sources, "203.0.113.8") || !strings.Contains(sources, "203.0.113.9") || end.DestinationPorts[0].Port != 7 {
		t.Errorf("it is blamed on %v to %v", end.Sources, end.DestinationPorts)
	}
	near(t, "collateral", end.Fingerprint.Collateral, 0, 0)
	near(t, "coverage", end.Fingerprint.Coverage, 1, 0.05)
	near(t, "share", end.Fingerprint.Share, 1.0/3, 0.03)
}

func TestCollateralIsTheUsualTrafficThatLooksLikeTheAttack(t *testing.T) {
	usual := []stream{syns(60, victim).during(0, 24*second), send(180, "192.0.2.1", victim, udp(4000, 5004, 900)).during(0, 24*second)}
	end := detect(t, byOpenings, append(usual, syns(3000, victim).during(20*second, 24*second))...).name(t, victim).last()
	near(t, "collateral", end.Fingerprint.Collateral, 0.25, 0.05)
	if !end.FirstSeen.Equal(Epoch.Add(20 * second)) {
		t.Errorf("the usual SYNs move its start to %v", end.FirstSeen)
	}
	if len(end.Sources) > 0 {
		t.Errorf("forged sources stand out: %v", end.Sources)
	}
}

func TestTheConnectionsOfManyBotsAreMatchedByAddress(t *testing.T) {
	var points fingerprint.Sample
	for i := range 1000 {
		h := &packet.Header{Flags: []uint8{packet.SYN, packet.ACK, packet.ACK, packet.PSH | packet.ACK}[i%4], Length: 40}
		h.Tuple = packet.Tuple{Dst: packet.AddrOf(prefix(victim).Addr()), SrcPort: uint16(2000 + i), DstPort: 80, Protocol: packet.TCP}
		bot, visitor := *h, *h
		bot.Src, visitor.Src = h.Dst, h.Dst
		bot.Src.Lo += uint64(1+i/50) << 8
		visitor.Src.Lo -= uint64(1+i) << 8
		points = append(points, fingerprint.Point{Header: &bot, Attack: 10}, fingerprint.Point{Header: &visitor, Other: 1})
	}
	if got := points.Fit(prefix(victim))[0]; len(got.Match.Src) != 20 || got.Coverage != 1 || got.Collateral != 0 {
		t.Errorf("the fingerprint is %+v", got)
	}
}

func TestAModelsOwnClassesAndColumnsAreNamed(t *testing.T) {
	start := detect(t, pipeline.DetectOptions{Model: ladder(column.Windows, "packets_1s", "syn", rung{100, sure})}, syns(5000, victim))[0]
	if !slices.Equal(start.Vectors, []string{"syn_flood", "syn"}) || !slices.Equal(start.Features, []alert.Feature{{Name: "packets_1s", Value: 500, Share: 1}}) {
		t.Errorf("vectors %v, features %v", start.Vectors, start.Features)
	}
}

func TestDirections(t *testing.T) {
	const inside, outside = "10.0.0.7", "203.0.113.9"
	o := byOpenings
	if err := o.Site.Protect("10.0.0.0/24", "198.51.100.0/24"); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		src, dst  string
		direction alert.Direction
		offenders string
	}{
		{anyone, victim, alert.Inbound, "[]"}, {inside, outside, alert.Outbound, "[10.0.0.7 (100%)]"},
		{inside, victim, alert.Internal, "[10.0.0.7 (100%)]"}, {anyone, outside, alert.External, "[]"},
	} {
		for _, a := range detect(t, o, send(3000, c.src, c.dst, Packet.SYN)).name(t, c.dst) {
			if a.Direction != c.direction || fmt.Sprint(a.Offenders) != c.offenders {
				t.Errorf("%s to %s is %s, by %v", c.src, c.dst, a.Direction, a.Offenders)
			}
		}
	}
}

func TestGroups(t *testing.T) {
	// Over 100 openings the odds of an attack are about 1 in 3, and over 1000 about 3 to 1.
	o := pipeline.DetectOptions{Model: ladder(column.Windows, "openings_1s", "ddos", rung{100, [3]float32{1, -9, 0}}, rung{1000, [3]float32{0, -9, 1}})}
	if err := o.Site.LoadGroups(File(t, "groups.yaml", []byte(`
lab:     {prefixes: 198.51.100.0/26, ignore: true}
console: {prefixes: 198.51.100.9}
fragile: {prefixes: 198.51.100.70, sensitivity: high}
sturdy:  {prefixes: 198.51.100.80, sensitivity: low}
big:     {prefixes: 198.51.100.90, min_rate: 5k pps}
`))); err != nil {
		t.Fatal(err)
	}
	run := func(attack ...stream) alerts { return detect(t, o, append(neighbours(), attack...)...) }
	run(syns(9000, victim)).name(t)
	run(syns(30_000, "198.51.100.16/28")).name(t)
	run(syns(500, "198.51.100.100")).name(t)
	run(syns(9000, "198.51.100.80")).name(t)
	run(syns(3000, "198.51.100.90").during(0, 4*second)).name(t)
	for group, got := range map[string]alerts{
		"console": run(syns(9000, "198.51.100.9")).name(t, "198.51.100.9"),
		"fragile": run(syns(500, "198.51.100.70")).name(t, "198.51.100.70"),
		"big":     run(syns(3000, "198.51.100.90").during(0, 4*second), syns(3000, "198.51.100.90").during(2*second, 4*second)).name(t, "198.51.100.90"),
	} {
		if got[0].Group != group {
			t.Errorf("the group of %v is %q", got[0].Target, got[0].Group)
		}
	}
}
