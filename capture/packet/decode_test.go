package packet_test

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/capture/packet"
	"weir/internal/testenv"
	. "weir/internal/testpacket"
)

func decode(rec capture.Record) ([]packet.Header, packet.Skip) { return packet.Decode(nil, &rec) }

func addr(ip []byte) packet.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return packet.AddrOf(a)
}

var anyPacket = rapid.Custom(func(t *rapid.T) Packet {
	size := rapid.SampledFrom([]int{4, 16}).Draw(t, "address size")
	end := func() End {
		ip := rapid.SliceOfN(rapid.ByteRange(1, 254), size, size).Draw(t, "address")
		return End{AddrPort: netip.AddrPortFrom(addr(ip).IP(), rapid.Uint16Range(10_000, 65535).Draw(t, "port"))}
	}
	p, n := end().To(end()), rapid.IntRange(0, 1460).Draw(t, "payload")
	p.TTL = rapid.Byte().Draw(t, "ttl")
	return rapid.SampledFrom([]Packet{
		p.With(rapid.Byte().Draw(t, "flags")).Seq(rapid.Uint32().Draw(t, "seq")).Win(rapid.Uint16().Draw(t, "window")).Data(n),
		p.UDP(n), p.ICMP(3, rapid.Byte().Draw(t, "code"), n),
	}).Draw(t, "kind")
})

func TestDecodeAgreesWithGopacket(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		p := anyPacket.Draw(t, "packet")
		frame, vlan := p.Frame(), rapid.Uint16Range(0, 4094).Draw(t, "vlan")
		if vlan > 0 {
			frame = Ethernet(0x8100, []byte{byte(vlan >> 8), byte(vlan)}, frame[12:14], p.IP())
		}
		rec := Raw(0, capture.Ethernet, frame)
		want := packet.Header{Time: rec.Time, Frame: rec.Wire}
		for _, layer := range gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Default).Layers() {
			segment := func() {
				want.Transport, want.Payload = uint8(len(layer.LayerContents())), uint32(len(layer.LayerPayload()))
			}
			switch l := layer.(type) {
			case *layers.Ethernet:
				want.MACs = packet.MACs(slices.Concat(l.DstMAC, l.SrcMAC))
			case *layers.Dot1Q:
				want.VLAN = l.VLANIdentifier
			case *layers.IPv4:
				want.Src, want.Dst, want.Protocol, want.TTL, want.Length = addr(l.SrcIP), addr(l.DstIP), uint8(l.Protocol), l.TTL, uint32(l.Length)
			case *layers.IPv6:
				want.Src, want.Dst, want.Protocol, want.TTL, want.Length = addr(l.SrcIP), addr(l.DstIP), uint8(l.NextHeader), l.HopLimit, uint32(l.Length)+40
				want.Traits = packet.V6
			case *layers.TCP:
				want.SrcPort, want.DstPort, want.Seq, want.Ack, want.Window, want.Flags = uint16(l.SrcPort), uint16(l.DstPort), l.Seq, l.Ack, l.Window, p.Flags
				segment()
			case *layers.UDP:
				want.SrcPort, want.DstPort = uint16(l.SrcPort), uint16(l.DstPort)
				segment()
			case *layers.ICMPv4:
				want.SrcPort, want.DstPort, want.Window = uint16(l.TypeCode.Type()), uint16(l.TypeCode.Code()), uint16(l.TypeCode)
				segment()
			case *layers.ICMPv6: // gopacket's header ends after the checksum
				want.SrcPort, want.DstPort, want.Window = uint16(l.TypeCode.Type()), uint16(l.TypeCode.Code()), uint16(l.TypeCode)
				want.Transport, want.Payload = 8, uint32(len(l.Payload)-4)
			}
		}
		want.Lane = packet.Lane(want.Dst, want.Src)
		// Slicing after the headers changes nothing.
		rec.Data = rec.Data[:min(len(rec.Data), rapid.IntRange(78, 1600).Draw(t, "snap"))]
		got, _ := decode(rec)
		if d := cmp.Diff([]packet.Header{want}, got); d != "" {
			t.Fatal(d)
		}
	})
}

var (
	inner     = Client.To(Server).SYN().Data(100)
	inner6    = Host("[2001:db8::1]:40000").To(Host("[2001:db8::2]:80")).SYN().Data(100)
	ip, frame = inner.IP(), inner.Frame()
)

func b(s string) []byte { return []byte(s) }

