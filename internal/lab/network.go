//go:build linux

package lab

import (
	"net/netip"

	"golang.org/x/net/bpf"
)

// The addresses of a Network. Of the attackers', the outside host has the first 256.
var (
	Clients   = netip.MustParsePrefix("198.18.0.0/16")
	Attackers = netip.MustParsePrefix("100.64.0.0/10")
	Servers   = netip.MustParsePrefix("10.0.0.0/8")
)

// A Network is three hosts in a row: Outside's "out" leads to Gateway's "wan", and Gateway's "lan" to Inside's "in".
type Network struct {
	Outside, Gateway, Inside *Host
	// These count the attackers' packets: as they are sent, and as they reach the servers.
	Attacked, Reached *Wire
}

// NewNetwork returns a network whose gateway routes, and whose links are silent.
func NewNetwork() (n *Network, err error) {
	n = &Network{}
	for _, h := range []**Host{&n.Outside, &n.Gateway, &n.Inside} {
		if *h, err = NewHost(); err != nil {
			n.Close()
			return nil, err
		}
	}
	// Neighbours are fixed, so there is no ARP.
	end := func(name, self, peer, mac, peerMAC string) []string {
		return []string{"link set " + name + " address 02:00:00:00:00:" + mac, "address add " + self + "/30 dev " + name,
			"neighbour add " + peer + " lladdr 02:00:00:00:00:" + peerMAC + " dev " + name}
	}
	hostile := []bpf.Instruction{
		bpf.LoadAbsolute{Off: 26, Size: 4}, bpf.ALUOpConstant{Op: bpf.ALUOpShiftRight, Val: uint32(32 - Attackers.Bits())},
		bpf.JumpIf{Val: number(Attackers.Addr()) >> (32 - Attackers.Bits()), SkipFalse: 1}, bpf.RetConstant{Val: 1}, bpf.RetConstant{},
	}
	for _, step := range []func() error{
		func() error { return n.Outside.Join("out", n.Gateway, "wan") },
		func() error { return n.Gateway.Join("lan", n.Inside, "in") },
		func() error { return n.Gateway.Set("ipv4/ip_forward", "1") },
		func() error {
			return n.Outside.IP(append(end("out", "192.0.2.1", "192.0.2.2", "01", "02"), "route add default via 192.0.2.2",
				"route add local "+Clients.String()+" dev lo", "route add local "+Attackers.Addr().String()+"/24 dev lo")...)
		},
		func() error {
			return n.Gateway.IP(append(end("wan", "192.0.2.2", "192.0.2.1", "02", "01"), "route add default via 192.0.2.1")...)
		},
		func() error {
			return n.Gateway.IP(append(end("lan", "192.0.2.5", "192.0.2.6", "05", "06"), "route add "+Servers.String()+" via 192.0.2.6")...)
		},
		func() error {
			return n.Inside.IP(append(end("in", "192.0.2.6", "192.0.2.5", "06", "05"), "route add default via 192.0.2.5", "route add local "+Servers.String()+" dev lo")...)
		},
		func() (err error) { n.Attacked, err = n.Outside.Wire("out", hostile...); return err },
		func() (err error) { n.Reached, err = n.Inside.Wire("in", hostile...); return err },
	} {
		if err := step(); err != nil {
			n.Close()
			return nil, err
		}
	}
	return n, nil
}

// Close lets the hosts go.
func (n *Network) Close() {
	for _, w := range []*Wire{n.Attacked, n.Reached} {
		if w != nil {
			w.Close()
		}
	}
	for _, h := range []*Host{n.Outside, n.Gateway, n.Inside} {
		if h != nil {
			h.Close()
		}
	}
}
