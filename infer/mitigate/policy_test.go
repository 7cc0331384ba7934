package mitigate_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/match"
	"weir/infer/alert"
	"weir/infer/mitigate"
	"weir/infer/site"
	"weir/internal/testpacket"
)

const (
	ntp       = `"protocol": "udp", "src_port": ["123"], "length": ["468"]`
	syn       = `"protocol": "tcp", "dst_port": ["80"], "tcp_flag_mask": 63, "tcp_flags": 2`
	bareSYN   = syn + `, "length": ["40"]`
	clientSYN = syn + `, "length": ["60"]`
	web       = `"protocol": "tcp", "dst_port": ["80"]`

	// The witness has seen a bot and a client complete handshakes, and another pretend to.
	bot, client, pretender, stranger = "198.51.100.1", "198.51.100.2", "198.51.100.3", "198.51.100.4"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func from(source string) string { return fmt.Sprintf(`, "src": ["%s/32"]`, source) }

func attack(vector, conditions string) *alert.Alert {
	f := &alert.Fingerprint{Coverage: 1, Share: 0.9, Samples: 500}
	must(0, json.Unmarshal([]byte(`{"dst": ["192.0.2.10/32"], `+conditions+`}`), &f.Match))
	a := &alert.Alert{
		ID: "incident", EventID: "incident-0", Event: alert.Start, Time: time.Now(), FirstSeen: time.Now(), Verdict: alert.DDoS, Vectors: strings.Fields(vector),
		Target: alert.Target{Prefix: f.Match.Dst[0]}, Fingerprint: f, Rate: alert.Rate{Packets: 50_000, Bits: 40e6}, Baseline: &alert.Rate{Packets: 5000},
	}
	for _, p := range f.Match.Src {
		a.Sources = append(a.Sources, alert.Source{Address: p.Addr(), Share: 0.9})
	}
	return a
}

type oneChunk struct {
	capture.Source
	records []capture.Record
}

func (c oneChunk) Next(context.Context) (capture.Chunk, error) {
	return capture.Chunk{Records: c.records}, io.EOF
}

// handshakes has a source open connections, and acknowledge a number that is off by so much.
func handshakes(source string, n int, off uint32) (records []capture.Record) {
	for i := range n {
		caller, server := testpacket.Host(fmt.Sprintf("%s:%d", source, 2000+i)), testpacket.Host("192.0.2.10:80")
		ack := testpacket.At(0, caller.To(server).ACK())
		binary.BigEndian.PutUint32(ack.Data[14+20+8:], 7001+off)
		records = append(records, testpacket.At(0, caller.To(server).SYN()), testpacket.At(0, server.To(caller).SYN().ACK().Seq(7000)), ack)
	}
	return records
}

func witness(records ...[]capture.Record) *mitigate.Witness {
	w := mitigate.NewWitness(oneChunk{records: slices.Concat(records...)})
	_, _ = w.Next(context.Background())
	return w
}

func policy() mitigate.Policy {
	w := witness(handshakes(bot, 100, 0), handshakes(client, 12, 0), handshakes(pretender, 100, 5))
	return mitigate.Policy{Protect: must(site.ParseList("192.0.2.0/25")), Collateral: mitigate.DefaultCollateral, Limit: mitigate.DefaultLimit, Witness: w}
}

func describe(rules []mitigate.Rule) string {
	var words []string
	for _, r := range rules {
		text := fmt.Sprint(r.Effect, " ", r.Match.Nftables())
		if r.Limit > 0 {
			text += fmt.Sprintf(" to %d sparing %d", r.Limit, len(r.Spared))
		}
		words = append(words, strings.NewReplacer("ip daddr 192.0.2.10", "", "meta l4proto ", "", " th dport 80 tcp flags & (fin|syn|rst|psh|ack|urg) ==", "", "  ", " ").Replace(text))
	}
	return strings.Join(strings.Fields(strings.Join(words, "; ")), " ")
}

func TestWhichRulesAnAttackGets(t *testing.T) {
	type change = func(*alert.Alert, *mitigate.Policy)
	harmful := func(a *alert.Alert, _ *mitigate.Policy) { a.Fingerprint.Collateral = 0.1 }
	unknown := func(a *alert.Alert, _ *mitigate.Policy) { a.Baseline = nil }
	allow := func(list string) change {
		return func(_ *alert.Alert, p *mitigate.Policy) { p.Allow = must(site.ParseList(list)) }
	}
	target := func(prefix string) change {
		return func(a *alert.Alert, _ *mitigate.Policy) { a.Target.Prefix = netip.MustParsePrefix(prefix) }
	}
	blackhole := func(packets int64) change {
		return func(_ *alert.Alert, p *mitigate.Policy) { p.Blackhole.Packets = packets }
	}
	const ntpRule = "udp th sport 123 ip length 468"
	for _, c := range []struct {
		name, vector, match string
		change              change
		want                string
	}{
		{"a clean fingerprint drops", "ntp_amplification", ntp, nil, "drop " + ntpRule},
		{"collateral limits", "ntp_amplification", ntp, harmful, "limit " + ntpRule + " to 1000 sparing 2"},
		{"unknown collateral limits", "ntp_amplification", ntp, unknown, "limit " + ntpRule + " to 2499 sparing 2"},
		{"a bare protocol limits", "udp_flood", `"protocol": "udp"`, nil, "limit udp to 100 sparing 2"},
		{"no client sends a bare SYN", "syn_flood", bareSYN, unknown, "drop tcp syn ip length 40"},
		{"clients send SYNs with options", "syn_flood", clientSYN, nil, "limit tcp syn ip length 60 to 100 sparing 2"},
		{"clients above the baseline are no vector", "udp_flood http_flood", clientSYN, nil, ""},
		{"few samples", "syn_flood", bareSYN, func(a *alert.Alert, _ *mitigate.Policy) { a.Fingerprint.Samples = 5 }, ""},

		{"a real source is dropped", "http_flood", web + from(bot), nil, "drop ip saddr " + bot},
		{"a shared one is limited", "http_flood", web + from(bot), harmful, "limit ip saddr " + bot + " to 1000 sparing 0"},
		{"a bystander is left out", "http_flood", web + from(bot), func(a *alert.Alert, p *mitigate.Policy) {
			a.Sources = append(a.Sources, alert.Source{Address: netip.MustParseAddr(client), Share: 0.1})
			p.Witness = witness(handshakes(bot, 100, 0), handshakes(client, 100, 0))
		}, "drop ip saddr " + bot},
		{"a light client that the samples overrate", "http_flood", web + from(client), nil, ""},
		{"many real sources get fewer connections", "http_flood", web, nil, "limit tcp th dport 80 tcp flags & (syn|ack) == syn to 2500 sparing 2"},
		{"but not without a baseline", "http_flood", web, unknown, ""},
		{"blind handshakes prove nothing", "http_flood", web + from(pretender), nil, ""},
		{"nothing is proved without packets", "http_flood", web + from(bot), func(_ *alert.Alert, p *mitigate.Policy) { p.Witness = nil }, ""},
		{"a real address may be forged in other packets", "http_flood udp_flood", web + from(bot), nil, ""},
		{"SYNs in a client's name", "syn_flood", clientSYN + from(client), nil, ""},
		{"bare SYNs in a client's name", "syn_flood", bareSYN + from(client), nil, "drop ip saddr " + client + " tcp syn ip length 40"},
		{"SYNs in a stranger's name", "syn_flood", clientSYN + from(stranger), nil, "limit ip saddr " + stranger + " tcp syn ip length 60 to 100 sparing 0"},

		{"an allowed bot", "http_flood", web + from(bot), allow(bot), ""},
		{"an allowed source", "syn_flood", bareSYN + from(stranger), allow("198.51.100.0/24"), ""},
		{"an allowed target", "syn_flood", bareSYN, allow("192.0.2.10"), ""},
		{"another's target", "syn_flood", bareSYN, target("192.0.2.200/32"), ""},
		{"a partly protected target", "ntp_amplification", ntp, target("192.0.2.0/24"), "drop ip daddr 192.0.2.0/25 " + ntpRule},
		{"a flash crowd", "", bareSYN, func(a *alert.Alert, p *mitigate.Policy) { a.Verdict, p.Blackhole.Packets = alert.FlashCrowd, 1 }, ""},
		{"a blackhole from its rate", "ntp_amplification", ntp, blackhole(50_000), "blackhole"},
		{"and none below it", "ntp_amplification", ntp, blackhole(50_001), "drop " + ntpRule},
	} {
		a, p := attack(c.vector, c.match), policy()
		if c.change != nil {
			c.change(a, &p)
		}
		if rules, declined := p.Rules(a); describe(rules) != c.want {
			t.Errorf("%s: got %q, want %q; declined: %q", c.name, describe(rules), c.want, declined)
		}
	}
}

func TestEveryRuleCarriesTheAllowlist(t *testing.T) {
	p := policy()
	p.Allow, p.Blackhole.Bits = must(site.ParseList("203.0.113.7, 2001:db8::/32")), 1
	if rules, _ := p.Rules(attack("ntp_amplification", ntp)); len(rules) != 1 || match.FormatPrefixes(rules[0].Allowed) != "203.0.113.7" {
		t.Errorf("%+v", rules)
	}
}

func TestForgedHandshakesTakeAClientsProofAway(t *testing.T) {
	w, addr := witness(handshakes(client, 1000, 0), handshakes(client, 30, 9)), netip.MustParseAddr(client)
	if w.Real(addr) || !w.Client(addr) {
		t.Errorf("real: %v, client: %v", w.Real(addr), w.Client(addr))
	}
}

func TestABotIsKnownAmongMoreClientsThanThereIsRoomFor(t *testing.T) {
	var crowd []capture.Record
	for i := range 50_000 {
		crowd = append(crowd, handshakes(fmt.Sprintf("198.18.%d.%d", i>>8, i&255), 1, 0)...)
	}
	if w := witness(crowd, handshakes(bot, 30, 0)); !w.Real(netip.MustParseAddr(bot)) || len(w.Clients(false, time.Now())) != 1000 {
		t.Error("the bot has no place, or the clients none")
	}
}
