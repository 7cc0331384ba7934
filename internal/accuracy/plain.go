package accuracy

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// Plain is the group of cases that are written packet by packet, with none of
// the simulator's code or variety: even pacing, one size, no options, and
// sequence numbers that never move.
const Plain = "plain, perfectly regular packets"

// An endpoint is an IPv4 address as a number, and a port.
type endpoint struct {
	addr uint32
	port uint16
}

func (e endpoint) plus(hosts, ports int) endpoint {
	return endpoint{e.addr + uint32(hosts), e.port + uint16(ports)}
}

const (
	udp    = 0xff // in place of TCP flags
	synAck = packet.SYN | packet.ACK
	push   = packet.PSH | packet.ACK
)

// A script collects packets in any order.
type script struct{ trace Trace }

func (s *script) send(seconds float64, from, to endpoint, flags uint8, payload int) {
	be, protocol, header := binary.BigEndian, byte(packet.TCP), 20
	if flags == udp {
		protocol, header = packet.UDP, 8
	}
	b := be.AppendUint16(append(make([]byte, 0, 40), 0x45, 0), uint16(20+header+payload))
	b = be.AppendUint32(be.AppendUint32(append(b, 0, 0, 0, 0, 64, protocol, 0, 0), from.addr), to.addr)
	b = be.AppendUint16(be.AppendUint16(b, from.port), to.port)
	if flags == udp {
		b = append(be.AppendUint16(b, uint16(header+payload)), 0, 0)
	} else {
		b = append(b, 0, 0, 0, 1, 0, 0, 0, 1, 0x50, flags, 0xff, 0xff, 0, 0, 0, 0)
	}
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano() + int64(seconds*1e9)
	s.trace = append(s.trace, Frame{Record: capture.Record{Data: b, Time: at, Wire: uint32(len(b) + payload), Link: capture.Raw}})
}

// talk sends packets in turn, the first from a, a gap apart. Each is a pair of flags and payload.
func (s *script) talk(seconds, gap float64, a, b endpoint, packets ...[2]int) {
	for i, p := range packets {
		s.send(seconds+float64(i)*gap, a, b, uint8(p[0]), p[1])
		a, b = b, a
	}
}

func (s *script) connect(seconds float64, a, b endpoint) {
	s.talk(seconds, 0.01, a, b, [2]int{packet.SYN}, [2]int{synAck}, [2]int{packet.ACK})
}

func (s *script) visit(seconds float64, a, b endpoint) {
	s.connect(seconds, a, b)
	s.talk(seconds+0.021, 0.01, a, b, [2]int{push, 300}, [2]int{push, 1200}, [2]int{packet.FIN | packet.ACK}, [2]int{packet.FIN | packet.ACK}, [2]int{packet.ACK})
}

// evenly calls each rate times a second, between two times.
func evenly(from, to, rate float64, each func(i int, seconds float64)) {
	for i := range int((to - from) * rate) {
		each(i, from+float64(i)/rate)
	}
}

