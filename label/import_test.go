package label_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture/packet"
	"weir/label"
)

const (
	zeekHeader = "#separator \\x09\n#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tduration\tlabel\tdetailedlabel\n"
	zeekRow    = "1499270100.5\t192.0.2.10\t40000\t198.51.100.20\t80\ttcp\t4.0\t" // at 15:55:00.5 UTC
	cicHeader  = "Flow ID, Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration, Flow Bytes/s, Label\n"
	cicRow     = "id,192.0.2.10,40000,198.51.100.20,80,6,"
	unswHeader = "Start time,Last time,Attack category,Attack subcategory,Protocol,Source IP,Source Port,Destination IP,Destination Port,Attack Name,Attack Reference,.\n"
	eveTuple   = `"flow_id":7,"src_ip":"192.0.2.10","src_port":40000,"dest_ip":"198.51.100.20","dest_port":80,"proto":"TCP"`
)

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

// Each file labels one connection from 15:55:00 until 15:55:04 UTC.
var imports = map[string]struct{ zone, text, want string }{
	"zeek":      {"", zeekHeader + zeekRow + "Malicious\tDDoS\n#close\n", "Malicious f:3 (DDoS)"},
	"zeek gzip": {"", gzipped(zeekHeader + zeekRow + "Background\t-\n"), "unknown f:3"},
	"iot-23":    {"", strings.Replace(zeekHeader, "\tlabel\tdetailed", "   label   detailed-", 1) + strings.TrimSpace(zeekRow) + "   Malicious   C&C\n", "Malicious f:3 (C&C)"},
	"zeek json": {"", `{"ts":1499270100.5,"id.orig_h":"192.0.2.10","id.orig_p":40000,"id.resp_h":"198.51.100.20","id.resp_p":80,"proto":"tcp","duration":4,"label":"Benign"}`, "Benign f:1"},
	"cic 2019":  {"America/Moncton", "Unnamed: 0," + cicHeader + "5," + cicRow + "2017-07-05 12:55:00.500000,4000000,Infinity,Syn\n", "Syn f:2"},
	"cic 2017":  {"UTC-1", cicHeader + cicRow + "5/7/2017 2:55,3000000,NaN,Web Attack \x96 XSS\r\n,,,,,,,,,\r\n", "Web Attack – XSS f:2"},
	"cic v4":    {"UTC", cicHeader + cicRow + "05/07/2017 03:55:00 PM,4000000,0,DoS - Attempted\n" + cicHeader, "DoS f:2 attempted"},
	"cic bare":  {"America/Moncton", "\ufeff" + cicRow + "5/7/2017 12:55,4000000" + strings.Repeat(",0", 76) + ",BENIGN\n", "BENIGN f:1"},
	"unsw":      {"", unswHeader + "1499270100,1499270104, DoS ,\"a, \"\"b\"\"\",tcp,192.0.2.10,40000,198.51.100.20,0x50,\"two\nlines\",-,.\n", `DoS f:2 (a, "b")`},
	"unsw flows": {
		"", "192.0.2.10,40000,198.51.100.20,80,tcp" + strings.Repeat(",0", 23) + ",1499270100,1499270104" + strings.Repeat(",", 17) + ",,0\n", "benign f:1",
	},
	"eve": {"", `{"timestamp":"2017-07-05T12:55:00.000000-0300","event_type":"stats"}
{"timestamp":"2017-07-05T12:55:02.000000-0300","event_type":"alert",` + eveTuple + `,"alert":{"signature":"LOIC","category":"Denial of Service"},"flow":{"start":"2017-07-05T12:55:00.500000-0300"}}
{"timestamp":"2017-07-05T12:56:04.000000-0300","event_type":"flow",` + eveTuple + `,"flow":{"end":"2017-07-05T12:55:04.000000-0300","alerted":true}}
`, "Denial of Service f:2 (LOIC)"},
}

func TestImporters(t *testing.T) {
	for name, c := range imports {
		t.Run(name, func(t *testing.T) {
			rules := load(t, "f", c.text, label.Options{Timezone: c.zone})
			want(t, flows(rules, request("15:53:00"), request("15:55:01"), reply("15:55:04"), sent("15:55:04", packet.UDP, client, server), request("15:57:00")),
				"unknown default", c.want, c.want, "unknown default", "unknown default")
			if report, err := rules.Review(); err != nil || len(report.Warnings) > 0 || report.Imports[0].Rows != 1 || report.Imports[0].Matched != 1 {
				t.Errorf("report %+v, error %v", report, err)
			}

			rules = load(t, "f", c.text, label.Options{Timezone: c.zone})
			tagged(rules, request("13:55:01"))
			_, err := rules.Review()
			wantError(t, err, "1 of 1 rows match no traffic", "--label-offset=-2h")
		})
	}
}

func TestProtocolsWithoutPorts(t *testing.T) {
	row := "1499270100,1499270104,%s,,%s,192.0.2.10,0,198.51.100.20,-,,,.\n"
	rules := load(t, "f", unswHeader+fmt.Sprintf(row, "Fuzzers", "sctp")+fmt.Sprintf(row, "Generic", "unas")+fmt.Sprintf(row, "DoS", "arp"), label.Options{})
	want(t, flows(rules, sent("15:55:01", packet.SCTP, client, server), sent("15:55:01", 200, client, server), request("15:55:01")),
		"Fuzzers f:2", "Generic f:3", "unknown default")
}

