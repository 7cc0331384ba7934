package test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"net/netip"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/packet"
	"weir/infer/alert"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testenv"
	"weir/internal/testpacket"
)

var sharedFloods = map[string]string{
	"stopddos/pkt.TCP.synflood.spoofed.pcap": "10.10.10.10", "stopddos/amp.TCP.reflection.SYNACK.pcap": "10.10.10.10",
	"stopddos/amp.UDP.isakmp.pcap": "10.10.10.10", "stopddos/amp.dns.RRSIG.fragmented.pcap": "10.10.10.10",
	"lucid/CIC-DDoS-2019-SynFlood.pcap": "192.168.50.4", "ddosgrid/synflood.pcap": "10.0.1.12",
}

func stdoutOf(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return out
}

func alertsOf(t *testing.T, args ...string) (alerts []alert.Alert) {
	t.Helper()
	for line := range bytes.Lines(stdoutOf(t, testenv.Weir(t), append([]string{"detect"}, args...)...)) {
		var a alert.Alert
		if err := json.Unmarshal(line, &a); err != nil {
			t.Fatal(err)
		}
		alerts = append(alerts, a)
	}
	if len(alerts) == 0 {
		t.Fatalf("detect %v gives no alert", args)
	}
	return alerts
}

// tcpdumpTimes returns when the packets came that a filter matches.
func tcpdumpTimes(t *testing.T, file, filter string) (times []time.Time) {
	t.Helper()
	for line := range bytes.Lines(stdoutOf(t, testenv.Tool(t, "tcpdump"), "-nqtt", "-r", file, filter)) {
		var seconds, micros int64
		if _, err := fmt.Sscanf(string(line), "%d.%d", &seconds, &micros); err == nil {
			times = append(times, time.Unix(seconds, 1000*micros))
		}
	}
	return times
}

func nftAccepts(t *testing.T, rules ...string) {
	t.Helper()
	table := "table inet weir {\nchain c {\n" + strings.Join(rules, "\n") + "\n}\n}\n"
	// Even a check talks to the kernel, which a namespace of its own allows.
	stdoutOf(t, testenv.Tool(t, "unshare"), "-rn", testenv.Tool(t, "nft"), "-c", "-f", testpacket.File(t, "rules.nft", []byte(table)))
}

func TestSharedFloodsNameTheirVictimAlsoThroughKafka(t *testing.T) {
	b, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	for name, victim := range sharedFloods {
		file, topic := filepath.Join(testenv.Captures(t), "attack", name), filepath.Base(name)
		for _, a := range alertsOf(t, file) {
			if a.Target.String() != victim {
				t.Errorf("%s names %v", name, a.Target)
			}
		}
		stdoutOf(t, testenv.Weir(t), "replay", file, "--to", b.Location(topic+"?partitions=4"))
		stdoutOf(t, testenv.Weir(t), "detect", b.Location(topic), "--until-end", "--workers", "3", "--sink", b.Location(topic+".alerts"))
		at, err := kafka.Parse(b.Location(topic + ".alerts"))
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		if err := kafka.Read(t.Context(), at, false, func(value []byte) error {
			got = append(append(got, value...), '\n')
			return nil
		}); err != nil {
			t.Fatal(err)
		}
		if want := stdoutOf(t, testenv.Weir(t), "detect", file, "--workers", "1"); !bytes.Equal(got, want) {
			t.Errorf("%s gives\n%s\nand through Kafka\n%s", name, want, got)
		}
	}
}

func TestAModelOfEitherViewNamesTheVictimsThatItLearned(t *testing.T) {
	dir, weir := t.TempDir(), testenv.Weir(t)
	flood := filepath.Join(testenv.Captures(t), "attack", "lucid", "CIC-DDoS-2019-SynFlood.pcap")
	schedule := testpacket.File(t, "schedule.csv", []byte("label,src,dst\nsyn,172.16.0.5,192.168.50.4\n"))
	benign := filepath.Join(testenv.Captures(t), "benign", "nfstream")
	stdoutOf(t, weir, "extract", flood, filepath.Join(benign, "1kxun.pcap"), filepath.Join(benign, "skype.pcap"), filepath.Join(benign, "pps.pcap"), "--labels", schedule, "-o", dir+"/set")
	for _, view := range []string{"windows", "flows"} {
		stdoutOf(t, weir, "train", dir+"/set", "--view", view, "-o", dir+"/"+view+".onnx")
		for _, a := range alertsOf(t, flood, "--model", dir+"/"+view+".onnx") {
			if a.Target.String() != "192.168.50.4" || !slices.Contains(a.Vectors, "syn") {
				t.Errorf("the model of %s names %v for %v", view, a.Target, a.Vectors)
			}
		}
	}
}