func ether(etherType uint16, parts ...[]byte) capture.Record {
	return Raw(0, capture.Ethernet, Ethernet(etherType, parts...))
}

var wrappings = map[string]capture.Record{
	"raw":             Raw(0, capture.Raw, ip),
	"loopback":        Raw(0, capture.Loopback, b("\x02\x00\x00\x00"), ip),
	"OpenBSD loop":    Raw(0, capture.LoopbackBig, b("\x00\x00\x00\x02"), ip),
	"cooked v1":       Raw(0, capture.LinuxCooked, make([]byte, 14), b("\x08\x00"), ip),
	"cooked v2":       Raw(0, capture.LinuxCooked2, b("\x08\x00"), make([]byte, 18), ip),
	"NFLOG":           Raw(0, capture.NFLOG, b("\x02\x00\x00\x00\x05\x00\x0a\x00x\x00\x00\x00\x90\x00\x09\x00"), ip),
	"big NFLOG":       Raw(0, capture.NFLOG, b("\x02\x00\x00\x00\x00\x05\x00\x0ax\x00\x00\x00\x00\x90\x00\x09"), ip),
	"PPP":             Raw(0, capture.PPP, b("\xff\x03\x00\x21"), ip),
	"compressed PPP":  Raw(0, capture.PPP, b("\x21"), ip),
	"HDLC":            Raw(0, capture.CiscoHDLC, b("\x0f\x00\x08\x00"), ip),
	"three VLANs":     ether(0x88a8, b("\x00\x01\x91\x00\x00\x02\x81\x00\x00\x03\x08\x00"), ip),
	"MPLS":            ether(0x8847, b("\x00\x01\x00\x40\x00\x02\x01\x40"), ip),
	"MPLS pseudowire": ether(0x8847, b("\x00\x02\x01\x40\x00\x00\x00\x00"), frame),
	"PPPoE":           ether(0x8864, b("\x11\x00\x00\x01\x00\x8e\x00\x21"), ip),
	"SNAP":            Raw(0, capture.Ethernet, make([]byte, 12), b("\x00\x94\xaa\xaa\x03\x00\x00\x00\x08\x00"), ip),
	"SGT":             ether(0x8909, b("\x01\x01\x00\x01\x00\x05\x08\x00"), ip),
	"VN-Tag":          ether(0x8926, b("\x00\x00\x00\x00\x08\x00"), ip),
	"PBB":             ether(0x88e7, b("\x00\x00\x00\x01"), frame),
	"FabricPath":      ether(0x8903, b("\x00\x60"), frame),
}

func describes(h packet.Header, p Packet) bool {
	return h.Src == packet.AddrOf(p.From.Addr()) && h.Dst == packet.AddrOf(p.Dest.Addr()) && h.SrcPort == p.From.Port() &&
		h.DstPort == p.Dest.Port() && h.Protocol == p.Protocol && int(h.Payload) == len(p.Payload)
}

func TestLinksAndShims(t *testing.T) {
	for name, rec := range wrappings {
		if got, skip := decode(rec); len(got) != 1 || !describes(got[0], inner) || int(got[0].Length) != len(ip) {
			t.Errorf("%s: %v %+v", name, skip, got)
		}
	}
}

func via(port string) Packet { return Host("203.0.113.1:50000").To(Host("203.0.113.2:" + port)) }

var vxlan = via("4789").Carry(packet.UDP, b("\x08\x00\x00\x00\x00\x00\x07\x00"), frame)

var tunnels = map[string]struct {
	outer Packet
	kind  packet.Tunnel
	id    uint32
}{
	"IP in IP":        {via("0").Carry(packet.IPIP, ip), packet.TunnelIP, 0},
	"GRE":             {via("0").Carry(packet.GRE, b("\xb0\x00\x08\x00\x00\x00\x00\x00\x00\x00\x00\x07\x00\x00\x00\x01"), ip), packet.TunnelGRE, 7},
	"bridged GRE":     {via("0").Carry(packet.GRE, b("\x00\x00\x65\x58"), frame), packet.TunnelGRE, 0},
	"ERSPAN I":        {via("0").Carry(packet.GRE, b("\x00\x00\x88\xbe"), frame), packet.TunnelERSPAN, 0},
	"ERSPAN II":       {via("0").Carry(packet.GRE, b("\x10\x00\x88\xbe\x00\x00\x00\x01\x10\x00\x00\x07\x00\x00\x00\x00"), frame), packet.TunnelERSPAN, 7},
	"ERSPAN III":      {via("0").Carry(packet.GRE, b("\x00\x00\x22\xeb\x20\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x01"), make([]byte, 8), frame), packet.TunnelERSPAN, 7},
	"VXLAN":           {vxlan, packet.TunnelVXLAN, 7},
	"Geneve":          {via("6081").Carry(packet.UDP, b("\x01\x00\x65\x58\x00\x00\x07\x00\x00\x00\x00\x00"), frame), packet.TunnelGeneve, 7},
	"GTP-U":           {via("2152").Carry(packet.UDP, b("\x34\xff\x00\x94\x00\x00\x00\x07\x00\x00\x00\x85\x01\x00\x00\x00"), ip), packet.TunnelGTP, 7},
	"VXLAN within IP": {via("0").Carry(packet.IPIP, vxlan.IP()), packet.TunnelIP, 0},
}

