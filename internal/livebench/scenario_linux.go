package livebench

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"weir/capture/packet"
	"weir/internal/lab"
)

// A variant is one form of a phase's own traffic. Repeats rotate through them.
type variant struct {
	name     string
	flood    lab.Flood
	visitors []lab.Visitors // in place of a flood
}

type phase struct {
	name     string
	variants []variant
	regulars bool // the victim also has its usual visitors
	victim   netip.Addr
}

// patience lets a client send its SYN a second time, and not a third.
const patience = 2 * time.Second

func clients(first, count int, rate float64, requests int, path string) lab.Visitors {
	return lab.Visitors{First: lab.Nth(lab.Clients, first), Count: count, Rate: rate, Requests: requests, Path: path, Patience: patience}
}

func bots(count int, rate float64, requests int) []lab.Visitors {
	return []lab.Visitors{{First: lab.Nth(lab.Attackers, 1), Count: count, Rate: rate, Requests: requests, Path: "/page", Patience: 500 * time.Millisecond}}
}

var regulars = clients(1, 30, 30, 2, "/page")

var peace = []phase{
	{name: "normal", regulars: true, variants: []variant{
		{name: "pages"},
		{name: "downloads", visitors: []lab.Visitors{clients(100, 10, 10, 1, "/file")}},
		{name: "long connections", visitors: []lab.Visitors{clients(100, 20, 10, 30, "/page")}},
	}},
	{name: "flash crowd", regulars: true, variants: []variant{
		{name: "twentyfold", visitors: []lab.Visitors{clients(1000, 20_000, 600, 2, "/page")}},
		{name: "with a heavy client", visitors: []lab.Visitors{clients(1000, 20_000, 400, 2, "/page"), clients(200, 1, 20, 20, "/page")}},
		{name: "single requests", visitors: []lab.Visitors{clients(1000, 20_000, 900, 1, "/page")}},
	}},
}

var vectors = []phase{
	{name: "syn_flood", variants: []variant{
		{name: "forged, bare", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80}},
		{name: "forged, like a client's", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80, Size: 20}},
		{name: "4 sources", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.SYN, DstPort: 80, Sources: 4}},
	}},
	{name: "ack_flood", variants: []variant{
		{name: "bare", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.ACK, DstPort: 80}},
		{name: "with data", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.ACK | packet.PSH, DstPort: 80, Size: 512}},
		{name: "like a client's", flood: lab.Flood{Protocol: packet.TCP, Flags: packet.ACK, DstPort: 80, Size: 12}},
	}},
	{name: "udp_flood", variants: []variant{
		{name: "one port and size", flood: lab.Flood{Protocol: packet.UDP, DstPort: 80, Size: 512}},
		{name: "any port", flood: lab.Flood{Protocol: packet.UDP, Size: 1024}},
		{name: "any port and size", flood: lab.Flood{Protocol: packet.UDP, Spread: 1400}},
	}},
	{name: "amplification", variants: []variant{
		{name: "NTP", flood: lab.Flood{Protocol: packet.UDP, SrcPort: 123, Size: 440, Sources: 2000}},
		{name: "DNS", flood: lab.Flood{Protocol: packet.UDP, SrcPort: 53, Size: 1100, Spread: 300, Sources: 5000}},
		{name: "memcached", flood: lab.Flood{Protocol: packet.UDP, SrcPort: 11211, Size: 1400, Sources: 100}},
	}},
	{name: "icmp_flood", variants: []variant{
		{name: "small", flood: lab.Flood{Protocol: packet.ICMP, Size: 56}},
		{name: "large", flood: lab.Flood{Protocol: packet.ICMP, Size: 1200}},
		{name: "200 sources", flood: lab.Flood{Protocol: packet.ICMP, Sources: 200}},
	}},
	{name: "http_flood", variants: []variant{
		{name: "1 source", visitors: bots(1, 1500, 1)},
		{name: "4 sources", visitors: bots(4, 1500, 1)},
		{name: "8 sources", visitors: bots(8, 1500, 2)},
	}},
}

// phases gives each a victim in a /16 of its own, since an incident outlasts its phase.
func (o *Options) phases() []phase {
	all := slices.Clone(peace)
	for _, p := range vectors {
		all = append(all, phase{name: p.name + " alone", variants: p.variants}, phase{name: p.name + " mixed", variants: p.variants, regulars: true})
	}
	for i := range all {
		all[i].victim = lab.Nth(lab.Servers, (i+1)<<16+10)
	}
	return slices.DeleteFunc(all, func(p phase) bool {
		return len(o.Only) > 0 && !slices.ContainsFunc(o.Only, func(part string) bool { return strings.Contains(p.name, part) })
	})
}
