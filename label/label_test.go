package label_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"weir/capture/packet"
	"weir/features/column"
	"weir/label"
)

var utc = label.Options{Timezone: "UTC"}

func want(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAttacksFromOneAddressAreToldApart(t *testing.T) {
	rules := load(t, "s.csv", `label,start,end,src,dst
ntp,2017-07-05 10:00,2017-07-05 10:10,192.0.2.10,198.51.100.20
syn,2017-07-05 10:30,2017-07-05 10:40,192.0.2.10,198.51.100.20
`, utc)
	want(t, flows(rules, sent("10:05:00", packet.UDP, "192.0.2.10:123", server), request("10:35:00"), request("11:30:00")),
		"ntp ntp#1", "syn syn#2", "benign default")
	if _, err := rules.Review(); err != nil {
		t.Error(err)
	}
}

const moncton = "label,start,end,src,dst\nsyn,2017-07-05 09:47,2017-07-05 10:10,192.0.2.10,198.51.100.20\n"

func TestScheduleIsReadInItsZone(t *testing.T) {
	for _, o := range []label.Options{{Timezone: "America/Moncton"}, {Timezone: "UTC-3"}, {Timezone: "UTC", Offset: 3 * time.Hour}} {
		want(t, flows(load(t, "s.csv", moncton, o), request("09:50:00"), request("12:47:00"), reply("12:50:00"), request("13:10:00")),
			"benign default", "syn syn#1", "syn syn#1", "benign default")
	}
	_, err := label.Load(write(t, "s.csv", moncton), label.Options{})
	wantError(t, err, "s.csv:2:", "no time zone", "--timezone")
}

func TestAttempted(t *testing.T) {
	rules := load(t, "s.yaml", `
- {label: early, name: launch, end: 2017-07-05T10:00:00Z, attempted: yes}
- {label: web, dst_port: 80, attempted: no payload}
- {label: syn}`, label.Options{})
	data := request("10:01:00")
	data.Payload = 1
	want(t, flows(rules, request("09:59:00"), request("10:01:00"), data, sent("10:01:00", packet.TCP, client, "198.51.100.20:22")),
		"early launch attempted", "web web#2 attempted", "web web#2", "syn syn#3")
	want(t, rules.Needs(column.Flows), "fwd_payload_bytes")
	want(t, rules.Needs(column.Windows))
}

func TestWindowClass(t *testing.T) {
	rules := load(t, "s.csv", "label,src_port\nNormal,1\nUNKNOWN,2\nFlash crowd,3\nsyn,4\nudp,5\nudp,6\n", label.Options{})
	for ports, want := range map[string]string{
		"":        "benign default 0 0",
		"119":     "Normal Normal#1 0 0",
		"199":     "benign default 0 0",
		"1139":    "Flash crowd Flash crowd#3 0 0",
		"2333":    "UNKNOWN UNKNOWN#2 0 0",
		"1234":    "syn syn#4 0.25 1",
		"45":      "syn syn#4 1 2",
		"4445566": "udp udp#5 1 7",
	} {
		var headers []packet.Header
		for _, port := range ports {
			headers = append(headers, sent("10:00:00", packet.UDP, "192.0.2.10:"+string(port), server))
		}
		if row, share, packets := window(rules, headers...); fmt.Sprint(row, " ", share, packets) != want {
			t.Errorf("ports %s: %s %v %d, want %s", ports, row, share, packets, want)
		}
	}
	if row, _, _ := window(rules, sent("10:00:00", packet.UDP, server, "192.0.2.10:4")); row != "benign default" {
		t.Errorf("replies make a victim: %s", row)
	}
}

func TestWrongClockStopsTheRun(t *testing.T) {
	const pair = ",192.0.2.10,198.51.100.20\n"
	flood := steady(request("12:47:00"), 23*time.Minute)
	other := sent("12:00:30", packet.UDP, "203.0.113.1:53", server)
	for name, c := range map[string]struct {
		rules   string
		traffic []packet.Header
		want    []string
	}{
		"zone": {"syn,2017-07-05 09:47,2017-07-05 10:10" + pair, flood, []string{
			`s.csv:2: rule "syn" matches no packet between 2017-07-05 09:47 and 10:10 UTC`,
			"192.0.2.10 sends to 198.51.100.20 from 2017-07-05 12:47:00 to 13:09:59 UTC; is the time zone UTC-3? (--timezone, or --label-offset=3h)",
		}},
		"fallbacks":   {"syn,2017-07-05 09:47,2017-07-05 10:10" + pair + "unknown,," + pair + "unknown,,,192.0.2.10,\n", flood, []string{"UTC-3?"}},
		"one packet":  {"syn,2017-07-05 09:47,2017-07-05 10:10" + pair, []packet.Header{request("12:50:00")}, []string{"UTC-3?"}},
		"half hour":   {"syn,2017-07-05 18:17,2017-07-05 18:40" + pair, flood, []string{"UTC+5:30?"}},
		"drift":       {"syn,2017-07-05 12:40,2017-07-05 12:41" + pair, flood[:60], []string{"off by 7m?", "--label-offset=7m"}},
		"day":         {"syn,2017-07-03 12:47,2017-07-03 13:10" + pair, flood, []string{"is the date 2017-07-05?", "=48h"}},
		"swap":        {"syn,2017-05-07 12:47,2017-05-07 13:10" + pair, flood, []string{"swapped, and the date 2017-07-05?"}},
		"swap, zone":  {"syn,2017-05-07 09:47,2017-05-07 10:10" + pair, flood, []string{"swapped", "UTC-3?"}},
		"nothing":     {"syn,,,203.0.113.9,\nbenign,,,,\n", flood, []string{`rule "syn" matches no packet`, "lie between 2017-07-05 12:47 and 13:10 UTC"}},
		"one of many": {"dns,2017-07-05 12:00,2017-07-05 12:01,203.0.113.1,\nsyn,2017-07-05 09:47,2017-07-05 10:10" + pair, append([]packet.Header{other}, flood...), []string{"s.csv:3", "UTC-3?"}},
		"one of a pair's": {
			"a,2017-07-05 11:00,2017-07-05 11:50" + pair + "b,2017-07-05 09:47,2017-07-05 10:10" + pair,
			append(steady(request("11:00:00"), 50*time.Minute), flood...),
			[]string{"s.csv:3", "UTC-3?"},
		},
		"one fits by chance": {
			"a,2017-07-05 09:47,2017-07-05 10:10" + pair + "b,2017-07-05 13:05,2017-07-05 13:30" + pair,
			append(slices.Clone(flood), steady(request("16:05:00"), 25*time.Minute)...),
			[]string{"s.csv:2", "UTC-3?"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := utc
			for _, o.AllowUnmatched = range []bool{false, true} {
				rules := load(t, "s.csv", "label,start,end,src,dst\n"+c.rules, o)
				tagged(rules, c.traffic...)
				if report, err := rules.Review(); !o.AllowUnmatched {
					wantError(t, err, c.want...)
				} else if err != nil || len(report.Warnings) == 0 {
					t.Errorf("when allowed: error %v, warnings %q", err, report.Warnings)
				}
			}
		})
	}
}

// A day's schedule is often run on one hour's capture.
func TestRulesOutsideTheCaptureAreOnlyReported(t *testing.T) {
	rules := load(t, "s.csv", `label,start,end,src,dst,protocol
ntp,2017-07-05 10:00,2017-07-05 10:10,192.0.2.10,198.51.100.20
syn,2017-07-05 12:00,2017-07-05 12:10,192.0.2.10,198.51.100.20
tcp,2017-07-05 13:00,2017-07-05 13:10,192.0.2.10,198.51.100.20,tcp
dns,2017-07-05 14:00,2017-07-05 14:10,,198.51.100.20,udp
`, utc)
	tagged(rules, steady(request("10:00:00"), 10*time.Minute)...)
	tagged(rules, steady(sent("10:00:00", packet.UDP, "203.0.113.1:53", server), time.Hour)...)
	tagged(rules, sent("10:35:00", packet.ICMP, client, server))
	report, err := rules.Review()
	if err != nil || len(report.Warnings) != 3 {
		t.Errorf("error %v, warnings %q", err, report.Warnings)
	}
}

func TestUnusedExceptionIsOnlyReported(t *testing.T) {
	rules := load(t, "s.csv", "label,src\nbenign,203.0.113.1\nsyn,\n", utc)
	want(t, flows(rules, request("10:00:00")), "syn syn#2")
	if report, err := rules.Review(); err != nil || len(report.Warnings) != 1 {
		t.Errorf("error %v, warnings %q", err, report.Warnings)
	}
}

func TestReportCountsOverlaps(t *testing.T) {
	rules := load(t, "s.csv", "label,src,dst_port\nweb,,80\nall,192.0.2.10,\nhidden,192.0.2.0/24,80\nswapped,203.0.113.1,\n", utc)
	tagged(rules, request("10:00:00"), reply("10:00:01"), sent("10:00:02", packet.UDP, client, "198.51.100.20:53"),
		sent("10:00:03", packet.UDP, "198.51.100.20:1", "203.0.113.1:1"))
	report, err := rules.Review()
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range report.Rules {
		got = append(got, fmt.Sprint(r.Rule, " ", r.Packets, r.Replies, r.Labelled, r.Overlaps))
	}
	want(t, got, "web#1 1 1 2 []", "all#2 2 1 1 [web#1]", "hidden#3 1 1 0 [web#1]", "swapped#4 0 1 1 []")
	if w := report.Warnings; len(w) != 2 || !strings.Contains(w[0], "earlier web#1") || !strings.Contains(w[1], "other way") {
		t.Errorf("warnings %q", w)
	}
}

func TestManifestRebuildsTheRules(t *testing.T) {
	const schedule = "label,start,src,protocol,dst_port,attempted\nsyn,2017-07-05 09:47,192.0.2.0/24,tcp 99,80 90-99,yes\n"
	rules := load(t, "s.csv", schedule, label.Options{Timezone: "America/Moncton"})
	text, err := json.Marshal(rules.Manifest())
	if err != nil {
		t.Fatal(err)
	}
	var m label.Manifest
	if err := json.Unmarshal(text, &m); err != nil {
		t.Fatal(err)
	}
	again, err := label.New(m.Rules)
	if err != nil {
		t.Fatal(err)
	}
	want(t, flows(again, request("12:46:59"), request("12:47:00")), "benign default", "syn syn#1 attempted")
	if s := m.Sources[0]; s.Name != "s.csv" || s.Size != int64(len(schedule)) || s.SHA256 != fmt.Sprintf("%x", sha256.Sum256([]byte(schedule))) {
		t.Errorf("source %+v", s)
	}
}