func TestTcpdumpConfirmsTheFingerprintsOfSharedFloods(t *testing.T) {
	for name, victim := range sharedFloods {
		file := filepath.Join(testenv.Captures(t), "attack", name)
		alerts := alertsOf(t, file)
		for _, a := range []alert.Alert{alerts[0], alerts[len(alerts)-1]} {
			count := func(filter string) float64 {
				return float64(len(slices.DeleteFunc(tcpdumpTimes(t, file, filter), func(at time.Time) bool { return at.Before(a.FirstSeen) || !at.Before(a.LastSeen) })))
			}
			// One of these captures holds the victim's ordinary TCP too.
			all, attack := "dst host "+victim, "dst host "+victim
			if strings.Contains(name, "RRSIG") {
				attack += " and udp"
			}
			f, samples := a.Fingerprint, min(float64(a.Totals.Packets)/4, 300)
			share, coverage := count(f.Tcpdump)/count(all), count("("+f.Tcpdump+") and "+attack)/count(attack)
			t.Logf("%s, %s: coverage %.3f, by tcpdump %.3f; share %.3f, by tcpdump %.3f", name, a.Event, f.Coverage, coverage, f.Share, share)
			if within := 1 / math.Sqrt(samples); math.Abs(f.Coverage-coverage) > within || math.Abs(f.Share-share) > within {
				t.Errorf("%s: that is off by over %.3f for %q", name, within, f.Tcpdump)
			}
			nftAccepts(t, f.Nftables)
		}
	}
}

// everyMatch returns packets of many shapes, and matches with each kind of condition.
func everyMatch(src, dst, network string) (packets [][]byte, matches []match.Match) {
	p := testpacket.Host(src).To(testpacket.Host(dst))
	back := testpacket.Host(dst).To(testpacket.Host(src))
	packets = [][]byte{p.SYN().IP(), p.SYN().ACK().IP(), p.IP(), p.ACK().Data(500).IP(), p.UDP(60).IP(), back.UDP(60).IP(), p.Carry(packet.GRE, make([]byte, 20)).IP()}
	packets = append(packets, p.UDP(3000).Fragments(1200)...)
	tcp, udp := match.Protocols{packet.TCP}, match.Protocols{packet.UDP}
	matches = []match.Match{
		{}, {Protocols: match.Protocols{packet.GRE, packet.TCP}}, {Src: match.Host(p.From.Addr()), Protocols: udp},
		{Protocols: udp, SrcPorts: match.Only(53)}, {Protocols: udp, DstPorts: []match.Range{{Low: 7, High: 7}, {Low: 1024, High: 5000}}},
		{Protocols: tcp, FlagMask: 0x3f, Flags: packet.SYN}, {Protocols: tcp, FlagMask: 0xff},
		{Lengths: match.Only(uint16(len(packets[4])))}, {Lengths: []match.Range{{Low: 512, High: math.MaxUint16}}},
		{Fragment: match.Whole}, {Fragment: match.Fragmented}, {Fragment: match.FirstFragment}, {Protocols: udp, Fragment: match.LaterFragment},
	}
	for _, m := range matches {
		m.Dst = match.Host(p.Dest.Addr())
		matches = append(matches, m)
	}
	for i := range len(matches) / 2 {
		matches[i].Dst = []netip.Prefix{netip.MustParsePrefix(network)}
	}
	return packets, matches
}

var bothFamilies = [][3]string{{"192.0.2.1:53", "198.51.100.20:4000", "198.51.100.0/24"}, {"[2001:db8:1::1]:53", "[2001:db8::20]:4000", "2001:db8::/64"}}

func TestTcpdumpAndNftReadEveryMatch(t *testing.T) {
	for _, family := range bothFamilies {
		packets, matches := everyMatch(family[0], family[1], family[2])
		var records []capture.Record
		for _, ip := range packets {
			frame := testpacket.Framed(ip)
			tagged := slices.Concat(frame[:12], []byte{0x81, 0, 0, 7}, frame[12:])
			for _, frame := range [][]byte{frame, tagged} {
				records = append(records, testpacket.Raw(time.Duration(len(records))*time.Second, capture.Ethernet, frame))
			}
		}
		file := testpacket.File(t, "shapes.pcap", testpacket.Pcap(records...))
		var rules []string
		for _, m := range matches {
			var want []time.Time
			for i := range records {
				if headers, _ := packet.Decode(nil, &records[i]); m.Header(&headers[0]) {
					want = append(want, time.Unix(0, records[i].Time))
				}
			}
			if got := tcpdumpTimes(t, file, m.Tcpdump(2)); len(want) == 0 || !slices.EqualFunc(got, want, time.Time.Equal) {
				t.Errorf("%q matches %d packets, want %d", m.Tcpdump(0), len(got), len(want))
			}
			rules = append(rules, m.Nftables()+" drop")
		}
		nftAccepts(t, rules...)
	}
}

func TestExaBGPReadsEveryMatch(t *testing.T) {
	var routes []string
	for _, family := range bothFamilies {
		_, matches := everyMatch(family[0], family[1], family[2])
		for _, m := range matches {
			routes = append(routes, m.FlowSpec("discard")...)
		}
	}
	config := "neighbor 127.0.0.1 { router-id 127.0.0.2; local-address 127.0.0.2; local-as 1; peer-as 1;\nflow {\n" +
		strings.ReplaceAll(strings.Join(routes, "\n"), "flow route", "route") + "\n}\n}\n"
	stdoutOf(t, testenv.Python(t), "-m", "exabgp", "validate", testpacket.File(t, "exabgp.conf", []byte(config)))
}
