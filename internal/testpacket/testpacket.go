// Package testpacket builds packets and captures for tests, with gopacket, so
// that Weir's parser is checked against bytes that it had no hand in.
package testpacket

import (
	"bytes"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
)

// Epoch is the time from which At counts.
var Epoch = time.Date(2017, 7, 5, 12, 0, 0, 0, time.UTC)

// An End is an address and a port.
type End struct{ netip.AddrPort }

// Host parses "192.0.2.1:80" or "[2001:db8::1]:80".
func Host(text string) End { return End{netip.MustParseAddrPort(text)} }

// The usual two ends.
var (
	Client = Host("192.0.2.10:40000")
	Server = Host("198.51.100.20:80")
)

// A Packet describes an IP packet. Its methods return changed copies.
type Packet struct {
	From, Dest End
	Protocol   uint8
	Flags      uint8
	Number     uint32 // TCP's sequence number
	Window     uint16
	ID         uint16
	TTL        uint8
	Type, Code uint8 // ICMP's
	Payload    []byte
}

// To starts a TCP packet without flags.
func (e End) To(dest End) Packet {
	return Packet{From: e, Dest: dest, Protocol: packet.TCP, TTL: 64, Window: 1000}
}

// With adds TCP flags.
func (p Packet) With(flags uint8) Packet { p.Flags |= flags; return p }

// SYN sets that flag.
func (p Packet) SYN() Packet { return p.With(packet.SYN) }

// ACK sets that flag.
func (p Packet) ACK() Packet { return p.With(packet.ACK) }

// FIN sets that flag and ACK.
func (p Packet) FIN() Packet { return p.With(packet.FIN | packet.ACK) }

// Seq sets the sequence number.
func (p Packet) Seq(n uint32) Packet { p.Number = n; return p }

// Win sets the window.
func (p Packet) Win(n uint16) Packet { p.Window = n; return p }

// Data gives the packet so many bytes of payload.
func (p Packet) Data(n int) Packet { p.Payload = bytes.Repeat([]byte{'x'}, n); return p }

// UDP makes it a datagram with so many bytes of payload.
func (p Packet) UDP(n int) Packet { p.Protocol = packet.UDP; return p.Data(n) }

// ICMP makes it a message with so many bytes after its header.
func (p Packet) ICMP(kind, code uint8, n int) Packet {
	if p.Protocol, p.Type, p.Code = packet.ICMP, kind, code; p.From.Addr().Is6() {
		p.Protocol = packet.ICMPv6
	}
	return p.Data(n)
}

// Carry makes the packet hold the given bytes. Protocols other than TCP, UDP
// and ICMP get no header of their own.
func (p Packet) Carry(protocol uint8, parts ...[]byte) Packet {
	p.Protocol, p.Payload = protocol, slices.Concat(parts...)
	return p
}

// Serialize returns the bytes of some layers, with their lengths filled in.
func Serialize(stack ...gopacket.SerializableLayer) []byte {
	buffer := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, stack...); err != nil {
		panic(err)
	}
	return buffer.Bytes()
}

func (p Packet) segment() []byte {
	src, dst, payload := p.From.Port(), p.Dest.Port(), gopacket.Payload(p.Payload)
	has := func(flag uint8) bool { return p.Flags&flag != 0 }
	switch p.Protocol {
	case packet.TCP:
		return Serialize(&layers.TCP{
			SrcPort: layers.TCPPort(src), DstPort: layers.TCPPort(dst), Seq: p.Number, Window: p.Window,
			FIN: has(packet.FIN), SYN: has(packet.SYN), RST: has(packet.RST), PSH: has(packet.PSH),
			ACK: has(packet.ACK), URG: has(packet.URG), ECE: has(packet.ECE), CWR: has(packet.CWR),
		}, payload)
	case packet.UDP:
		return Serialize(&layers.UDP{SrcPort: layers.UDPPort(src), DstPort: layers.UDPPort(dst)}, payload)
	case packet.ICMP, packet.ICMPv6: // their first eight bytes are alike
		return Serialize(&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(p.Type, p.Code)}, payload)
	}
	return p.Payload
}

// IP returns the packet from its IP header on.
func (p Packet) IP() []byte { return p.piece(p.segment(), 0, false) }

// Fragments returns the IP packets that carry the packet in pieces of a size.
func (p Packet) Fragments(size int) (fragments [][]byte) {
	segment := p.segment()
	for offset := 0; offset < len(segment); offset += size {
		fragments = append(fragments, p.piece(segment[offset:min(offset+size, len(segment))], offset, offset+size < len(segment)))
	}
	return fragments
}

func (p Packet) piece(data []byte, offset int, more bool) []byte {
	src, dst, protocol := net.IP(p.From.Addr().AsSlice()), net.IP(p.Dest.Addr().AsSlice()), layers.IPProtocol(p.Protocol)
	if p.From.Addr().Is4() {
		ip := &layers.IPv4{Version: 4, SrcIP: src, DstIP: dst, Protocol: protocol, TTL: p.TTL, Id: p.ID, FragOffset: uint16(offset / 8)}
		if more {
			ip.Flags = layers.IPv4MoreFragments
		}
		return Serialize(ip, gopacket.Payload(data))
	}
	if more || offset > 0 {
		header := []byte{p.Protocol, 0, byte(offset >> 8), byte(offset), 0, 0, byte(p.ID >> 8), byte(p.ID)}
		if more {
			header[3] |= 1
		}
		protocol, data = layers.IPProtocolIPv6Fragment, append(header, data...)
	}
	return Serialize(&layers.IPv6{Version: 6, SrcIP: src, DstIP: dst, NextHeader: protocol, HopLimit: p.TTL}, gopacket.Payload(data))
}

// Frame returns the packet in an Ethernet frame.
func (p Packet) Frame() []byte { return Framed(p.IP()) }

// Framed puts an IP packet in an Ethernet frame.
func Framed(ip []byte) []byte {
	if ip[0]>>4 == 6 {
		return Ethernet(uint16(layers.EthernetTypeIPv6), ip)
	}
	return Ethernet(uint16(layers.EthernetTypeIPv4), ip)
}

// Ethernet returns a frame, padded to 60 bytes as on a wire.
func Ethernet(etherType uint16, parts ...[]byte) []byte {
	return Serialize(&layers.Ethernet{
		SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, DstMAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}, EthernetType: layers.EthernetType(etherType),
	}, gopacket.Payload(slices.Concat(parts...)))
}

// At returns a packet's Ethernet record, some time after Epoch.
func At(after time.Duration, p Packet) capture.Record { return Raw(after, capture.Ethernet, p.Frame()) }

// Raw returns a record of any bytes.
func Raw(after time.Duration, link capture.Link, parts ...[]byte) capture.Record {
	data := slices.Concat(parts...)
	return capture.Record{Data: data, Time: Epoch.Add(after).UnixNano(), Wire: uint32(len(data)), Link: link}
}

// Pcap returns a pcap file of records of one link type.
func Pcap(records ...capture.Record) []byte {
	link := capture.Ethernet
	if len(records) > 0 {
		link = records[0].Link
	}
	file := pcap.AppendHeader(nil, link)
	for _, rec := range records {
		file = pcap.AppendRecord(file, rec)
	}
	return file
}

// File writes bytes to a new file of a name, and returns its path.
func File(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
