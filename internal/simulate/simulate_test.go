package simulate_test

import (
	"bytes"
	"context"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/capture/match"
	"weir/capture/packet"
	"weir/internal/simulate"
	"weir/internal/testenv"
	"weir/label"
)

type failer interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func plan(t failer, o simulate.Options) *simulate.Simulation {
	t.Helper()
	s, err := simulate.New(o)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// run calls each for every frame and its outermost header.
func run(t failer, s *simulate.Simulation, each func(*capture.Record, *packet.Header)) {
	t.Helper()
	var headers []packet.Header
	for block := new(capture.Block); s.Read(context.Background(), block) == nil; {
		for i := range block.Records {
			if headers, _ = packet.Decode(headers[:0], &block.Records[i]); len(headers) == 0 {
				t.Fatalf("frame %x does not decode", block.Records[i].Data)
			}
			each(&block.Records[i], &headers[0])
		}
	}
}

func TestSeedDecidesTheBytes(t *testing.T) {
	file := func(seed uint64) []byte {
		var b bytes.Buffer
		if err := plan(t, simulate.Options{Seed: seed, Scenario: "campus", Packets: 20_000}).WritePcap(t.Context(), &b); err != nil {
			t.Fatal(err)
		}
		return b.Bytes()
	}
	if first := file(1); !bytes.Equal(first, file(1)) || bytes.Equal(first, file(2)) {
		t.Error("the same seed must give the same file, and another seed another")
	}
}

func TestPacketsAreInOrderAndAddUp(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		o := simulate.Options{
			Seed:     rapid.Uint64().Draw(t, "seed"),
			Scenario: rapid.SampledFrom(simulate.Scenarios()).Draw(t, "scenario"),
			Duration: time.Duration(rapid.IntRange(1, 3).Draw(t, "seconds")) * time.Second,
			Packets:  rapid.Int64Range(1, 5000).Draw(t, "packets"),
			Snaplen:  rapid.SampledFrom([]int{0, 96, simulate.MaxSnaplen}).Draw(t, "snaplen"),
		}
		s, last := plan(t, o), int64(0)
		var seen simulate.Totals
		run(t, s, func(rec *capture.Record, h *packet.Header) {
			if rec.Time < last || len(rec.Data) > int(rec.Wire) || o.Snaplen > 0 && len(rec.Data) != min(o.Snaplen, int(rec.Wire)) {
				t.Fatalf("frame of %d bytes, %d kept, at %d after %d", rec.Wire, len(rec.Data), rec.Time, last)
			}
			last = rec.Time
			seen.Packets++
			seen.IPBytes += int64(h.Length)
		})
		if seen != s.Totals() || seen.Packets > o.Packets {
			t.Fatalf("decoded %+v, reported %+v", seen, s.Totals())
		}
	})
}

// Gopacket rebuilds each frame from its parsed layers, with lengths and checksums of its own.
func TestFramesAgreeWithGopacket(t *testing.T) {
	s := plan(t, simulate.Options{Seed: 3, Scenario: "campus", Duration: 2 * time.Second, Snaplen: simulate.MaxSnaplen, Vectors: []string{"icmp_flood", "syn_flood"}})
	checked := map[gopacket.LayerType]int{}
	run(t, s, func(rec *capture.Record, h *packet.Header) {
		if h.Traits&(packet.FirstFragment|packet.LaterFragment|packet.Outer) != 0 || h.Protocol == packet.ESP {
			return
		}
		all := gopacket.NewPacket(rec.Data, layers.LayerTypeEthernet, gopacket.NoCopy).Layers()
		top := all[2]
		if checked[top.LayerType()]++; checked[top.LayerType()]%7 != 0 {
			return
		}
		if summed, ok := top.(interface {
			SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
		}); ok {
			_ = summed.SetNetworkLayerForChecksum(all[1].(gopacket.NetworkLayer))
		}
		rebuilt := gopacket.NewSerializeBuffer()
		err := gopacket.SerializeLayers(rebuilt, gopacket.SerializeOptions{ComputeChecksums: true, FixLengths: true},
			all[0].(gopacket.SerializableLayer), all[1].(gopacket.SerializableLayer), top.(gopacket.SerializableLayer), gopacket.Payload(top.LayerPayload()))
		if err != nil || !bytes.Equal(rebuilt.Bytes(), rec.Data) {
			t.Fatalf("%v\n got %x\nwant %x", err, rec.Data, rebuilt.Bytes())
		}
	})
	if checked[layers.LayerTypeTCP] < 100 || checked[layers.LayerTypeUDP] < 100 || len(checked) < 3 {
		t.Errorf("too little was checked: %v", checked)
	}
}

