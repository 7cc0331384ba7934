package flow

import (
	"encoding/hex"
	"fmt"

	"weir/capture/packet"
	"weir/features/column"
)

// The sets in this file are left out unless they are asked for.

func (b *builder) sizes() {
	b.spread("size", bytes, "IP length", always, func(r *row) (*Spread, uint32) { return &r.length, r.Packets })
	for _, w := range ways {
		s := w.side
		b.spread(w.prefix+"size", bytes, "IP length "+w.word, w.plurality, func(r *row) (*Spread, uint32) { return &r.Details[s].Length, r.Sides[s].Packets })
	}
	from := uint32(0)
	for i, limit := range sizeLimits {
		b.int32(fmt.Sprintf("packets_to_%d", limit), packets, fmt.Sprintf("Packets of %d to %d IP bytes", from+1, limit), always,
			func(r *row) int64 { return int64(r.Details[fwd].Sizes[i] + r.Details[bwd].Sizes[i]) })
		from = limit
	}
}

func (r *row) flagMask(side int) (mask int64) {
	for bit := range flagNames {
		mask |= min(r.Sides[side].flagCount(bit), 1) << bit
	}
	return mask
}

func (r *row) sideStart(side int) int64 {
	if r.Sides[side].Packets == 0 {
		return 0
	}
	return r.Sides[side].Last - r.Sides[side].Gap.Sum - r.Start
}

func (b *builder) detail() {
	b.int32("ip_version", "", "4 or 6", always, func(r *row) int64 {
		if r.V6 {
			return 6
		}
		return 4
	})
	b.int32("ttl_min", "hops", "Smallest time to live or hop limit", always, func(r *row) int64 { return r.least(int64(r.Details[fwd].MinTTL), int64(r.Details[bwd].MinTTL)) })
	b.int32("ttl_max", "hops", "Largest", always, func(r *row) int64 { return int64(max(r.Details[fwd].MaxTTL, r.Details[bwd].MaxTTL)) })
	b.flagsByWay(^uint8(packet.RST | packet.PSH | packet.URG))
	b.int32("tcp_flags", "", "All packets' TCP flags, ORed", always, func(r *row) int64 { return r.flagMask(fwd) | r.flagMask(bwd) })
	for _, w := range ways {
		s := w.side
		b.int32(w.prefix+"tcp_flags", "", "TCP flags "+w.word+", ORed", w.plurality, func(r *row) int64 { return r.flagMask(s) })
		b.int32(w.prefix+"window_max", bytes, "Largest TCP window "+w.word+", unscaled", w.plurality, func(r *row) int64 { return int64(r.Sides[s].MaxWindow) })
		b.int64(w.prefix+"retransmitted_bytes", bytes, "IP bytes of the retransmissions "+w.word, plural, func(r *row) int64 { return r.Events[s].RetransmittedBytes })
		b.real(w.prefix+"byte_rate", "bytes/s", "IP bytes "+w.word+" over the whole row's duration", plural, func(r *row) float64 { return second * over(r.Sides[s].Bytes, r.duration()) })
		b.int64(w.prefix+"start", micros, "From `start_time` to the first "+w.word+" packet", plural, func(r *row) int64 { return r.sideStart(s) })
	}
}

func appendMAC(b, mac []byte) []byte {
	for i := range mac {
		if i > 0 {
			b = append(b, ':')
		}
		b = hex.AppendEncode(b, mac[i:i+1])
	}
	return b
}

func (b *builder) link() {
	b.identifier("src_mac", column.Text, "The Ethernet source of forward packets; zeros on other links").text = func(b []byte, r *row) []byte { return appendMAC(b, r.MACs[6:]) }
	b.identifier("dst_mac", column.Text, "Their Ethernet destination").text = func(b []byte, r *row) []byte { return appendMAC(b, r.MACs[:6]) }
	b.identifier("vlan", column.Int32, "The first packet's outermost VLAN, or 0").integer = func(r *row) int64 { return int64(r.VLAN) }
	b.identifier("tunnel_id", column.Int64, "The first packet's VNI, TEID, GRE key or ERSPAN session, or 0").integer = func(r *row) int64 { return int64(r.Outer.ID) }
	for _, w := range ways {
		s := w.side
		b.int64(w.prefix+"frame_bytes", bytes, "Link-layer bytes "+w.word+", with padding and tunnels", w.plurality, func(r *row) int64 { return r.Details[s].FrameBytes })
	}
	b.int32("frame_min", bytes, "Shortest frame", always, func(r *row) int64 { return r.least(int64(r.Details[fwd].MinFrame), int64(r.Details[bwd].MinFrame)) })
	b.int32("frame_max", bytes, "Longest frame", always, func(r *row) int64 { return int64(max(r.Details[fwd].MaxFrame, r.Details[bwd].MaxFrame)) })
}

func (b *builder) dns() {
	b.identifier("dns_id", column.Int32, "The transaction ID of the row's first DNS message over UDP").integer = func(r *row) int64 { return int64(r.DNSID) }
	b.int32("dns_type", "", "Its question's type; 0 if that was not captured", always, func(r *row) int64 { return int64(r.DNSType) })
	b.int64("dns_ttl", "s", "Time to live of the first response's first answer", always, func(r *row) int64 { return int64(r.DNSTTL) })
	b.int32("dns_query_bytes", bytes, "Size of the first query", always, func(r *row) int64 { return int64(r.DNSBytes[0]) })
	b.int32("dns_response_bytes", bytes, "Size of the first response, with all its fragments", always, func(r *row) int64 { return int64(r.DNSBytes[1]) })
}

func (b *builder) sequence() {
	b.add("first_sizes", column.List, bytes, "IP lengths of the row's first `--first-packets` packets", always).item = func(it item) int64 { return int64(it.Length) }
	b.add("first_gaps", column.List, micros, "The time before each of them; the first is 0", always).item = func(it item) int64 { return int64(it.Gap) }
	b.add("first_directions", column.List, "", "Their directions: 0 forward, 1 backward", always).item = func(it item) int64 { return int64(it.Side) }
}
