package live

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"strconv"
	"time"

	"weir/capture"
	"weir/capture/packet"
)

// ownTraffic knows this machine's packets to and from the servers that the process
// writes to. Captured, they would make more of themselves. It goes by server and not
// by connection, since another process here may be fetching the same packets back.
type ownTraffic struct {
	servers       map[endpoint]time.Time // when a socket last led there; zero for those that were named
	local         map[packet.Addr]bool
	looked, swept time.Time
}

type endpoint struct {
	addr packet.Addr
	port uint16
}

// linger is how long a server is remembered after its last connection.
const linger = time.Minute

func newOwnTraffic(servers []string) *ownTraffic {
	o := &ownTraffic{servers: map[endpoint]time.Time{}}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, server := range servers {
		// What fails here is found among the sockets, once it is connected.
		host, service, _ := net.SplitHostPort(server)
		port, _ := strconv.ParseUint(service, 10, 16)
		addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, addr := range addrs {
			o.servers[endpoint{packet.AddrOf(addr.Unmap()), uint16(port)}] = time.Time{}
		}
	}
	return o
}

// refresh finds the brokers and datanodes that the named servers have led to by some time.
func (o *ownTraffic) refresh(by int64) {
	if o == nil || o.looked.UnixNano() >= by && time.Since(o.looked) < capture.Step {
		return
	}
	now := time.Now()
	o.looked = now
	peers(func(peer netip.AddrPort) {
		e := endpoint{packet.AddrOf(peer.Addr().Unmap()), peer.Port()}
		if seen, known := o.servers[e]; !known || !seen.IsZero() {
			o.servers[e] = now
		}
	})
	if now.Sub(o.swept) < 5*time.Second {
		return
	}
	maps.DeleteFunc(o.servers, func(_ endpoint, seen time.Time) bool { return !seen.IsZero() && now.Sub(seen) > linger })
	addrs, err := net.InterfaceAddrs()
	if err != nil {
		return
	}
	o.local, o.swept = map[packet.Addr]bool{}, now
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			o.local[packet.AddrOf(prefix.Addr())] = true
		}
	}
}

func (o *ownTraffic) has(r *capture.Record) bool {
	var h packet.Header
	if packet.Unwrap(r, &h); h.Protocol != packet.TCP {
		return false
	}
	between := func(here packet.Addr, there endpoint) bool {
		_, known := o.servers[there]
		return known && o.local[here]
	}
	return between(h.Src, endpoint{h.Dst, h.DstPort}) || between(h.Dst, endpoint{h.Src, h.SrcPort})
}
