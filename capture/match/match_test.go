package match_test

import (
	"encoding/json"
	"net/netip"
	"testing"

	"weir/capture/match"
	"weir/capture/packet"
)

func TestConditions(t *testing.T) {
	synAck := packet.Header{Length: 60, Flags: packet.SYN | packet.ACK, Traits: packet.FirstFragment, Tuple: packet.Tuple{
		Src: packet.AddrOf(netip.MustParseAddr("192.0.2.10")), Dst: packet.AddrOf(netip.MustParseAddr("198.51.100.20")),
		SrcPort: 8, DstPort: 80, Protocol: packet.TCP,
	}}
	ping := synAck
	ping.Protocol, ping.Traits = packet.ICMP, 0
	for text, want := range map[string][2]bool{
		`{}`: {true, true},
		`{"src":["10.0.0.0/8","192.0.2.0/24"],"dst":["198.51.100.20/32"]}`: {true, true},
		`{"dst":["::/0"]}`:                      {false, false},
		`{"protocol":"icmp 99"}`:                {false, true},
		`{"src_port":["8"]}`:                    {true, false},
		`{"dst_port":["1-79","81-90"]}`:         {false, false},
		`{"tcp_flag_mask":2,"tcp_flags":2}`:     {true, false},
		`{"tcp_flag_mask":18,"tcp_flags":2}`:    {false, false},
		`{"length":["40-60"]}`:                  {true, true},
		`{"length":["61"]}`:                     {false, false},
		`{"fragment":"none"}`:                   {false, true},
		`{"fragment":"any"}`:                    {true, false},
		`{"fragment":"later"}`:                  {false, false},
		`{"protocol":"tcp","fragment":"first"}`: {true, false},
	} {
		var m match.Match
		if err := json.Unmarshal([]byte(text), &m); err != nil {
			t.Fatal(err)
		}
		if got := [2]bool{m.Header(&synAck), m.Header(&ping)}; got != want || m.All() != (text == "{}") {
			t.Errorf("%s: %v, want %v", text, got, want)
		}
		if again, err := json.Marshal(m); err != nil || string(again) != text {
			t.Errorf("%s is written as %s, %v", text, again, err)
		}
	}
}

func TestParsePrefixes(t *testing.T) {
	for text, want := range map[string]string{
		"ANY": "", "192.0.2.77/24": "192.0.2.0/24", "::ffff:192.0.2.1; [2001:DB8::1]": "192.0.2.1 2001:db8::1",
		"::ffff:192.0.2.0/120": "192.0.2.0/24", "192.0.2.1 to 192.0.2.3": "192.0.2.1 192.0.2.2/31",
	} {
		if got, err := match.ParsePrefixes(text); err != nil || match.FormatPrefixes(got) != want {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"192.0.2", "192.0.2.0/33", "example.org", "192.0.2.9-192.0.2.1", "010.0.0.1"} {
		if got, err := match.ParsePrefixes(text); err == nil {
			t.Errorf("%q is read as %v", text, got)
		}
	}
}
