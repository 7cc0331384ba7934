package schedule_test

import (
	"strings"
	"testing"
	"time"

	"weir/label/schedule"
	"weir/label/stamp"
)

const clean = `label,start,end,src,dst,protocol,src_port,dst_port,name,attempted
syn,2017-07-25T09:47:00Z,2017-07-25T13:10:00Z,192.0.2.0/31 2001:db8::1,198.51.100.20,tcp,,80 1024-2047,,
ntp,2017-08-01T09:00:00Z,2017-08-01T09:10:00Z,,,udp,123,,,
`

func TestSchedulesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean.csv": clean,
		"excel.csv": "sep=;\r\nAttacks, by label;;\r\n;;\r\nLabel;Start Time;END;Source IP;Victim;Proto;Src Port;Dst-Port;Notes;\r\n" +
			"syn;25.07.2017 09:47;25.07.2017 13:10;192.0.2.0 - 192.0.2.1, 2001:DB8::1;198.51.100.20/32;TCP;any;\"80; 1024 – 2047\";\"two\r\nlines\";\r\n;;;;\r\n" +
			"# a comment\r\n ntp ;01.08.2017 09:00;01.08.2017 09:10;*;-;17;123.0\r\n",
		"dates.tsv": "date\tfrom\tto\tlabel\tsrc\tdst\tprotocol\tsport\tdport\r" +
			"7/25/2017\t9:47 AM\t1:10 PM\tsyn\t192.0.2.0/31 2001:db8::1\t198.51.100.20\t6\t\t80,1024-2047\r8/1/2017\t9 am\t9:10\tntp\t\t\tudp\t123\t",
		"table.md": "# Attacks\n| label | start | end | src | dst | protocol | src_port | dst_port |\n|---|:--|---|---|---|---|---|---|\n" +
			"| syn | 1500976020 | 1500988200 | 192.0.2.0/31 2001:db8::1 | 198.51.100.20 | tcp | | 80 1024-2047 |\n| ntp | 1501578000 | 1501578600 | | | udp | 123 | |\n",
		"s.yaml": `version: 1
protocol: tcp
rules:
  - Label: syn
    start: 2017-07-25 09:47:00
    end: July 25, 2017 1:10 PM
    src: [192.0.2.0/31, "2001:db8::1"]
    dst: 198.51.100.20
    src_port: null
    dst_port:
      - 80
      - 1024-2047
    attempted: no
  - {label: ntp, start: 1501578000, end: "2017-08-01T09:10:00+00:00", protocol: UDP, src-port: 123}`,
		"json": `[{"label":"syn","start":1500976020,"end":1500988200,"src":["192.0.2.0/31","2001:db8::1"],"dst":"198.51.100.20","protocol":6,"dst_port":[80,"1024-2047"]},
{"label":"ntp","start":1501578000,"end":1501578600,"protocol":"udp","src_port":123}]`,
	} {
		rules, err := schedule.Parse(name, text, stamp.Parser{Zone: time.UTC})
		var got strings.Builder
		if err == nil {
			err = schedule.Write(&got, rules)
		}
		if err != nil || got.String() != clean {
			t.Errorf("%s: %v\n%s", name, err, &got)
		}
	}
}

func TestRefusalsNameFileLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                                                   "s has no header",
		"label,src\n":                                        "s has no rules",
		"Title\n\nlabel,scr\nx,::1\n":                        `s:3: unknown column "scr"`,
		"label,src,source\n":                                 "both give the src",
		"label,src\n\n\nx,192.0.2.300":                       `s:4: src "192.0.2.300" is not an address`,
		"label,dst_port\nx,80,443":                           "s:2: the row has 3 values",
		"label,dst_port\nx,70000":                            "up to 65535",
		"label,src\n,::1":                                    "s:2: the rule has no label",
		"label,src\n\"x,::1\ny,::2":                          "s:2: extraneous or missing",
		"label,src\nx,::1\nSource: CIC,":                     `s:3: is "Source: CIC" a note?`,
		"label,dst_port\nx,\"5,000\"":                        "up to 65535",
		"label,end\nx,n/a":                                   "not a time",
		"label,start\nx,42941.4076":                          "count of days",
		"label,protocol\nx,http":                             "not an IP protocol",
		"label,proto,dport\nx,icmp,8":                        "has no ports",
		"label,start,end\nx,20,10":                           "is not after its start",
		"label,end\nx,2017-07-05":                            "without a time of day",
		"label,start\nx,5/7/2017 9:00":                       "--date-order",
		"label,start,end\nx,13/7/2017 9:00Z,7/14/2017 9:00Z": "not in the date order",
		"- label: x\n  start: 2017-07-05 09:47:00":           `s:1: start "2017-07-05 09:47:00" has no time zone`,
		"- label: x\n  dts: ::1":                             `s:2: unknown key "dts"`,
		"- label: x\n  src: ::1\n  src: ::2":                 "already defined",
		"- label: x\n  src: {a: b}":                          "s:2: src takes plain values",
		"version: 2\nrules:\n- label: x":                     "version 2",
		"- label: x\n src: [":                                "not valid YAML",
	} {
		if _, err := schedule.Parse("s", text, stamp.Parser{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %q", text, err, want)
		}
	}
}
