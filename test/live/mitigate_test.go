//go:build linux

package live

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"weir/capture/packet"
	"weir/infer/alert"
	"weir/infer/mitigate"
	"weir/internal/lab"
	"weir/internal/testenv"
)

var (
	victim   = lab.Nth(lab.Servers, 10)
	bareSYNs = lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80}
)

// A site is a routed network with a web server.
type site struct {
	*bench
	*lab.Network
}

func newSite(t *testing.T) *site {
	testenv.Tool(t, "ip")
	testenv.Tool(t, "nft")
	n, err := lab.NewNetwork()
	if err != nil {
		testenv.Missing(t, err.Error())
	}
	t.Cleanup(n.Close)
	s := &site{&bench{T: t, outside: n.Outside, gateway: n.Gateway, dir: t.TempDir()}, n}
	var listener net.Listener
	s.must(n.Inside.Do(func() (err error) { listener, err = net.Listen("tcp4", ":80"); return err }))
	t.Cleanup(func() { listener.Close() })
	go func() {
		_ = http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "%4000s", "") }))
	}()
	return s
}

func eachMethod(t *testing.T, test func(s *site, flags []string)) {
	for method, backend := range map[string]string{mitigate.Nftables: "afpacket", mitigate.XDP: "xdp"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			test(newSite(t), []string{"detect", "-i", "wan", "--backend", backend, "--protect", lab.Servers.String(), "--mitigate", method, "--rule-ttl", "2s"})
		})
	}
}

// meanwhile runs traffic until the test ends, or stop is called.
func (s *site) meanwhile(traffic func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var running sync.WaitGroup
	running.Go(func() { traffic(ctx) })
	stop = func() { cancel(); running.Wait() }
	s.Cleanup(stop)
	return stop
}

func (s *site) flood(f lab.Flood) (stop func()) {
	return s.meanwhile(func(ctx context.Context) { _, _ = s.Flood(ctx, f.Frames(victim, 50_000, 1), 10_000, 3*time.Minute) })
}

// through returns the share of the next attack packets that reach the server.
func (s *site) through() float64 {
	sent, reached := s.Attacked.Count(), s.Reached.Count()
	s.await("more of the flood", func() bool { return s.Attacked.Count() > sent+2000 })
	return float64(s.Reached.Count()-reached) / float64(s.Attacked.Count()-sent)
}

func (s *site) servesClients() {
	s.Helper()
	visitors := lab.Visitors{First: lab.Nth(lab.Clients, 1), Count: 10, Rate: 50, Requests: 2, Path: "/", Patience: time.Minute}
	if requests, served := s.Visit(s.Context(), visitors, victim, 200*time.Millisecond); served != requests || served == 0 {
		s.Errorf("%d of %d requests were served", served, requests)
	}
}

func (b *bench) alerts() (all []*alert.Alert) {
	for line := range strings.Lines(b.read("stdout")) {
		if a, err := alert.Parse([]byte(line)); err == nil {
			all = append(all, a)
		}
	}
	return all
}

func (b *bench) awaitAction(change alert.Change) (found *alert.Action) {
	b.Helper()
	b.await("an action: "+string(change), func() bool {
		for _, a := range b.alerts() {
			if a.Action != nil && a.Action.Change == change {
				found = a.Action
				return true
			}
		}
		return false
	})
	return found
}

func (b *bench) listed() []mitigate.Rule {
	var list struct{ Rules []mitigate.Rule }
	b.must(json.Unmarshal([]byte(b.run("weir", "mitigate", "list", "--json")), &list))
	return list.Rules
}

func TestAFloodIsDroppedAndStillCountedWhileClientsAreServed(t *testing.T) {
	eachMethod(t, func(s *site, flags []string) {
		s.run("nft", "table inet other { chain c { type filter hook forward priority 0; }; }")
		before, allowed := s.run("nft", "list", "ruleset"), lab.Nth(lab.Attackers, 7)
		p := s.start(append(flags, "--allow", allowed.String())...)
		stop := s.flood(bareSYNs)
		added := s.awaitAction(alert.Added)
		s.await("a renewal", func() bool { rules := s.listed(); return len(rules) > 0 && rules[0].Dropped > 0 })
		if s.await("a drop", func() bool { return s.through() == 0 }); !strings.Contains(s.run("weir", "mitigate", "list"), added.Tcpdump) {
			s.Errorf("%+v is not listed", added)
		}
		s.servesClients()
		stop()
		stop = s.flood(lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80, From: allowed})
		s.await("the allowed source's packets", func() bool { return s.through() > 0.9 })
		stop()
		p.stop()
		removed, alerts := s.awaitAction(alert.Removed), s.alerts()
		if counted := alerts[len(alerts)-1].Totals.Packets; removed.Dropped == 0 || counted < removed.Dropped {
			s.Errorf("the rule dropped %d packets, and the incident has %d", removed.Dropped, counted)
		}
		if after := s.run("nft", "list", "ruleset"); after != before || len(s.listed()) > 0 {
			s.Errorf("left behind: %v\n%s", s.listed(), after)
		}
	})
}

