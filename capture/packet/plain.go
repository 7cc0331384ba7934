package packet

import "weir/capture"

// Plain reads only the tuple of the commonest frames: TCP and UDP straight over IP
// and Ethernet, in no fragment and no tunnel. It takes a third of Decode's time,
// and reports false for all other frames.
func (t *Tuple) Plain(rec *capture.Record) bool {
	const ports = 4
	b := rec.Data
	if len(b) < ethernetHeader+ipv4Header+ports || rec.Link != capture.Ethernet {
		return false
	}
	var both uint32
	switch start, ip := be.Uint32(b[12:]), b[ethernetHeader:]; {
	case start>>8 == etherIPv4<<8|0x45 && be.Uint16(ip[6:])&fragmented == 0 && be.Uint16(ip[2:]) >= ipv4Header+ports:
		t.Src, t.Dst, t.Protocol, both = addr4(ip[12:]), addr4(ip[16:]), ip[9], be.Uint32(ip[ipv4Header:])
	case start>>12 == etherIPv6<<4|6 && len(ip) >= ipv6Header+ports && be.Uint16(ip[4:]) >= ports:
		t.Src, t.Dst, t.Protocol, both = addr6(ip[8:]), addr6(ip[24:]), ip[6], be.Uint32(ip[ipv6Header:])
	default:
		return false
	}
	t.SrcPort, t.DstPort = uint16(both>>16), uint16(both)
	// Neither test branches on which of the two protocols it is, since that cannot be predicted.
	if (uint64(1<<TCP|1<<UDP)>>t.Protocol)&1 == 0 {
		return false
	}
	if t.DstPort-gtpPort <= linuxVXLANPort-gtpPort || t.SrcPort == gtpPort { // the lowest and highest of the tunnels' ports
		return !(&Header{Tuple: *t}).mayTunnel()
	}
	return true
}
