package alert

import (
	"crypto/rand"
	"encoding/hex"
	"net/netip"
	"time"
)

// NewHeartbeat says that a sensor runs now, and will say so again after interval.
func NewHeartbeat(sensor string, interval time.Duration) *Alert {
	a := unique(Heartbeat, sensor)
	a.Interval = interval.Seconds()
	return a
}

// Sample is the start of a made-up incident, which is marked as a test. Its
// addresses are reserved for documentation.
func Sample(sensor string) *Alert {
	a := unique(Start, sensor)
	a.Test, a.Target = true, Target{netip.MustParsePrefix("192.0.2.1/32")}
	a.Verdict, a.Vectors, a.Severity, a.Score = DDoS, []string{"udp_flood"}, Info, 0.99
	a.FirstSeen, a.LastSeen = a.Time.Add(-time.Second), a.Time
	a.Rate, a.Totals = Rate{1000, 800_000}, Totals{1000, 100_000}
	a.Sources = []Source{{netip.MustParseAddr("198.51.100.1"), 1}}
	a.SourcePorts, a.DestinationPorts, a.Features = []Port{}, []Port{{"udp", 9, 1}}, []Feature{}
	return a
}

func unique(event Event, sensor string) *Alert {
	var random [10]byte
	rand.Read(random[:])
	id := hex.EncodeToString(random[:])
	return &Alert{Version: Version, ID: id, EventID: id + "-0", Event: event, Time: time.Now().UTC().Truncate(time.Millisecond), Sensor: sensor}
}