func TestRulesEndWithADetectorThatHangsOrDies(t *testing.T) {
	eachMethod(t, func(s *site, flags []string) {
		p := s.start(flags...)
		s.flood(bareSYNs)
		for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
			s.await("a drop", func() bool { return s.through() == 0 })
			s.must(p.Process.Signal(signal))
			s.await("the rule's expiry", func() bool { return s.through() > 0.9 && len(s.listed()) == 0 })
			_ = p.Process.Signal(syscall.SIGCONT)
		}
		if s.run("weir", "mitigate", "clear"); s.run("nft", "list", "ruleset") != "" {
			s.Error("clear has left a dead detector's table")
		}
	})
}

func TestClearRemovesARuleForGood(t *testing.T) {
	eachMethod(t, func(s *site, flags []string) {
		s.start(append(flags, "--rule-ttl", "1h")...)
		s.flood(bareSYNs)
		added := s.awaitAction(alert.Added)
		s.refuses("no rule \"r0\" is in force", "weir", "mitigate", "clear", "r0")
		s.run("weir", "mitigate", "clear", added.Rule)
		if removed := s.awaitAction(alert.Removed); removed.Reason != "it was cleared" {
			s.Error(removed)
		}
		for range 8 { // over a second, in which the detector looks again
			s.through()
		}
		if s.through() < 0.5 || len(s.listed()) > 0 {
			s.Errorf("the flood is dropped again: %v", s.listed())
		}
	})
}

func TestAFloodInAClientsNameDoesNotCutItOff(t *testing.T) {
	s := newSite(t)
	s.start("detect", "-i", "wan", "--protect", lab.Servers.String(), "--mitigate", "nftables")
	s.servesClients()
	s.flood(lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80, Size: 20, From: lab.Nth(lab.Clients, 1)})
	s.await("a refusal", func() bool { return s.logged("may be forged") > 0 })
	if rules := s.listed(); len(rules) > 0 {
		t.Errorf("%+v", rules)
	}
}

func TestARealSourceIsDropped(t *testing.T) {
	s, bot := newSite(t), lab.Nth(lab.Attackers, 1)
	s.start("detect", "-i", "wan", "--protect", lab.Servers.String(), "--mitigate", "nftables")
	s.meanwhile(func(ctx context.Context) {
		s.Visit(ctx, lab.Visitors{First: bot, Count: 1, Rate: 1000, Requests: 1, Path: "/", Patience: 200 * time.Millisecond}, victim, 3*time.Minute)
	})
	s.await("a rule for the source", func() bool { return strings.Contains(s.read("stdout"), "have proved real") })
	s.servesClients()
}

func TestAGroupMitigatesWhatAProbeSeesAndNoBacklog(t *testing.T) {
	s, topic := newSite(t), "kafka://127.0.0.1:9092/packets?timeout=1m"
	s.spawn(s.gateway, "log", "weir", "broker", "--listen", "127.0.0.1:9092")
	s.run("weir", "simulate", "-o", "old.pcap", "--vectors", "syn_flood", "--duration", "20s")
	s.run("weir", "replay", "old.pcap", "--to", topic)
	detect := []string{"weir", "detect", topic, "--protect", "0.0.0.0/0,::/0", "--mitigate", "nftables"}
	s.refuses("acts on live traffic only", append(detect, "--until-end")...)
	if out := s.run(append(detect, "--until-end", "--dry-run")...); !strings.Contains(out, `"dry_run":true`) {
		t.Errorf("a dry run on stored traffic shows no rule: %s", out)
	}
	p := s.spawn(s.gateway, "stdout", append(detect, "--group", "g", "--state", "checkpoints")...)
	s.await("the backlog's alert", func() bool { return s.logged("the traffic is not live") > 0 })
	s.start("capture", "-i", "wan", "--to", topic)
	s.flood(bareSYNs)
	if added := s.awaitAction(alert.Added); !added.Match.Dst[0].Contains(victim) {
		t.Errorf("the first action is %v", added)
	}
	s.await("a drop", func() bool { return s.through() == 0 })
	if p.stop(); s.run("nft", "list", "ruleset") != "" {
		t.Error("a rule outlives its member")
	}
}

