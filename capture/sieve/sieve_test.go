package sieve_test

import (
	"bytes"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/sieve"
	"weir/internal/testenv"
	. "weir/internal/testpacket"
)

const ms = time.Millisecond

func sift(t *testing.T, o sieve.Options, skipped map[string]int64, records ...capture.Record) []capture.Record {
	t.Helper()
	source, err := o.Apply(Source(2, records...))
	if err != nil {
		t.Fatal(err)
	}
	all, err := Drain(t.Context(), source)
	if got := source.Report().Skipped; err != nil || !maps.Equal(got, skipped) {
		t.Fatalf("skipped %v, want %v; error %v", got, skipped, err)
	}
	return all.Records
}

func TestCopiesGoAndRetransmissionsStay(t *testing.T) {
	for _, p := range []Packet{Client.To(Server).ACK().Data(100), Host("[2001:db8::1]:1").To(Host("[2001:db8::2]:80")).ACK().Data(100)} {
		routed, again := p, p
		routed.TTL, again.ID = p.TTL-1, p.ID+1
		tagged := Raw(ms/2, capture.Ethernet, Ethernet(0x8100, []byte{0, 9}, p.Frame()[12:14], routed.IP()))
		got := sift(t, sieve.Options{Dedup: true}, map[string]int64{"duplicate": 3},
			At(0, p), At(0, p), tagged, At(ms, p.Seq(100)), At(200*ms, again), At(200*ms, again))
		if len(got) != 3 || got[2].Time != Epoch.Add(200*ms).UnixNano() {
			t.Errorf("%d packets stayed", len(got))
		}
	}
}

func TestAFloodOfLikePacketsIsNotDroppedWhole(t *testing.T) {
	sift(t, sieve.Options{Dedup: true}, map[string]int64{"duplicate": 75}, slices.Repeat([]capture.Record{At(0, Client.To(Server).UDP(9))}, 100)...)
}

func TestOnlyTunnelsToAMirrorAreStripped(t *testing.T) {
	inner := Client.To(Server).UDP(1400)
	to := func(addr string) Packet {
		return Host("10.0.0.1:0").To(Host(addr+":0")).Carry(packet.GRE, []byte("\x00\x00\x88\xbe"), inner.Frame())
	}
	pieces, other, direct := to("10.0.0.2").Fragments(1000), to("10.0.0.3"), Client.To(Host("10.0.0.2:22")).SYN()
	got := sift(t, sieve.Options{Mirrors: []netip.Addr{netip.MustParseAddr("10.0.0.2")}}, map[string]int64{"mirror_fragment": 1},
		At(0, to("10.0.0.2")), At(0, other), At(0, direct), Raw(0, capture.Raw, pieces[1]), Raw(0, capture.Raw, pieces[0]))
	if !slices.EqualFunc(got, [][]byte{inner.Frame(), other.Frame(), direct.Frame(), inner.Frame()[:996]}, func(r capture.Record, want []byte) bool { return bytes.Equal(r.Data, want) }) {
		t.Fatalf("got %v", got)
	}
	if headers, _ := packet.Decode(nil, &got[3]); headers[0].Payload != 1400 {
		t.Errorf("the fragmented one has %d bytes of payload", headers[0].Payload)
	}
}

func TestFilter(t *testing.T) {
	testenv.Tool(t, "tcpdump") // which brings libpcap
	sliced := At(0, Client.To(Server).ACK().Data(1400))
	sliced.Data = sliced.Data[:60]
	records := []capture.Record{At(0, Client.To(Server).SYN()), sliced, Raw(0, capture.Raw, Client.To(Server).UDP(9).IP())}
	for expression, kept := range map[string]int64{"tcp[tcpflags] & tcp-syn != 0": 1, "greater 1000": 1, "port 80 and not tcp": 1, "src net 192.0.2.0/24 and less 99": 2, "-ip[8] = 5": 0} {
		sift(t, sieve.Options{Filter: expression}, map[string]int64{"filtered": 3 - kept}, records...)
	}
	if _, err := (sieve.Options{Filter: "port and"}).Apply(Source(1)); !strings.Contains(fmt.Sprint(err), "syntax error") {
		t.Errorf("got %v", err)
	}
}
