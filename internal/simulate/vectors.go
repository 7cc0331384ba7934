package simulate

import "weir/capture/packet"

// A vector is a kind of attack.
type vector struct {
	name    string
	least   float64 // the lowest rate at which its composition shows
	origins []origin
	shape   string // if not its origin
	// arm draws a tool's habits, and returns its shot, or nil if it paces itself.
	arm func(a *attack) shot
	// connects says that it needs a server, and so cannot be spread over a prefix.
	connects bool
}

const mixture, reflected = "mixture", "reflected"

var (
	anyOrigin  = []origin{forged, forged, forged, botnet, few, one, one, nat}
	manyOrigin = []origin{forged, botnet}
	realOrigin = []origin{botnet, few, one, nat}
	reflectors = []origin{botnet, botnet, botnet, botnet, botnet, botnet, botnet, nat}
)

var vectors = append([]vector{
	{name: "syn_flood", least: 100, origins: anyOrigin, arm: flagFlood(packet.SYN, packet.SYN, packet.SYN, packet.SYN|packet.ECE|packet.CWR)},
	{name: "synack_reflection", least: 100, origins: []origin{botnet}, shape: reflected, arm: synAckReflection},
	{name: "ack_flood", least: 200, origins: anyOrigin, arm: flagFlood(packet.ACK, packet.ACK, pshAck)},
	{name: "rst_flood", least: 120, origins: anyOrigin, arm: flagFlood(packet.RST, rstAck)},
	{name: "flag_flood", least: 120, origins: anyOrigin, arm: flagFlood(
		0, packet.FIN, finAck, synAck, packet.SYN|packet.FIN, packet.SYN|packet.RST, packet.FIN|packet.PSH|packet.URG, packet.PSH, packet.URG, 0x3f)},
	{name: "udp_flood", least: 120, origins: anyOrigin, arm: udpFlood},
	{name: "icmp_flood", least: 120, origins: anyOrigin, arm: icmpFlood},
	{name: "gre_flood", least: 120, origins: manyOrigin, arm: greFlood},
	{name: "protocol_flood", least: 200, origins: anyOrigin, arm: protocolFlood},
	{name: "fragment_flood", least: 150, origins: anyOrigin, arm: fragmentFlood},
	{name: "dns_query_flood", least: 400, origins: anyOrigin, arm: queryFlood, connects: true},
	{name: "http_flood", least: 800, origins: realOrigin, arm: httpFlood, connects: true},
	{name: "tls_flood", least: 800, origins: realOrigin, arm: tlsFlood, connects: true},
	{name: "connection_flood", least: 400, origins: realOrigin, arm: connectionFlood, connects: true},
	{name: SlowExhaustion, least: 20, origins: []origin{botnet, botnet, few, one, one, nat}, arm: slowExhaustion, connects: true},
}, amplifications()...)