func TestEveryVectorReachesItsVictimAndIsLabelled(t *testing.T) {
	for i, vector := range simulate.Vectors() {
		s := plan(t, simulate.Options{Seed: uint64(i), Scenario: "lab", Duration: 20 * time.Second, Vectors: []string{vector}})
		rules, matched := s.Rules(), 0
		if len(rules) != 1 || rules[0].Label != vector {
			t.Fatalf("%s has the rules %+v", vector, rules)
		}
		from, to := rules[0].Span()
		run(t, s, func(_ *capture.Record, h *packet.Header) {
			switch {
			case !rules[0].Header(h):
			case h.Time < from || h.Time >= to:
				t.Fatalf("%s sends outside the time of its rule", vector)
			default:
				matched++
			}
		})
		if matched < 100 {
			t.Errorf("the rule of %s matches %d packets", vector, matched)
		}
	}
}

func TestEveryAttackersPacketMeetsARule(t *testing.T) {
	attackers := match.Match{Src: []netip.Prefix{netip.MustParsePrefix("128.0.0.0/2"), netip.MustParsePrefix("2400::/12")}}
	for seed := range uint64(12) {
		s := plan(t, simulate.Options{Seed: seed, Scenario: "lab", Duration: 5 * time.Second})
		rules := s.Rules()
		run(t, s, func(_ *capture.Record, h *packet.Header) {
			if attackers.Header(h) && !slices.ContainsFunc(rules, func(r label.Rule) bool {
				from, to := r.Span()
				return from <= h.Time && h.Time < to && r.Header(h)
			}) {
				t.Fatalf("seed %d: no rule holds %v to %v at %v", seed, h.Src, h.Dst, time.Unix(0, h.Time).UTC())
			}
		})
	}
}

func TestOneWayTapsSeeOneWay(t *testing.T) {
	for _, tap := range []string{"inbound", "outbound"} {
		s := plan(t, simulate.Options{Tap: tap, Duration: 5 * time.Second})
		run(t, s, func(_ *capture.Record, h *packet.Header) {
			local := func(a packet.Addr) bool { return a.IP().IsPrivate() || a.Hi>>32 == 0x20010db8 }
			if tap == "inbound" && !local(h.Dst) || tap == "outbound" && !local(h.Src) {
				t.Fatalf("an %s tap saw %v to %v", tap, h.Src, h.Dst)
			}
		})
		if s.Totals().Packets == 0 || (len(s.Rules()) > 0) != (tap == "inbound") {
			t.Errorf("%s: %d packets and %d rules", tap, s.Totals().Packets, len(s.Rules()))
		}
	}
}

func TestSave(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "traffic.pcap")
	save := func(overwrite bool) error {
		return plan(t, simulate.Options{Duration: 2 * time.Second}).Save(t.Context(), path, overwrite)
	}
	if err := save(false); err != nil {
		t.Fatal(err)
	}
	rules, err := label.Load(filepath.Join(dir, "traffic.labels.csv"), label.Options{})
	if err != nil || len(rules.Manifest().Rules) != 4 {
		t.Fatalf("the labels load as %v, %v", rules, err)
	}
	if err := save(false); err == nil || !strings.Contains(err.Error(), "--overwrite") {
		t.Errorf("saving again gave %v", err)
	}
	if err := save(true); err != nil {
		t.Error(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("the folder holds %v", entries)
	}
}

func TestAPeacefulCapturesLabelsLoad(t *testing.T) {
	path := filepath.Join(t.TempDir(), "peace.pcap")
	if err := plan(t, simulate.Options{Duration: time.Second, Tap: "outbound"}).Save(t.Context(), path, false); err != nil {
		t.Fatal(err)
	}
	if _, err := label.Load(simulate.LabelsPath(path), label.Options{}); err != nil {
		t.Error(err)
	}
}

func TestACaptureCutShortHasNoLaterRules(t *testing.T) {
	s := plan(t, simulate.Options{Packets: 100})
	if err := s.WritePcap(t.Context(), io.Discard); err != nil || len(s.Rules()) != 0 {
		t.Errorf("error %v, rules %v", err, s.Rules())
	}
}

func TestBadOptionsAreRefusedByName(t *testing.T) {
	for flag, o := range map[string]simulate.Options{
		"--scenario": {Scenario: "moon"},
		"--tap":      {Tap: "sideways"},
		"--vectors":  {Vectors: []string{"syn"}},
		"--duration": {Duration: -time.Second},
		"--packets":  {Packets: -1},
		"--snaplen":  {Snaplen: 3},
	} {
		if _, err := simulate.New(o); err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%s: %v", flag, err)
		}
	}
}

func BenchmarkRandomNetworks(b *testing.B) {
	var packets int64
	for seed := uint64(0); b.Loop(); seed++ {
		s := plan(b, simulate.Options{Seed: seed, Scenario: "random"})
		if err := s.WritePcap(b.Context(), io.Discard); err != nil {
			b.Fatal(err)
		}
		packets += s.Totals().Packets
	}
	b.ReportMetric(float64(packets)/b.Elapsed().Seconds(), "packets/s")
}
