package test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"weir/datasets"
	"weir/features/column"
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
		if _, said := checkLabels(t, append(args, "America/Moncton")...); !strings.Contains(said, "is the time zone") {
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

func TestSuricataAlertsLabelTheirFlows(t *testing.T) {
	dir, capture := t.TempDir(), lucid(t, "WebDDoS")
	for name, text := range map[string]string{
		"syn.rules": `alert tcp any any -> any 80 (msg:"syn"; flags:S,12; sid:1;)` + "\n",
		"eve.yaml":  "%YAML 1.1\n---\noutputs:\n  - eve-log: {enabled: yes, filetype: regular, filename: eve.json, types: [alert, flow]}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, args := range [][]string{
		{testenv.Tool(t, "suricata"), "-c", in("eve.yaml"), "-S", in("syn.rules"), "-l", dir, "-k", "none", "--runmode", "single", "-r", capture},
		{testenv.Weir(t), "extract", capture, "-o", in("dataset"), "--labels", in("eve.json")},
	} {
		if out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil || strings.Contains(string(out), "match no traffic") {
			t.Fatalf("%v: %s", err, out)
		}
	}
	d, err := datasets.Open(in("dataset"))
	if err != nil {
		t.Fatal(err)
	}
	if flows := d.Manifest.Views[column.Flows]; flows.Rows == 0 || flows.Classes["syn"] != flows.Rows {
		t.Errorf("%d flows have the classes %v", flows.Rows, flows.Classes)
	}
}
