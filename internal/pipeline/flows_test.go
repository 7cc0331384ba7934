package pipeline_test

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/features"
	. "weir/internal/testpacket"
)

func TestStatistics(t *testing.T) {
	expect(t, extract(t, At(0, up.UDP(10)), At(ms, down.UDP(100)), At(4*ms, up.UDP(30)), At(6004*ms, up.UDP(20)), At(6006*ms, down.UDP(0))), row{
		"payload_min": 0, "payload_max": 100, "payload_mean": 32, "payload_std": math.Sqrt(1570),
		"fwd_payload_min": 10, "fwd_payload_std": 10, "bwd_data_packets": 1, "fwd_header_bytes": 24, "bwd_header_min": 8,
		"gap_min": ms, "gap_max": 6 * sec, "gap_mean": 1501500, "fwd_gap_min": 4 * ms, "bwd_gap_std": 0, "bwd_start": ms, "bwd_duration": 6005 * ms,
		"active_min": 2 * ms, "active_max": 4 * ms, "idle_mean": 6 * sec, "down_up_ratio": 2.0 / 3, "payload_rate": 160 / 6.006,
		"size_min": 28, "size_max": 128, "packets_to_128": 5, "ttl_min": 64, "src_mac": "02:00:00:00:00:01", "icmp_type": -1,
	})
}

func TestRetransmissions(t *testing.T) {
	const wraps = math.MaxUint32 - 149
	data := func(at time.Duration, seq uint32, n int) capture.Record { return At(at, up.ACK().Seq(seq).Data(n)) }
	expect(t, extract(t,
		At(0, up.SYN().Seq(wraps-1)), At(sec, up.SYN().Seq(wraps-1)), At(1010*ms, down.SYN().ACK()), At(1020*ms, up.ACK().Seq(wraps)),
		data(2*sec, wraps, 100), data(3*sec, wraps+100, 100), data(4*sec, wraps+100, 100),
		data(5*sec, 50, 0), data(6*sec, 50, 0), // repeated ACKs
		data(7*sec, 49, 1), // a keep-alive
	), row{"fwd_retransmissions": 2, "fwd_retransmitted_bytes": 180, "handshake_rtt": 20 * ms})
}

func TestAResetClosesAndARetryIsTheSameConnection(t *testing.T) {
	reset := down.ACK().With(packet.RST)
	expect(t, extract(t, At(0, up.SYN().Seq(1)), At(ms, reset), At(sec, up.SYN().Seq(1)), At(sec+ms, reset), At(2*sec, up.SYN().Seq(9))),
		row{"fwd_packets": 2, "bwd_rst_packets": 2, "end_reason": "rst", "handshake": 1}, row{"fwd_packets": 1})
}

func TestASynAckShowsWhoBegan(t *testing.T) {
	expect(t, extract(t, At(0, down.SYN().ACK())), row{"src_ip": "192.0.2.10", "fwd_packets": 0, "bwd_packets": 1, "dst_mac": "02:00:00:00:00:01"})
}

func TestTimeoutsAreSettings(t *testing.T) {
	s := setup{change: func(s *features.Settings) { s.IdleTimeout, s.ActiveTimeout = 2*sec, 3*sec }}
	expect(t, s.extract(t, datagrams(1, 0, 2*sec, 3*sec, 5001*ms, 99*sec)...),
		row{"fwd_packets": 2, "end_reason": "active"}, row{"fwd_packets": 1, "end_reason": "idle"}, row{"end_reason": "idle"}, row{"end_reason": "end"})
}

func TestFlowWindows(t *testing.T) {
	s := setup{change: func(s *features.Settings) { s.FlowWindow = sec }}
	expect(t, s.extract(t, At(900*ms, up.UDP(1)), At(sec, down.UDP(1)), At(1999*ms, up.UDP(1)), At(5*sec, down.UDP(1))),
		row{"fwd_packets": 1, "bwd_packets": 0, "end_reason": "window"},
		row{"src_ip": "192.0.2.10", "fwd_packets": 1, "bwd_packets": 1, "start_time": Epoch.Add(sec), "end_reason": "window"},
		row{"src_ip": "192.0.2.10", "fwd_packets": 0, "bwd_packets": 1, "end_reason": "end"})
}

func TestAWildTimestampStaysInItsFlow(t *testing.T) {
	for _, wild := range []time.Duration{9000 * time.Hour, -9000 * time.Hour} {
		expect(t, extract(t, datagrams(1, 50*ms, 60*ms, wild, 70*ms)...), row{"fwd_packets": 4, "duration": 20 * ms})
	}
}

func inOrder(order []int, pieces [][]byte) (records []capture.Record) {
	for i, n := range order {
		records = append(records, Raw(time.Duration(i)*ms, capture.Ethernet, Framed(pieces[n])))
	}
	return records
}

var orders = [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}

