package window

import (
	"net/netip"
	"testing"

	"weir/capture/packet"
)

func datagram(srcPort, dstPort uint16) packet.Header {
	t := toWeb
	t.SrcPort, t.DstPort, t.Protocol = srcPort, dstPort, packet.UDP
	return packet.Header{Tuple: t, Payload: 1000, Length: 1028}
}

func counted(headers ...packet.Header) *Sums {
	d := dialogue{counting: NewCounting(false)}
	d.second(headers...)
	return &d.sums
}

func TestPortsTellMisdirectedAndServedDatagrams(t *testing.T) {
	for _, c := range []struct {
		src, dst            uint16
		misdirected, served uint64
	}{
		{53, 22, 1, 0}, {53, 443, 1, 1}, {53, 40000, 0, 1}, {40000, 80, 1, 0}, {40000, 443, 0, 0},
		{11211, 40000, 0, 1}, {123, 123, 0, 0}, {4500, 40000, 0, 0},
	} {
		if s := counted(datagram(c.src, c.dst)); s[Misdirected] != c.misdirected || s[FromService] != c.served {
			t.Errorf("from %d to %d: misdirected %d, from a service %d", c.src, c.dst, s[Misdirected], s[FromService])
		}
	}
}

func TestATunnelsSYNsCountForItsEnd(t *testing.T) {
	outer := packet.Header{Tuple: packet.Tuple{Src: toWeb.Src, Dst: toWeb.Dst, Protocol: packet.GRE}, Traits: packet.Outer, Length: 64}
	within := packet.Tuple{Src: packet.Addr{Lo: 7}, Dst: packet.Addr{Lo: 8}, SrcPort: 40000, DstPort: 80, Protocol: packet.TCP}
	headers := []packet.Header{datagram(4000, 5004)} // so that a pair lies across the end of a run
	for i := range run {
		inner := segment(within, []uint8{packet.ACK, packet.SYN}[i%2], 0, 0)
		inner.Traits = packet.Inner | packet.Tunnelled
		headers = append(headers, outer, inner)
	}
	if s := counted(headers...); s[WrappedSignals] != run/2 || s[GRE] != run || s[SYN] != 0 {
		t.Errorf("signals %d, GRE %d, SYNs %d", s[WrappedSignals], s[GRE], s[SYN])
	}
}

func TestAnswersFromOneNetworkAreNeighbours(t *testing.T) {
	for _, c := range []struct{ network, host, want byte }{{0, 1, 19}, {1, 0, 0}} {
		var headers []packet.Header
		for i := range byte(20) {
			from := toWeb
			from.Src = packet.AddrOf(netip.AddrFrom4([4]byte{198, 18, i * c.network, i * c.host}))
			headers = append(headers, segment(from, packet.SYN|packet.ACK, 1, 0))
		}
		if got := counted(headers...)[Neighbours]; got != uint64(c.want) {
			t.Errorf("%+v: %d", c, got)
		}
	}
}

func TestMisdirectedPacketsLowerTheFloor(t *testing.T) {
	for port, want := range map[uint16]int{22: 1, 40000: 0} {
		counting, headers := NewCounting(false), make([]packet.Header, FloorPackets/2)
		for i := range headers {
			headers[i] = datagram(53, port)
		}
		var s Summary
		counting.Add(headers, nil)
		counting.Close(&s, 1)
		if rows, _ := NewJudge(Options{}).Close([]*Summary{&s}); len(rows) != want {
			t.Errorf("answers to port %d give %d rows", port, len(rows))
		}
	}
}
