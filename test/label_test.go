package test

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"weir/internal/testenv"
	"weir/label"
)

func lucid(t *testing.T, attack string) string {
	t.Helper()
	return filepath.Join(testenv.Captures(t), "attack", "lucid", "CIC-DDoS-2019-"+attack+".pcap")
}

// checkLabels runs weir label check, and returns its report and what it said on stderr.
func checkLabels(t *testing.T, args ...string) (label.Report, string) {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Weir(t), append([]string{"label", "check", "--json"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	var checked struct{ Labels label.Report }
	if json.Unmarshal(out, &checked) != nil || (err == nil) != (stderr.Len() == 0) {
		t.Fatalf("%v: %s%s", err, out, &stderr)
	}
	return checked.Labels, stderr.String()
}

func TestCICDDoS2019Schedules(t *testing.T) {
	for attack, c := range map[string]struct {
		day, rule string
		packets   uint64
	}{"SynFlood": {"11-03", "SYN", 18778}, "WebDDoS": {"12-01", "WebDDoS", 832}} {
		args := []string{lucid(t, attack), "--labels", "../deploy/labels/cic-ddos2019-2018-" + c.day + ".csv", "--timezone"}
		if _, said := checkLabels(t, append(args, "America/Moncton")...); !strings.Contains(said, "--label-offset") {
			t.Errorf("%s is not refused in a zone that it does not fit: %s", attack, said)
		}
		report, said := checkLabels(t, append(args, "UTC+1")...)
		var packets uint64
		for _, r := range report.Rules {
			if r.Label == c.rule {
				packets += r.Packets
			}
		}
		if packets != c.packets || said != "" {
			t.Errorf("%s has %d packets, want %d; %s", c.rule, packets, c.packets, said)
		}
	}
}

func TestPublishedGroundTruthIsRead(t *testing.T) {
	report, said := checkLabels(t, lucid(t, "WebDDoS"), "--labels", filepath.Join(testenv.Captures(t), "labels"), "--timezone", "America/Moncton")
	want := map[string]int{
		"Portmap.sample.csv": 6, "Thursday-WebAttacks.TrafficLabelling.noheader.csv": 4, "conn.log.labeled": 32,
		"NUSW-NB15_GT.sample.csv": 9, "UNSW-NB15_flows.sample.csv": 10,
	}
	for _, file := range report.Imports {
		if name := filepath.Base(file.File); file.Rows == want[name] && file.Unreadable+file.Matched == 0 {
			delete(want, name)
		}
	}
	if len(want) > 0 || !strings.Contains(said, "no label matches") {
		t.Errorf("misread %v: %+v\n%s", want, report.Imports, said)
	}
}