func TestFragmentsInAnyOrderJoinTheirFlow(t *testing.T) {
	for _, p := range []Packet{up.UDP(3000), Host("[2001:db8::1]:40000").To(Host("[2001:db8::2]:80")).UDP(3000)} {
		pieces := p.Fragments(1200)
		for _, order := range orders {
			expect(t, extract(t, inOrder(order, pieces)...),
				row{"dst_port": 80, "fwd_packets": 3, "fwd_payload_bytes": 3000, "fwd_bytes": len(slices.Concat(pieces...)), "duration": 2 * ms})
		}
	}
	expect(t, extract(t, inOrder([]int{2, 0, 1}, up.ICMP(8, 0, 3000).Fragments(1200))...), row{"icmp_type": 8, "fwd_packets": 3})
}

func TestFragmentsWithoutAFirstAreAFlowWithoutPorts(t *testing.T) {
	records := append(inOrder([]int{1, 2}, up.UDP(3000).Fragments(1200)), At(9*sec, up.SYN()))
	expect(t, extract(t, records...), row{"protocol": 17, "dst_port": 0, "fwd_packets": 2}, row{"protocol": 6})
}

func inVXLAN(from, to string, ip []byte) Packet {
	return Host(from+":50000").To(Host(to+":4789")).Carry(packet.UDP, []byte("\x08\x00\x00\x00\x00\x00\x07\x00"), Framed(ip))
}

func TestTunnels(t *testing.T) {
	expect(t, extract(t,
		At(0, inVXLAN("10.0.0.1", "10.0.0.2", up.SYN().IP())),
		At(ms, inVXLAN("10.0.0.2", "10.0.0.1", down.SYN().ACK().IP())),
		At(2*ms, inVXLAN("10.0.0.1", "10.0.0.3", up.SYN().IP())),
		At(3*ms, up.SYN()),
	),
		row{"src_ip": "192.0.2.10", "bwd_packets": 1, "fwd_bytes": 40, "tunnel": "vxlan", "tunnel_src_ip": "10.0.0.1", "tunnel_dst_ip": "10.0.0.2", "tunnel_id": 7},
		row{"tunnel_dst_ip": "10.0.0.3"}, row{"tunnel": "", "tunnel_src_ip": ""})
}

func TestFragmentsOfAndWithinATunnel(t *testing.T) {
	var within [][]byte
	for _, piece := range up.UDP(3000).Fragments(1200) {
		within = append(within, inVXLAN("10.0.0.1", "10.0.0.2", piece).IP())
	}
	around := inVXLAN("10.0.0.1", "10.0.0.2", up.UDP(3000).IP()).Fragments(1200)
	for _, order := range orders {
		expect(t, extract(t, inOrder(order, around)...), row{"dst_port": 80, "tunnel": "vxlan", "fwd_packets": 3, "fwd_payload_bytes": 3000, "fwd_bytes": 3028})
		expect(t, extract(t, inOrder(order, within)...), row{"dst_port": 80, "tunnel": "vxlan", "fwd_packets": 3, "fwd_payload_bytes": 3000, "fwd_bytes": 3068})
	}
}

func TestWindowsCountTheOutermostTarget(t *testing.T) {
	got := setup{}.run(t, Source(7, forged(func(p Packet) []byte { return inVXLAN("10.0.0.1", "10.0.0.2", p.IP()).Frame() })...))
	expect(t, got.windows,
		row{"target": "10.0.0.2", "time": Epoch.Add(100 * ms), "packets_step": 100, "packets_1s": 100},
		row{"target": "10.0.0.2", "time": Epoch.Add(200 * ms), "packets_step": 100, "packets_1s": 200, "packets_10s": 200, "udp_share": 1})
}

func TestAStepMayHoldMorePacketsThanASlotCounts(t *testing.T) {
	const n = 1<<16 + 1000
	got := setup{}.run(t, Source(1000, slices.Repeat([]capture.Record{At(0, Client.To(Server).SYN())}, n)...))
	expect(t, got.windows, row{"packets_step": n, "syn_share": 1, "size_128_share": 1})
}

func TestEvictionTakesTheOldestUnansweredFirst(t *testing.T) {
	records := connect()
	for i := range 20_000 {
		p := up.SYN()
		p.From = Host(fmt.Sprint("203.0.113.1:", i+1))
		records = append(records, At(30*ms+time.Duration(i)*us, p))
	}
	rows := setup{memory: 1 << 20, columns: []string{"start_time", "end_reason", "handshake"}}.extract(t, records...)
	kept := 1 + slices.IndexFunc(rows[1:], func(r row) bool { return r["end_reason"] == "end" })
	expect(t, rows[:2], row{"handshake": 3, "end_reason": "end"}, row{"end_reason": "evicted"})
	if slices.ContainsFunc(rows[kept:], func(r row) bool { return r["end_reason"] != "end" }) {
		t.Errorf("a flow after row %d was evicted, and that one was not", kept)
	}
}
