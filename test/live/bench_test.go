//go:build linux

package live

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	benchmark "weir/internal/bench"
	"weir/internal/livebench"
	"weir/internal/testenv"
)

func TestTheBenchmarkReportsEachSensor(t *testing.T) {
	for _, tool := range []string{"nginx", "tcpdump"} {
		testenv.Tool(t, tool)
	}
	b := newBench(t)
	var report strings.Builder
	b.must(livebench.Run(t.Context(), &benchmark.Setup{Weir: testenv.Weir(t), Dir: b.dir, Runs: 1}, livebench.Options{
		Out: b.dir, Parts: []string{livebench.Phases, livebench.Loads}, Backends: []string{"pcap"}, Peers: []string{"tcpdump"}, Only: []string{"udp_flood mixed"}, Loads: []string{"flood"},
		Phase: 2 * time.Second, Load: time.Second, AttackRate: 10_000, LoadRate: 10_000, Variant: 1, Repeats: 1,
	}, &report))
	var results livebench.Results
	b.must(json.Unmarshal([]byte(b.read("results.json")), &results))
	if len(results.Phases) != 2 || len(results.Loads) != 3 || b.read("report.txt") != report.String() {
		t.Fatal(report.String())
	}
	if o := results.Phases[0]; o.Verdict != "ddos" || o.Attack != 20_000 || o.Served == 0 || o.CPU == 0 || o.Memory == 0 {
		t.Errorf("%+v", o)
	}
}