func TestAlertsTellOfKernelDrops(t *testing.T) {
	s := newSite(t)
	p := s.start("detect", "-i", "wan", "--snaplen", "0", "--ring", "8MiB")
	s.flood(lab.Flood{Protocol: packet.UDP, DstPort: 80, Size: 1400})
	s.await("an alert", func() bool { return len(s.alerts()) > 0 })
	s.must(p.Process.Signal(syscall.SIGSTOP))
	for range 5 {
		s.through()
	}
	s.must(p.Process.Signal(syscall.SIGCONT))
	s.await("a warning", func() bool { return s.logged("the kernel has dropped packets") > 0 })
	if p.stop(); s.alerts()[len(s.alerts())-1].CaptureDrops == 0 {
		t.Error(s.read("stdout"))
	}
}

const exaBGPConfig = `process p { run %s; encoder json; }
neighbor %s { router-id %s; local-address %[3]s; local-as 65000; peer-as 65000; %s
	family { ipv4 flow; ipv6 flow; }
	api { processes [ p ]; %s }
}`

func TestExaBGPAnnouncesRulesAndWithdrawsThoseOfADeadDetector(t *testing.T) {
	s := newSite(t)
	exaBGP := func(h *lab.Host, name string, values ...any) {
		s.must(os.WriteFile(s.path(name), fmt.Appendf(nil, exaBGPConfig, values...), 0o600))
		s.spawn(h, "log", "env", "exabgp_daemon_user=root", "exabgp_daemon_drop=false", "exabgp_api_cli=false", testenv.Tool(t, "exabgp"), "server", s.path(name))
	}
	s.must(os.WriteFile(s.path("record"), []byte("#!/bin/sh\ncat >> "+s.path("received")+"\n"), 0o700))
	exaBGP(s.Inside, "router.conf", s.path("record"), "192.0.2.5", "192.0.2.6", "passive true; listen 179;", "receive { parsed; update; }")
	exaBGP(s.gateway, "weir.conf", testenv.Weir(t)+" mitigate exabgp --rules "+s.path("rules"), "192.0.2.6", "192.0.2.5", "", "")
	received := func(kind string, words ...string) func() bool {
		return func() bool {
			var lines string
			for line := range strings.Lines(s.read("received")) {
				if strings.Contains(line, `"`+kind+`"`) {
					lines += line
				}
			}
			return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(lines, word) })
		}
	}

	// Beside a detector's rule, one with every kind of condition.
	written := mitigate.Rule{Version: 1, ID: "r0000000006", Method: mitigate.FlowSpec, Effect: alert.Limit, LimitBytes: 125_000, Expires: time.Now().Add(time.Hour)}
	s.must(json.Unmarshal([]byte(`{"dst": ["2001:db8::/64"], "src": ["2001:db8:1::1/128"], "protocol": "tcp", "src_port": ["1-9"], "dst_port": ["80", "443"],
		"tcp_flag_mask": 63, "tcp_flags": 24, "length": ["128-65535"], "fragment": "none"}`), &written.Match))
	s.must(mitigate.Book(s.path("rules")).Put(&written))
	p := s.start("detect", "-i", "wan", "--protect", lab.Servers.String(), "--mitigate", "flowspec", "--rule-ttl", "2s", "--allow", "198.18.0.0/24")
	s.flood(bareSYNs)
	s.await("the announcements", received("announce", "10.0.0.10/32", "198.18.0.0/24", "rate-limit:0", "2001:db8:1::1/128", "rate-limit:125000"))
	p.kill()
	s.await("the withdrawals", received("withdraw", "packet-length", "198.18.0.0/24"))
	s.run("weir", "mitigate", "clear")
	s.await("the cleared rule's withdrawal", received("withdraw", "2001:db8:1::1/128"))
}

func TestMitigationRefusesWhatIsUnsafe(t *testing.T) {
	b := newBench(t)
	for words, flags := range map[string]string{
		"needs --protect":             "-i wan --mitigate nftables",
		"acts on live traffic only":   "x.pcap --protect 10.0.0.0/8 --mitigate nftables",
		"needs -i with --backend xdp": "-i wan --protect 10.0.0.0/8 --mitigate xdp",
		"none of nftables":            "-i wan --protect 10.0.0.0/8 --mitigate iptables",
		"go with --mitigate":          "-i wan --blackhole 1Mpps",
		"is no rate":                  "-i wan --protect 10.0.0.0/8 --mitigate nftables --blackhole 0",
		"--rule-ttl must be":          "-i wan --protect 10.0.0.0/8 --mitigate nftables --rule-ttl 0",
		"--allow: ":                   "-i wan --protect 10.0.0.0/8 --mitigate nftables --allow missing.txt",
	} {
		b.refuses(words, strings.Fields("weir detect "+flags)...)
	}
	b.refuses("CAP_NET_ADMIN", testenv.Tool(t, "setpriv"), "--bounding-set", "-all,+net_raw", testenv.Weir(t), "detect", "-i", "wan", "--protect", "10.0.0.0/8", "--mitigate", "nftables")
}