func TestWindowsOfGroundTruth(t *testing.T) {
	covered, stranger := request("15:55:01"), sent("15:55:01", packet.UDP, "203.0.113.1:1", server)
	benign, attack := zeekHeader+zeekRow+"Benign\t-\n", zeekHeader+zeekRow+"Malicious\t-\n"
	for name, c := range map[string]struct {
		text    string
		headers []packet.Header
		want    string
	}{
		"nearly covered": {benign, append(slices.Repeat([]packet.Header{covered}, 9), stranger), "Benign f"},
		"partly covered": {benign, append(slices.Repeat([]packet.Header{covered}, 8), stranger), "unknown default"},
		"benign replies": {benign, []packet.Header{reply("15:55:01")}, "Benign f"},
		"last ack":       {benign, []packet.Header{request("15:55:05")}, "Benign f"},
		"attack":         {attack, []packet.Header{covered, stranger, stranger}, "Malicious f"},
		"attack replies": {attack, []packet.Header{reply("15:55:01")}, "benign reply"},
	} {
		if got, _, _ := window(load(t, "f", c.text, label.Options{}), c.headers...); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestFolderOfScheduleAndGroundTruth(t *testing.T) {
	dir := filepath.Dir(write(t, "a.log", zeekHeader+zeekRow+"Benign\t-\n"+strings.Replace(zeekRow, "40000", "1", 1)+"Benign\t-\n"))
	for name, text := range map[string]string{
		"b.csv": cicHeader + cicRow + "2017-07-05 15:55:02.000,0,0,Syn\n", "c.yaml": "- {label: fix, start: 2017-07-05 15:55:03, end: 2017-07-05 15:55:04}", ".DS_Store": "\x00",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rules, err := label.Load(dir, label.Options{Timezone: "UTC", Default: "benign"})
	if err != nil {
		t.Fatal(err)
	}
	want(t, flows(rules, steady(request("15:55:00"), 4*time.Second)...), "benign default", "Benign a.log:3", "Syn b.csv:2", "fix fix#1")
	report, err := rules.Review()
	if err != nil {
		t.Fatal(err)
	}
	want(t, report.Warnings, filepath.Join(dir, "a.log")+": 1 of 2 rows match no traffic, the first on line 4")

	_, err = label.LoadAll([]string{dir, write(t, "rest.csv", "label\nbenign\n")}, utc)
	wantError(t, err, "rest.csv:2", "--default-label")
}

func TestBrokenGroundTruth(t *testing.T) {
	good := zeekRow + "Benign\t-\n"
	rules := load(t, "f", zeekHeader+strings.Repeat(good, 100)+good[:30], label.Options{})
	tagged(rules, request("15:55:01"))
	if report, err := rules.Review(); err != nil || len(report.Warnings) != 1 || !strings.Contains(report.Warnings[0], "f:103: the row has 4 values") {
		t.Errorf("report %+v, error %v", report, err)
	}
	for text, want := range map[string]string{
		zeekHeader + good + strings.Replace(good, "40000", "x", 1):            `f:4: "x" is not a port`,
		strings.Replace(zeekHeader, "\tlabel", "", 1):                         "lacks a label",
		cicHeader + cicRow + "5/7/2017 2:55,0,0,DoS\n":                        `f:2: "5/7/2017 2:55" has no time zone; give --timezone`,
		" Destination Port, Flow Duration, Label\n80,1,BENIGN\n":              "lacks addresses",
		"id,dur,proto,sbytes,attack_cat,label\n":                              "lacks addresses",
		`{"event_type":"dns"}`:                                                "labels no traffic",
		gzipped(zeekHeader + strings.Repeat(good, 10000))[:400]:               "unexpected EOF",
		strings.Repeat("label\n", 1_000_001):                                  "1000000 lines",
		"\xd4\xc3\xb2\xa1\x02\x00\x04\x00":                                    "is not text",
		"label,start,end\n" + strings.Repeat("x", 33<<20):                     "limit of 32 MB",
		zeekHeader + strings.Replace(good, "4.0", strings.Repeat("9", 30), 1): "not a duration",
	} {
		_, err := label.Load(write(t, "f", text), label.Options{})
		wantError(t, err, want)
	}
}

func FuzzLoad(f *testing.F) {
	for _, c := range imports {
		f.Add(c.text)
	}
	f.Add(moncton)
	f.Add("timezone: UTC-3\nrules:\n- &a {label: x, src: [10.0.0.0/8], start: 5 Jul 2017 9pm}\n- {<<: *a, dst_port: 1-2}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if rules, err := label.Load(write(t, "f", text), label.Options{Timezone: "America/Moncton"}); err == nil {
			if row := flows(rules, request("15:55:01"))[0]; row[0] == ' ' {
				t.Errorf("no label: %q", row)
			}
			_, _ = rules.Review()
		}
	})
}
