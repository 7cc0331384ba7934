package label_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"weir/capture/match"
	"weir/capture/packet"
	"weir/features/tag"
	"weir/internal/testenv"
	"weir/label"
)

var (
	origin    = time.Unix(1_500_000_000, 0)
	addresses = rapid.Map(rapid.SampledFrom([]string{
		"10.0.0.1", "10.0.0.2", "10.0.0.130", "10.1.0.1", "255.255.255.255", "0.0.0.0", "2001:db8::1", "2001:db8::2", "::1", "ff02::1",
	}), netip.MustParseAddr)
	ports   = rapid.Uint16Range(0, 3)
	headers = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) packet.Header {
		return packet.Header{Time: origin.Add(time.Duration(rapid.IntRange(0, 400).Draw(t, "time")) * time.Second / 2).UnixNano(), Tuple: packet.Tuple{
			Src: packet.AddrOf(addresses.Draw(t, "src")), Dst: packet.AddrOf(addresses.Draw(t, "dst")),
			SrcPort: ports.Draw(t, "sport"), DstPort: ports.Draw(t, "dport"),
			Protocol: rapid.SampledFrom([]uint8{packet.TCP, packet.UDP, packet.ICMP}).Draw(t, "protocol"),
		}}
	}), 20, 300)
)

func drawRule(t *rapid.T) label.Rule {
	prefixes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) netip.Prefix {
		a := addresses.Draw(t, "address")
		return netip.PrefixFrom(a, a.BitLen()-rapid.IntRange(0, a.BitLen()).Draw(t, "bits")).Masked()
	}), 0, 2)
	ranges := rapid.SliceOfN(rapid.SampledFrom([]match.Range{{Low: 0, High: 1}, {Low: 1, High: 1}, {Low: 2, High: 65535}}), 0, 2)
	r := label.Rule{Label: "x"}
	if rapid.Bool().Draw(t, "has addresses") {
		r.Src, r.Dst = prefixes.Draw(t, "src"), prefixes.Draw(t, "dst")
	}
	if rapid.Bool().Draw(t, "has ports") {
		r.SrcPorts, r.DstPorts = ranges.Draw(t, "sport"), ranges.Draw(t, "dport")
		r.Protocols = rapid.SliceOfN(rapid.Just[uint8](packet.TCP), 0, 1).Draw(t, "protocol")
	}
	start := rapid.IntRange(0, 200).Draw(t, "start")
	if start > 0 {
		r.Start = origin.Add(time.Duration(start) * time.Second)
	}
	if length := rapid.IntRange(0, 100).Draw(t, "length"); length > 0 {
		r.End = origin.Add(time.Duration(start+length) * time.Second)
	}
	return r
}

func TestIndexAgreesWithTryingEveryRule(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		list, headers := rapid.SliceOfN(rapid.Custom(drawRule), 1, 30).Draw(t, "rules"), headers.Draw(t, "headers")
		rules, err := label.New(list)
		if err != nil {
			t.Fatal(err)
		}
		got, counts := tagged(rules, headers...), make([][3]uint64, len(list))
		for i, h := range headers {
			want, back := tag.Pair{Flow: tag.None, Window: tag.None}, h.Reverse()
			for n, rule := range slices.Backward(list) {
				switch from, to := rule.Span(); {
				case h.Time < from || h.Time >= to:
				case rule.Tuple(&h.Tuple):
					want = tag.Pair{Flow: tag.Tag(n), Window: tag.Tag(n)}
					counts[n][0]++
				case rule.Tuple(&back):
					want.Flow = tag.Tag(n)
					counts[n][1]++
				}
			}
			if got[i] != want {
				t.Fatalf("header %d: tags %v, want %v", i, got[i], want)
			}
			if want.Flow != tag.None {
				counts[want.Flow][2]++
			}
		}
		report, _ := rules.Review()
		for n, r := range report.Rules {
			if got := [3]uint64{r.Packets, r.Replies, r.Labelled}; got != counts[n] {
				t.Fatalf("rule %d: counts %v, want %v", n, got, counts[n])
			}
		}
	})
}

func TestTableAgreesWithTryingEveryRow(t *testing.T) {
	testenv.Check(t, func(r *rapid.T) {
		headers := headers.Draw(r, "headers")
		few := rapid.IntRange(1, 10).Draw(r, "conversations")
		for i := range headers {
			if headers[i].Tuple = headers[i%few].Tuple; headers[i].IsICMP() {
				headers[i].SrcPort, headers[i].DstPort = 0, 0
			}
		}
		text := zeekHeader
		want := slices.Repeat([]string{"unknown default"}, len(headers))
		for n, h := range headers[:len(headers)/2] {
			length, class := rapid.IntRange(0, 60).Draw(r, "length"), rapid.SampledFrom([]string{"Benign", "Malicious"}).Draw(r, "label")
			text += fmt.Sprintf("%.1f\t%v\t%d\t%v\t%d\t%d\t%d\t%s\t-\n", float64(h.Time/1e8)/10, h.Src, h.SrcPort, h.Dst, h.DstPort, h.Protocol, length, class)
			for i, p := range headers {
				if (p.Tuple == h.Tuple || p.Reverse() == h.Tuple) && p.Time >= h.Time && p.Time <= h.Time+int64(length)*1e9 &&
					!strings.HasPrefix(want[i], class) && !strings.HasPrefix(want[i], "Malicious") {
					want[i] = fmt.Sprintf("%s conn.log:%d", class, n+3)
				}
			}
		}
		if got := flows(load(t, "conn.log", text, label.Options{}), headers...); !slices.Equal(got, want) {
			r.Fatalf("got %q, want %q", got, want)
		}
	})
}