func TestTunnelsGiveTheOutermostAndInnermostHeaders(t *testing.T) {
	for name, c := range tunnels {
		got, _ := decode(At(0, c.outer))
		if len(got) != 2 || got[0].Tunnel != c.kind || got[0].TunnelID() != c.id || got[0].Dst.String() != "203.0.113.2" ||
			!describes(got[1], inner) || got[1].Lane != got[0].Lane {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestWhatOnlyLooksLikeATunnelStaysUDP(t *testing.T) {
	for name, p := range map[string]Packet{
		"Teredo":              via("3544").Carry(packet.UDP, inner6.IP()),
		"other data":          via("4789").UDP(200),
		"a packet that lies":  via("4789").Carry(packet.UDP, vxlan.Payload[:100]),
		"GTP that is no data": via("2152").Carry(packet.UDP, b("\x30\x01\x00\x8c\x00\x00\x00\x07"), ip),
	} {
		if got, _ := decode(At(0, p)); len(got) != 1 || !describes(got[0], p) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestExtensionHeaders(t *testing.T) {
	const hopByHop = 0
	chain := b("\x2b\x00......" + "\x2c\x01.............." + "\x33\x00\x00\x00...." + "\x3c\x01.........." + "\x06\x00......")
	if got, _ := decode(At(0, inner6.Carry(hopByHop, chain, inner6.IP()[40:]))); len(got) != 1 || !describes(got[0], inner6) || got[0].Traits != packet.V6 {
		t.Errorf("%+v", got)
	}
}

func TestDNS(t *testing.T) {
	name := b("weir.example")
	message := Serialize(&layers.DNS{
		ID: 77, QR: true, Questions: []layers.DNSQuestion{{Name: name, Type: layers.DNSTypeAAAA}},
		Answers: []layers.DNSResourceRecord{{Name: name, Type: layers.DNSTypeA, TTL: 300, IP: []byte{192, 0, 2, 1}}},
	})
	got, _ := decode(At(0, Host("192.0.2.53:53").To(Client).Carry(packet.UDP, message)))
	if h := got[0]; h.Traits != packet.DNS|packet.DNSResponse || h.DNSID() != 77 || h.DNSType() != 28 || h.DNSTTL() != 300 || int(h.DNSBytes()) != len(message) {
		t.Errorf("%+v", h)
	}
}

func TestSkips(t *testing.T) {
	for i, c := range []struct {
		rec  capture.Record
		want packet.Skip
	}{
		{ether(0x0806, make([]byte, 28)), packet.NotIP},
		{Raw(0, capture.Ethernet, frame[:30]), packet.Truncated},
		{ether(0x0800, inner6.IP()), packet.Malformed},
		{ether(0x8100, slices.Repeat(b("\x00\x01\x81\x00"), 100)), packet.Malformed},
		{Raw(0, 127, frame), packet.UnsupportedLink},
	} {
		if got, skip := decode(c.rec); skip != c.want || len(got) != 0 {
			t.Errorf("%d: got %v, want %v", i, skip, c.want)
		}
	}
}

// The lanes are part of the topic's format.
func TestLanesAreFixed(t *testing.T) {
	for i, p := range []Packet{inner, inner6, vxlan} {
		if got, _ := decode(At(0, p)); got[0].Lane != [...]uint8{61, 16, 29}[i] {
			t.Errorf("packet %d is in lane %d", i, got[0].Lane)
		}
	}
}

// The vectors are the specification's.
func TestCommunityID(t *testing.T) {
	for want, p := range map[string]Packet{
		"1:LQU9qZlK+B5F3KDmev6m5PMibrg=": Host("66.35.250.204:80").To(Host("128.232.110.120:34855")),
		"1:X0snYXpgwiv9TZtqg64sgzUn6Dk=": Host("192.168.0.89:0").To(Host("192.168.0.1:0")).ICMP(8, 0, 0),
		"1:KHlLkgoJW7ifUTyTSgyVfkFHzKw=": Host("10.1.12.1:0").To(Host("10.1.12.2:0")).Carry(46, make([]byte, 8)),
	} {
		got, _ := decode(At(0, p))
		if one, other := got[0].AppendCommunityID(nil), got[0].Reverse().AppendCommunityID(nil); string(one) != want || string(other) != want {
			t.Errorf("got %s and %s, want %s", one, other, want)
		}
	}
}

func samples() []capture.Record {
	records := []capture.Record{At(0, inner6), At(0, Client.To(Host("192.0.2.53:53")).UDP(30)), At(0, inner.ICMP(8, 0, 8))}
	for _, rec := range wrappings {
		records = append(records, rec)
	}
	for _, c := range tunnels {
		records = append(records, At(0, c.outer), Raw(0, capture.Raw, c.outer.Fragments(96)[0]))
	}
	return append(records, Raw(0, capture.Raw, inner6.Fragments(64)[1]))
}

func TestDecodeAllocatesNothing(t *testing.T) {
	records, headers := samples(), make([]packet.Header, 0, 2)
	if n := testing.AllocsPerRun(10, func() {
		for i := range records {
			packet.Decode(headers, &records[i])
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzDecode(f *testing.F) {
	for _, rec := range samples() {
		f.Add(rec.Data, uint16(rec.Link), uint16(0))
	}
	// A first fragment of GRE, whose inner packet's AH header is longer than the fragment.
	f.Add([]byte("E0\x00A00 \x000/0000000000\xb00\b\x00000000000000E00000 \x0003000000000000000000"), uint16(capture.Raw), uint16(0))
	f.Fuzz(func(t *testing.T, data []byte, link, sliced uint16) {
		rec := capture.Record{Data: slices.Clip(data), Wire: uint32(len(data)) + uint32(sliced), Link: capture.Link(link)}
		headers, skip := decode(rec)
		if (skip == packet.Used) != (len(headers) > 0) || (skip == packet.Used) != (packet.Network(&rec) != nil) {
			t.Fatalf("%v with %d headers", skip, len(headers))
		}
		for _, h := range headers {
			if h.Payload+uint32(h.Transport)+20 > h.Length || h.Length > headers[0].Length || h.Lane >= packet.Lanes {
				t.Fatalf("%+v", headers)
			}
		}
		if plain := (packet.Tuple{}); plain.Plain(&rec) && (len(headers) != 1 || headers[0].Tuple != plain || headers[0].Traits&(packet.FirstFragment|packet.LaterFragment) != 0) {
			t.Fatalf("plainly %+v, and decoded as %+v", plain, headers)
		}
		var outer packet.Header
		within, ok := packet.Unwrap(&rec, &outer)
		if outer.Lane = packet.Lane(outer.Src, outer.Dst); len(headers) == 1 && outer != headers[0] { // Unwrap has no fast path
			t.Fatalf("decoded as %+v and as %+v", headers[0], outer)
		}
		if ok && (int(within.Wire) < len(within.Data) || within.Wire > outer.Length) {
			t.Fatalf("a tunnel of %d bytes holds %d", outer.Length, within.Wire)
		}
		var fragments packet.Fragments
		counted := 0
		for _, h := range append(slices.Clone(fragments.Tie(headers)), fragments.Advance(1, true)...) {
			if h.Traits&packet.Outer == 0 {
				counted++
			}
		}
		if counted != min(len(headers), 1) {
			t.Fatalf("flows would count it %d times", counted)
		}
	})
}

func TestPaddingIsNoPartOfAnEmptyIPv6Packet(t *testing.T) {
	frame := make([]byte, 60)
	copy(frame[12:], []byte{0x86, 0xdd, 0x60, 0, 0, 0, 0, 0, 64, 1})
	if headers, _ := decode(capture.Record{Data: frame, Wire: 60, Link: capture.Ethernet}); len(headers) != 1 || headers[0].Length != 40 {
		t.Errorf("got %+v, want 40 bytes", headers)
	}
}
