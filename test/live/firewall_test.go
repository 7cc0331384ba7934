//go:build linux

package live

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/bpf"

	"weir/capture/live"
	"weir/capture/packet"
	"weir/infer/alert"
	"weir/infer/mitigate"
	"weir/infer/mitigate/nft"
	"weir/infer/mitigate/xdp"
	"weir/internal/lab"
	"weir/internal/testenv"
	"weir/internal/testpacket"
)

// A gate is a firewall on the gateway's "wan", with a count of the frames that get past it.
type gate struct {
	*bench
	mitigate.Firewall
	passed *lab.Wire
	rules  int
}

func eachFirewall(t *testing.T, test func(*gate)) {
	testenv.Tool(t, "nft")
	for _, method := range []string{mitigate.Nftables, mitigate.XDP} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			g := &gate{bench: newBench(t)}
			g.must(g.gateway.Join("lan", g.gateway, "in"))
			g.run("nft", `table netdev other { chain c { type filter hook ingress device wan priority 0; fwd to lan; }; }`)
			g.must(g.gateway.Do(func() (err error) {
				if method == mitigate.Nftables {
					g.Firewall, err = nft.Open([]string{"wan"})
					return err
				}
				source, err := live.Open(live.Options{Interfaces: []string{"wan"}, Backend: live.XDP})
				if err == nil {
					t.Cleanup(func() { source.Close() })
					g.Firewall, err = xdp.Open(source)
				}
				return err
			}))
			var err error
			g.passed, err = g.gateway.Wire("in", bpf.RetConstant{Val: 1})
			g.must(err)
			test(g)
		})
	}
}

func (g *gate) install(r mitigate.Rule, matchJSON string, life time.Duration) *mitigate.Rule {
	g.Helper()
	g.rules++
	r.ID, r.Expires = fmt.Sprint("r", g.rules), time.Now().Add(life)
	g.must(json.Unmarshal([]byte(matchJSON), &r.Match))
	g.must(g.gateway.Do(func() error { return g.Install(&r) }))
	return &r
}

// passes returns how many frames get through, once a rule has dropped the rest.
func (g *gate) passes(r *mitigate.Rule, frames ...[]byte) int {
	g.Helper()
	passed, dropped := g.passed.Count(), g.Dropped(r)
	g.send(g.outside, "out", frames...)
	g.await("each frame's fate", func() bool { return g.passed.Count()-passed+g.Dropped(r)-dropped == int64(len(frames)) })
	return int(g.passed.Count() - passed)
}

// assortment has frames of both IP versions that differ in every field of a match.
func assortment() (frames [][]byte) {
	for _, ends := range [][2]string{
		{"198.18.0.1:123", "203.0.113.10:80"}, {"198.18.0.2:124", "203.0.113.11:443"}, {"198.18.1.1:65535", "203.0.113.200:81"}, {"198.18.0.1:53", "192.0.2.1:80"},
		{"[2001:db8:1::1]:123", "[2001:db8::10]:80"}, {"[2001:db8:1::2]:53", "[2001:db8::11]:443"}, {"[2001:db8:2::1]:123", "[2001:db8:0:100::1]:80"},
	} {
		p := testpacket.Host(ends[0]).To(testpacket.Host(ends[1]))
		frames = append(frames, p.SYN().Frame(), p.SYN().Data(20).Frame(), p.SYN().ACK().Frame(), p.ACK().Data(600).Frame(), p.Frame(), p.UDP(12).Frame(), p.UDP(440).Frame(),
			p.ICMP(8, 0, 56).Frame(), tagged(p.UDP(440).Frame(), 0x81, 0, 0, 7))
		for _, fragment := range p.UDP(2500).Fragments(1000) {
			frames = append(frames, testpacket.Framed(fragment))
		}
	}
	return append(frames, testpacket.Ethernet(0x0806, make([]byte, 46)))
}

