package pipeline_test

// Faults that users have reported in other flow meters, each with the right result.

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/packet"
	"weir/features"
	"weir/features/column"
	"weir/internal/pipeline"
	. "weir/internal/testpacket"
)

var up, down = Client.To(Server), Server.To(Client)

func handshake(client, server End) []capture.Record {
	return []capture.Record{
		At(0, client.To(server).SYN().Seq(999)),
		At(10*ms, server.To(client).SYN().ACK().Seq(4999)),
		At(20*ms, client.To(server).ACK().Seq(1000)),
	}
}

func connect(rest ...capture.Record) []capture.Record {
	return append(handshake(Client, Server), rest...)
}

var shaken = row{"fwd_packets": 2, "bwd_packets": 1, "handshake": 3, "handshake_rtt": 20 * ms, "server_rtt": 10 * ms}

func TestCase1OneConnectionIsOneRow(t *testing.T) {
	expect(t, extract(t, connect(
		At(30*ms, up.ACK().Seq(1000).Data(100)),
		At(40*ms, up.FIN().Seq(1100)),
		At(50*ms, down.FIN().Seq(5000)),
		At(60*ms, up.ACK().Seq(1101)),
		At(300*ms, down.FIN().Seq(5000)),
		At(sec, up.SYN().Seq(77777)),
	)...),
		row{"fwd_packets": 5, "bwd_packets": 3, "end_reason": "fin", "fwd_retransmissions": 0, "bwd_retransmissions": 1},
		row{"fwd_packets": 1, "bwd_packets": 0, "end_reason": "end"})
}

func TestCase2DisorderDoesNotSwapTheSides(t *testing.T) {
	got := setup{}.run(t, Source(1, At(100*us, down.SYN().ACK()), At(0, up.SYN()), At(200*us, up.ACK())))
	expect(t, got.flows, row{"src_ip": "192.0.2.10", "duration": 200 * us, "gap_min": 100 * us})
	if got.Clock.Reordered != 1 {
		t.Errorf("%+v", got.Clock)
	}
}

func forged(wrap func(Packet) []byte) (records []capture.Record) {
	for i := range 200 {
		records = append(records, Raw(time.Duration(i)*ms, capture.Ethernet, wrap(Host(fmt.Sprintf("203.0.113.%d:40000", i+1)).To(Server).SYN())))
	}
	return records
}

func expectForged(t *testing.T, got []row) {
	t.Helper()
	var want []row
	for i := range 200 {
		want = append(want, row{"src_ip": fmt.Sprintf("203.0.113.%d", i+1), "duration": 0, "fwd_packets": 1, "fwd_bytes": 40, "packet_rate": 0})
	}
	expect(t, got, want...)
}

func TestCase3SinglePacketsAreRows(t *testing.T) {
	expectForged(t, extract(t, forged(Packet.Frame)...))
}

func TestCase4Directions(t *testing.T) {
	expect(t, extract(t, connect()...), shaken)
	expect(t, extract(t, handshake(Client, Host("192.0.2.10:80"))...), shaken)
}

func TestCase5AContinuationKeepsItsDirection(t *testing.T) {
	records := []capture.Record{At(0, up.UDP(10))}
	for at := 10 * sec; at <= 150*sec; at += 10 * sec {
		records = append(records, At(at, down.UDP(10)))
	}
	expect(t, extract(t, records...),
		row{"src_ip": "192.0.2.10", "fwd_packets": 1, "bwd_packets": 11, "end_reason": "active"},
		row{"src_ip": "192.0.2.10", "fwd_packets": 0, "bwd_packets": 4, "fwd_payload_min": 0, "fwd_payload_mean": 0, "fwd_gap_std": 0,
			"payload_min": 10, "down_up_ratio": 0, "connection_duration": 150 * sec})
}

func TestCase6EveryPushCounts(t *testing.T) {
	push := func(at time.Duration, p Packet) capture.Record { return At(at, p.ACK().With(packet.PSH)) }
	expect(t, extract(t, connect(push(30*ms, up), push(31*ms, down), push(32*ms, up), push(33*ms, down), push(34*ms, up))...),
		row{"fwd_psh_packets": 3, "bwd_psh_packets": 2, "psh_packets": 5, "tcp_flags": packet.SYN | packet.ACK | packet.PSH})
}

func datagrams(size int, times ...time.Duration) (records []capture.Record) {
	for _, at := range times {
		records = append(records, At(at, up.UDP(size)))
	}
	return records
}

