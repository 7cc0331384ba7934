package incident_test

import (
	"fmt"
	"testing"
	"time"

	"weir/capture"
	"weir/infer/alert"
	. "weir/internal/testpacket"
)

// neighbours is steady traffic to the victim's /24 and /16, under the test model's limit.
func neighbours() []stream {
	return []stream{
		send(2000, "192.0.2.1", "198.51.100.192/27", udp(4000, 4000, 900)).during(0, 5*second),
		send(2000, "192.0.2.1", "198.51.7.0/27", udp(4000, 4000, 900)).during(0, 5*second),
	}
}

func TestOneIncidentOnTheNarrowestTarget(t *testing.T) {
	for name, c := range map[string]struct {
		attack []stream
		want   []string
	}{
		"host":                   {[]stream{syns(20_000, victim)}, []string{victim}},
		"two hosts":              {[]stream{syns(20_000, victim), syns(5000, "198.51.100.99")}, []string{victim, "198.51.100.99"}},
		"two adjacent hosts":     {[]stream{syns(9000, victim), syns(9000, "198.51.100.21")}, []string{victim, "198.51.100.21"}},
		"three adjacent hosts":   {[]stream{syns(9000, "198.51.100.20/31"), syns(4500, "198.51.100.22")}, []string{victim, "198.51.100.21", "198.51.100.22"}},
		"/28, each host flagged": {[]stream{syns(50_000, "198.51.100.16/28")}, []string{"198.51.100.16/28"}},
		"/28, no host flagged":   {[]stream{syns(1000, "198.51.100.16/28")}, []string{"198.51.100.16/28"}},
		"/28, hosts at the edge": {[]stream{syns(1600, "198.51.100.16/28")}, []string{"198.51.100.16/28"}},
		"/24":                    {[]stream{syns(3000, "198.51.100.0/24")}, []string{"198.51.100.0/24"}},
		"/24, swept slowly":      {[]stream{syns(400, "198.51.100.0/24").sweeping()}, []string{"198.51.100.0/24"}},
		"/22":                    {[]stream{syns(20_000, "198.51.100.0/22")}, []string{"198.51.100.0/22"}},
		"/22, swept":             {[]stream{syns(2000, "198.51.100.0/22").sweeping()}, []string{"198.51.100.0/22"}},
		"/22, no /24 flagged":    {[]stream{syns(300, "198.51.100.0/22")}, []string{"198.51.100.0/22"}},
		"/16":                    {[]stream{syns(50_000, "198.51.0.0/16")}, []string{"198.51.0.0/16"}},
		"two far /24s":           {[]stream{syns(3000, "198.51.100.0/24"), syns(3000, "198.51.200.0/24")}, []string{"198.51.100.0/24", "198.51.200.0/24"}},
		"a host and a far /24":   {[]stream{syns(50_000, victim), syns(3000, "198.51.200.0/24")}, []string{victim, "198.51.200.0/24"}},
		"IPv6 host":              {[]stream{syns(20_000, "2001:db8::20")}, []string{"2001:db8::20"}},
		"/64":                    {[]stream{syns(20_000, "2001:db8:0:7::/64")}, []string{"2001:db8:0:7::/64"}},
		"/64, low addresses":     {[]stream{syns(20_000, "2001:db8::100/120")}, []string{"2001:db8::/64"}},
		"/25 and one more":       {[]stream{syns(25_600, "198.51.100.0/25"), syns(2000, "198.51.100.128")}, []string{"198.51.100.0/24"}},
	} {
		// The attack begins at a step's start, and just before its end.
		for _, begin := range []int{2000, 2097} {
			t.Run(fmt.Sprint(name, " at ", begin), func(t *testing.T) {
				t.Parallel()
				streams := neighbours()
				for _, s := range c.attack {
					streams = append(streams, s.during(time.Duration(begin)*ms, 4*second))
				}
				detect(t, byOpenings, streams...).name(t, c.want...)
			})
		}
	}
}

func TestAnAttackThatSpreadsKeepsItsIncident(t *testing.T) {
	got := detect(t, byOpenings,
		syns(2000, victim).during(0, 6*second), syns(2000, "198.51.100.99").during(second, 6*second),
		syns(20_000, "198.51.100.0/24").during(3*second, 6*second))
	starts, ends := got.of(alert.Start), got.of(alert.End)
	if len(starts) != 2 || len(ends) != 2 {
		t.Fatalf("starts on %v, ends on %v", starts.targets(), ends.targets())
	}
	if e := ends[0]; e.ID != starts[1].ID || e.Ending != alert.Merged || e.MergedInto != starts[0].ID {
		t.Errorf("the younger incident ends with %+v", e)
	}
	if e := ends[1]; e.ID != starts[0].ID || e.Target.String() != "198.51.100.0/24" || !e.FirstSeen.Equal(Epoch) {
		t.Errorf("the older incident ends with %+v", e)
	}
	near(t, "the total", ends[1].Totals.Packets, 6*2000+5*2000+3*20_000, 300)
}

func TestRepliesMakeNoVictim(t *testing.T) {
	const attacker = "203.0.113.9"
	// Resets to other ports than the flood's look like connections of their own.
	detect(t, byOpenings, send(9000, attacker, victim, Packet.SYN), send(4000, victim, attacker, flags(4))).name(t, victim)
	// A victim's own flood is no reply.
	detect(t, byOpenings, send(9000, attacker, victim, Packet.SYN), send(4000, victim, attacker, Packet.SYN)).name(t, victim, attacker)
}

func TestThousandsOfIncidentsAtOnce(t *testing.T) {
	const hosts = 3000
	var records []capture.Record
	var want []string
	for round := range 120 {
		for host := range hosts {
			to := Host(fmt.Sprintf("10.%d.%d.1:80", host/200, host%200))
			if round == 0 {
				want = append(want, to.Addr().String())
			}
			records = append(records, At(time.Duration(round)*ms/2, Host(fmt.Sprintf("192.0.2.1:%d", 2000+round)).To(to).SYN()))
		}
	}
	judge(t, byOpenings, Source(4096, records...)).name(t, want...)
}