func TestAFirewallDropsJustWhatAMatchSelects(t *testing.T) {
	allowed := []netip.Prefix{netip.MustParsePrefix("198.18.0.2/31"), netip.MustParsePrefix("2001:db8:1::2/128")}
	eachFirewall(t, func(g *gate) {
		for _, dst := range []string{`["203.0.113.10/32"]`, `["203.0.113.0/28", "203.0.113.128/25"]`, `["2001:db8::10/128"]`, `["2001:db8::/56", "2001:db8:0:100::/64"]`} {
			sources := `["198.18.0.1/32", "198.18.0.2/32"]`
			if strings.Contains(dst, ":") {
				sources = `["2001:db8:1::1/128", "2001:db8:1::2/128"]`
			}
			for i, conditions := range []string{
				`"protocol": ""`, `"src": ` + sources, `"protocol": "tcp udp"`, `"protocol": "1 58"`,
				`"protocol": "udp", "src_port": ["123"], "length": ["400-65535"]`, `"protocol": "udp", "src_port": ["53", "123", "124", "65535"]`,
				`"protocol": "tcp", "dst_port": ["80-81"], "tcp_flag_mask": 63, "tcp_flags": 2, "length": ["40", "60"]`, `"protocol": "tcp", "tcp_flag_mask": 63`,
				`"fragment": "none"`, `"fragment": "any"`, `"fragment": "first"`, `"protocol": "udp", "fragment": "later"`,
			} {
				rule := mitigate.Rule{Effect: alert.Drop}
				if i%2 == 1 {
					rule.Allowed = slices.DeleteFunc(slices.Clone(allowed), func(p netip.Prefix) bool { return p.Addr().Is6() != strings.Contains(dst, ":") })
				}
				r := g.install(rule, fmt.Sprintf(`{"dst": %s, %s}`, dst, conditions), time.Hour)
				var hit, spared [][]byte
				for _, record := range whole(assortment()...) {
					if h, _ := packet.Decode(nil, &record); len(h) > 0 && r.Match.Header(&h[0]) && !r.Exempt().Contains(h[0].Src.IP()) {
						hit = append(hit, record.Data)
					} else {
						spared = append(spared, record.Data)
					}
				}
				if leaked, passed := g.passes(r, hit...), g.passes(r, spared...); len(hit) == 0 || leaked > 0 || passed < len(spared) {
					g.Errorf("%s: %d of %d matching frames passed, and %d of %d others", r.Match.Tcpdump(0), leaked, len(hit), passed, len(spared))
				}
				g.must(g.Remove(r))
			}
		}
		if tables := g.run("nft", "list", "tables"); tables != "table netdev other\n" {
			g.Errorf("left in nftables: %s", tables)
		}
	})
}

const toServer = `{"dst": ["203.0.113.10/32"]}`

func TestARuleLapsesUnlessItIsRenewed(t *testing.T) {
	eachFirewall(t, func(g *gate) {
		r, frames := g.install(mitigate.Rule{Effect: alert.Drop}, toServer, 200*time.Millisecond), datagrams(1, 10)
		g.await("the rule's expiry", func() bool { return g.passes(r, frames...) == 1 })
		if time.Until(r.Expires) > 20*time.Millisecond { // the kernel counts in ticks
			g.Error("the rule lapsed early")
		}
		r.Expires = time.Now().Add(time.Hour)
		if g.must(g.Renew(r)); g.passes(r, frames...) != 0 {
			g.Error("the renewed rule does not drop")
		}
	})
}

func TestALimitPassesItsRateAndTheSpared(t *testing.T) {
	eachFirewall(t, func(g *gate) {
		rule, frames := mitigate.Rule{Effect: alert.Limit, Limit: 100}, datagrams(6000, 10)
		for i := 0; i < 4000; i += 2 { // as many ranges as an allowlist and the spared can have
			rule.Spared = append(rule.Spared, netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}))
		}
		r, start := g.install(rule, toServer, time.Hour), time.Now()
		limited := int64(g.passes(r, frames...) - len(rule.Spared))
		if most := r.Burst() + 1 + int64(100*time.Since(start).Seconds()); limited < r.Burst() || limited > most {
			g.Errorf("%d packets passed the limit, want %d to %d", limited, r.Burst(), most)
		}
	})
}

func TestAFirewallHoldsTheMostRules(t *testing.T) {
	eachFirewall(t, func(g *gate) {
		var last *mitigate.Rule
		for i := range mitigate.MaxRules {
			last = g.install(mitigate.Rule{Effect: alert.Limit, Limit: 1}, fmt.Sprintf(`{"dst": ["203.0.113.%d/32"], "src": ["198.18.0.0/24", "198.18.7.0/24"], "protocol": "udp", "dst_port": ["80", "%d"], "length": ["38", "90"]}`, 137-i, 1000+i), time.Hour)
		}
		if passed := g.passes(last, datagrams(200, 10)...); passed > 100 {
			g.Errorf("%d packets of 200 passed the last rule", passed)
		}
	})
}