func TestCase7Subflows(t *testing.T) {
	expect(t, extract(t, datagrams(100, 0, 100*ms, 200*ms, 2000*ms, 2100*ms, 2200*ms)...), row{"subflows": 2, "fwd_subflow_packets": 3, "fwd_subflow_bytes": 300})
}

func TestCase8BulkMeansKeepTheirFractions(t *testing.T) {
	expect(t, extract(t, datagrams(10, 0, ms, 2*ms, 3*ms, 2003*ms, 2004*ms, 2005*ms, 2006*ms, 2007*ms)...),
		row{"fwd_bulk_packets": 4.5, "fwd_bulk_bytes": 45, "fwd_bulk_rate": 90 / 0.007})
}

func TestCase9InitialWindows(t *testing.T) {
	expect(t, extract(t, At(0, up.SYN().Win(64240)), At(ms, down.SYN().ACK().Win(65160)), At(2*ms, down.ACK().Win(509))),
		row{"fwd_init_window": 64240, "bwd_init_window": 65160})
}

func TestCase10PaddingIsNoPayload(t *testing.T) {
	expect(t, extract(t, At(0, up.ACK())), row{"fwd_payload_bytes": 0, "fwd_bytes": 40, "fwd_frame_bytes": 60})
}

func TestCase11SlicedAndOffloadedPacketsHaveTheirTrueSize(t *testing.T) {
	sliced, offloaded := At(0, up.ACK().Data(1460)), At(0, up.ACK().Data(4000))
	sliced.Data, offloaded.Data[16], offloaded.Data[17] = sliced.Data[:96], 0, 0
	expect(t, extract(t, sliced), row{"fwd_payload_bytes": 1460, "fwd_bytes": 1500})
	expect(t, extract(t, offloaded), row{"fwd_payload_bytes": 4000, "fwd_bytes": 4040})
	offloaded.Data = offloaded.Data[:96]
	expect(t, extract(t, offloaded), row{"fwd_payload_bytes": 4000})
}

func TestCase12ICMP(t *testing.T) {
	expect(t, extract(t, At(0, up.ICMP(8, 0, 56)), At(ms, down.ICMP(0, 0, 56))),
		row{"protocol": 1, "icmp_type": 8, "src_port": 0, "fwd_packets": 1, "bwd_packets": 1, "fwd_payload_bytes": 56})
}

func TestCase14ListsHoldEveryPacket(t *testing.T) {
	records := []capture.Record{At(0, up.ACK().Seq(1000).Data(100)), At(ms, up.ACK().Seq(1100).Data(100)), At(3*ms, up.ACK().Seq(1200).Data(50)), At(4*ms, down.ACK())}
	expect(t, extract(t, records...),
		row{"first_sizes": []int64{140, 140, 90, 40}, "first_gaps": []int64{0, 1000, 2000, 1000}, "first_directions": []int64{0, 0, 0, 1}})
	expect(t, setup{change: func(s *features.Settings) { s.FirstPackets = 2 }}.extract(t, records...), row{"first_sizes": []int64{140, 140}})
}

func fromFile(t *testing.T, name string, content []byte) []row {
	t.Helper()
	source, err := files.Open(File(t, name, content))
	if err != nil {
		t.Fatal(err)
	}
	defer source.Close()
	return setup{}.run(t, source).flows
}

func TestCases15And16OtherLinksAndIPv6(t *testing.T) {
	for link, header := range map[capture.Link]string{113: "..............\x08\x00", 276: "\x08\x00..................", 101: ""} {
		records := connect()
		for i, rec := range records {
			records[i] = Raw(time.Duration(i)*10*ms, link, []byte(header), rec.Data[14:])
		}
		expect(t, fromFile(t, "x.pcap", Pcap(records...)), shaken)
	}
	expect(t, extract(t, handshake(Host("[2001:db8::1]:40000"), Host("[2001:db8::2]:80"))...), row{"src_ip": "2001:db8::1", "ip_version": 6, "fwd_bytes": 120})
	path := File(t, "x.pcap", Pcap(Raw(0, 147, up.IP())))
	if _, err := files.Open(path); fmt.Sprint(err) != path+": link type 147 is not supported" {
		t.Errorf("got %v", err)
	}
}