// PlainCases are the attacks and honest loads that other detectors get wrong.
func PlainCases() []Case {
	host, subnet, nobody := netip.MustParsePrefix("198.51.100.20/32"), netip.MustParsePrefix("198.51.100.0/24"), netip.Prefix{}
	web, client, far := endpoint{198<<24 | 51<<16 | 100<<8 | 20, 80}, endpoint{192<<24 | 2<<8 | 10, 40000}, endpoint{203<<24 | 113<<8 | 1, 40000}
	on := func(port uint16) endpoint { return endpoint{web.addr, port} }
	many := func(i int) endpoint { return endpoint{11<<24 + uint32(i)*2654435761>>4, 40000} }
	var cases []Case
	add := func(name string, victim netip.Prefix, write func(s *script)) {
		cases = append(cases, Case{Plain, name, victim, func() Trace {
			var s script
			write(&s)
			slices.SortStableFunc(s.trace, func(a, b Frame) int { return cmp.Compare(a.Time, b.Time) })
			return s.trace
		}})
	}
	for name, start := range map[string]float64{"on": 0, "off": 0.045} {
		add("200 SYNs from 200 sources, "+name+" the step", host, func(s *script) {
			evenly(start, start+0.2005, 1000, func(i int, t float64) { s.send(t, far.plus(i, 0), web, packet.SYN, 0) })
		})
	}
	for name, source := range map[string]func(i int) endpoint{"forged sources": many, "one socket": func(int) endpoint { return client }} {
		add("3,000 pps to each host of a /24, from "+name, subnet, func(s *script) {
			evenly(0, 0.5, 3000*256, func(i int, t float64) { s.send(t, source(i), on(9000).plus(i%256-20, 0), udp, 512) })
		})
	}
	add("UDP flood from 1,000 sources", host, func(s *script) {
		evenly(0, 3, 10_000, func(i int, t float64) { s.send(t, many(i%1000), on(9000), udp, 512) })
	})
	add("NTP amplification at 100 pps", host, func(s *script) {
		evenly(0, 5, 100, func(i int, t float64) { s.send(t, endpoint{many(i % 200).addr, 123}, on(40000), udp, 440) })
	})
	add("SYN flood in a busy server's traffic", host, func(s *script) {
		evenly(0, 6, 500, func(i int, t float64) { s.visit(t, many(i), web) })
		evenly(3, 6, 1000, func(i int, t float64) { s.send(t, many(1e6+i), web, packet.SYN, 0) })
	})
	add("HTTP flood from 5 sources", host, func(s *script) {
		evenly(0, 3, 1000, func(i int, t float64) { s.visit(t, far.plus(i%5, i/5), web) })
	})
	for name, holder := range map[string]func(i int) endpoint{"one address": func(i int) endpoint { return client.plus(0, i) }, "150 addresses": many} {
		add("150 slow connections that predate the capture, from "+name, host, func(s *script) {
			evenly(0, 30, 20, func(i int, t float64) { s.talk(t, 0.001, holder(i%150), web, [2]int{push, 10}, [2]int{packet.ACK}) })
		})
	}
	add("memcached amplification off 3 reflectors", host, func(s *script) {
		evenly(0, 1, 15_000, func(i int, t float64) { s.send(t, endpoint{many(i % 3).addr, 11211}, on(40000), udp, 1400) })
	})
	add("forged DNS queries of 8 sizes", host, func(s *script) {
		evenly(0, 3, 2500, func(i int, t float64) { s.send(t, many(i), on(53), udp, 35+int(many(i).addr>>8%8)) })
	})

	add("30 exporters of full flow records", nobody, func(s *script) {
		evenly(0, 12, 600, func(i int, t float64) { s.send(t, many(i%30), on(9995), udp, 1464) })
	})
	add("a flooded /24's answers to one attacker, alone", nobody, func(s *script) {
		evenly(0, 5, 300, func(i int, t float64) { s.send(t, web.plus(i%256-20, 0), far.plus(0, i), synAck, 0) })
	})
	add("speed test on 8 connections", nobody, func(s *script) {
		evenly(0, 0.008, 1000, func(i int, t float64) { s.connect(t, on(50000).plus(0, i), endpoint{far.addr, 443}) })
		evenly(0.05, 2, 40_000, func(i int, t float64) {
			s.talk(t, 1e-5, endpoint{far.addr, 443}, on(50000).plus(0, i%8), [2]int{packet.ACK, 1460}, [2]int{packet.ACK})
		})
	})
	add("one UDP stream", nobody, func(s *script) {
		evenly(0, 2, 50_000, func(_ int, t float64) { s.send(t, client, on(5004), udp, 1316) })
	})
	add("flash crowd", nobody, func(s *script) {
		evenly(0, 15, 20, func(i int, t float64) { s.visit(t, many(i), web) })
		evenly(12, 15, 2000, func(i int, t float64) { s.visit(t, many(1000+i), web) })
	})
	add("500 WebSockets", nobody, func(s *script) {
		evenly(0, 30, 100, func(i int, t float64) { s.talk(t, 0.001, many(i%500), web, [2]int{push, 6}, [2]int{push, 2}) })
	})
	add("resolver with 300 clients", nobody, func(s *script) {
		evenly(0, 5, 2000, func(i int, t float64) {
			s.talk(t, 0.001, many(i%300).plus(0, i/300), on(53), [2]int{udp, 30 + i%17}, [2]int{udp, 100})
			if i%3 == 0 {
				s.talk(t, 0.02, on(20000).plus(0, i), endpoint{many(1000 + i%700).addr, 53}, [2]int{udp, 40}, [2]int{udp, 300})
			}
		})
	})
	slices.SortFunc(cases, func(a, b Case) int { return cmp.Compare(a.Name, b.Name) })
	return cases
}