func TestCase17TheFormatIsKnownByContent(t *testing.T) {
	var file bytes.Buffer
	w, err := pcapgo.NewNgWriter(&file, layers.LinkTypeEthernet)
	for _, rec := range connect() {
		if err == nil {
			err = w.WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(0, rec.Time), CaptureLength: len(rec.Data), Length: len(rec.Data)}, rec.Data)
		}
	}
	if err != nil || w.Flush() != nil {
		t.Fatal(err)
	}
	expect(t, fromFile(t, "x.pcap", file.Bytes()), shaken)
	expect(t, fromFile(t, "x", file.Bytes()), shaken)
}

func TestCase18UDPIsKeptAndSkipsAreCounted(t *testing.T) {
	records := slices.Repeat([]capture.Record{At(0, Host("203.0.113.5:123").To(Host("198.51.100.20:50000")).UDP(440))}, 10)
	got := setup{}.run(t, Source(4, append(records, Raw(0, capture.Ethernet, Ethernet(0x0806, make([]byte, 28))), Raw(0, capture.Ethernet, up.Frame()[:20]))...))
	expect(t, got.flows, row{"protocol": 17, "src_port": 123, "fwd_packets": 10})
	if p := got.Packets; p.Read != 12 || p.Used != 10 || !maps.Equal(p.Skipped, map[string]int64{"not_ip": 1, "truncated_header": 1}) {
		t.Errorf("%+v", p)
	}
}

func TestCase21ShimsAndMirrorsHideNothing(t *testing.T) {
	for _, wrap := range []func(Packet) []byte{
		func(p Packet) []byte { return Ethernet(0x8847, []byte("\x00\x01\x00\x40\x00\x02\x01\x40"), p.IP()) },
		func(p Packet) []byte { return Ethernet(0x88a8, []byte("\x00\x64\x81\x00\x00\xc8\x08\x00"), p.IP()) },
		func(p Packet) []byte {
			return Host("10.0.0.1:0").To(Host("10.0.0.2:0")).Carry(packet.GRE, []byte("\x10\x00\x88\xbe....\x10\x00\x00\x07...."), p.Frame()).Frame()
		},
	} {
		expectForged(t, extract(t, forged(wrap)...))
	}
}

// synFlood is SYNs from distinct IPv6 sources, ten million a second.
type synFlood struct {
	sent, all uint32
	heap      uint64 // in use at the end
}

func (f *synFlood) Read(_ context.Context, b *capture.Block) error {
	if f.sent == f.all {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		f.heap = m.HeapAlloc
		return io.EOF
	}
	rec := At(0, Host("[2001:db8::]:40000").To(Host("[2001:db8:1::1]:80")).SYN())
	b.Data, b.Records = bytes.Repeat(rec.Data, 2000), b.Records[:0]
	for rec.Data = range slices.Chunk(b.Data, len(rec.Data)) {
		binary.BigEndian.PutUint32(rec.Data[34:], f.sent)
		rec.Time, f.sent = Epoch.UnixNano()+100*int64(f.sent), f.sent+1
		b.Records = append(b.Records, rec)
	}
	return nil
}

// The full ten million are in the benchmarks; these would take 70 MB without the cap.
func TestCase22MemoryIsBounded(t *testing.T) {
	flood, packets, evicted := &synFlood{all: 500_000}, [2]int64{}, [2]int64{}
	config := setup{memory: 4 << 20, columns: []string{"end_reason", "fwd_packets"}}.config()
	var before runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	_, err := pipeline.Run(t.Context(), capture.NewClock(flood), pipeline.Job{Config: config, Workers: 2, Flows: func(w int) func(*column.Batch) error {
		return func(b *column.Batch) error {
			for i := range b.Len {
				if packets[w] += b.Vectors[1].Ints[i]; string(b.Vectors[0].Text(i)) == "evicted" {
					evicted[w]++
				}
			}
			return nil
		}
	}})
	if marked := evicted[0] + evicted[1]; err != nil || packets[0]+packets[1] != 500_000 || marked < 450_000 || marked != config.Budget.Evicted() {
		t.Errorf("%v packets, %v evicted, error %v", packets, evicted, err)
	}
	if grown := int64(flood.heap - before.HeapAlloc); grown > 40<<20 { // the clock holds 10 ms of packets too
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestCase25PacketTimeRules(t *testing.T) {
	expect(t, extract(t, datagrams(1, 0, 10*sec)...),
		row{"start_time": Epoch, "end_time": Epoch.Add(10 * sec), "duration": 10 * sec, "idle_max": 10 * sec, "active_max": 0})
}
