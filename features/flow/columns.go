package flow

import (
	"math"

	"weir/capture/packet"
	"weir/features/column"
)

// DefaultSets are the sets of columns that a dataset has unless others are chosen.
var DefaultSets = []string{"core", "rates", "payload", "gaps", "flags", "tcp", "bulk", "activity"}

const (
	packets = "packets"
	bytes   = "bytes"
	micros  = "µs"
)

func catalogue() []definition {
	b := &builder{}
	for _, set := range []struct {
		name string
		add  func()
	}{
		{"core", b.core}, {"rates", b.rates}, {"payload", b.payload}, {"gaps", b.gaps}, {"flags", b.flags}, {"tcp", b.tcp},
		{"bulk", b.bulk}, {"activity", b.activity}, {"sizes", b.sizes}, {"detail", b.detail}, {"link", b.link},
		{"dns", b.dns}, {"sequence", b.sequence},
	} {
		b.set = set.name
		set.add()
	}
	return b.list
}

func (r *row) duration() int64 { return r.Last - r.Start }

func over(a, b int64) float64 {
	if b == 0 {
		return 0
	}
	return float64(a) / float64(b)
}

func (r *row) port(p uint16) int64 {
	if !r.HasPorts() {
		return 0
	}
	return int64(p)
}

func (r *row) icmp(part uint16) int64 {
	if !r.IsICMP() {
		return -1
	}
	return int64(part)
}

func (r *row) appendOuter(b []byte, a packet.Addr) []byte {
	if r.Tunnel == packet.NoTunnel {
		return b
	}
	return a.AppendTo(b)
}

func (b *builder) core() {
	b.identifier("start_time", column.Time, "The row's first packet").integer = func(r *row) int64 { return r.Start }
	b.identifier("end_time", column.Time, "The row's last packet").integer = func(r *row) int64 { return r.Last }
	b.identifier("src_ip", column.Text, "The side that began the flow: the first packet's sender, or its receiver if it is a SYN-ACK").
		text = func(b []byte, r *row) []byte { return r.Src.AppendTo(b) }
	b.identifier("dst_ip", column.Text, "The other side").text = func(b []byte, r *row) []byte { return r.Dst.AppendTo(b) }
	b.identifier("src_port", column.Int32, "0 unless TCP, UDP or SCTP").integer = func(r *row) int64 { return r.port(r.SrcPort) }
	b.identifier("dst_port", column.Int32, "0 unless TCP, UDP or SCTP").integer = func(r *row) int64 { return r.port(r.DstPort) }
	b.int32("protocol", "", "IP protocol number, after any extension headers", always, func(r *row) int64 { return int64(r.Protocol) })
	b.identifier("community_id", column.Text, "Community ID, version 1 with seed 0").text = func(b []byte, r *row) []byte { return r.AppendCommunityID(b) }
	b.identifier("tunnel", column.Text, "The outermost tunnel: `ip`, `gre`, `erspan`, `vxlan`, `geneve`, `gtp-u`, or empty").
		text = func(b []byte, r *row) []byte { return append(b, r.Tunnel.String()...) }
	b.identifier("tunnel_src_ip", column.Text, "The outermost source of forward packets, or empty").text = func(b []byte, r *row) []byte { return r.appendOuter(b, r.Outer.Src) }
	b.identifier("tunnel_dst_ip", column.Text, "Their outermost destination, or empty").text = func(b []byte, r *row) []byte { return r.appendOuter(b, r.Outer.Dst) }
	end := b.add("end_reason", column.Text, "", "`fin`, `rst`, `idle`, `active`, `window`, `evicted`, or `end` when the input ended or the ports were used again", always)
	end.Role, end.text = column.Meter, func(b []byte, r *row) []byte { return append(b, reasonNames[r.Reason]...) }
	b.int64("duration", micros, "`end_time` less `start_time`", plural, (*row).duration)
	for _, w := range ways {
		s := w.side
		b.int64(w.prefix+"packets", packets, "Packets "+w.word+"; each fragment is one", w.plurality, func(r *row) int64 { return int64(r.Sides[s].Packets) })
		b.int64(w.prefix+"bytes", bytes, "IP bytes "+w.word+", as on the wire", w.plurality, func(r *row) int64 { return r.Sides[s].Bytes })
		b.int64(w.prefix+"payload_bytes", bytes, "Bytes "+w.word+" above the transport header", w.plurality, func(r *row) int64 { return r.Sides[s].Payload.Sum })
	}
	b.int32("icmp_type", "", "Of the first packet; -1 unless ICMP", always, func(r *row) int64 { return r.icmp(r.ICMP >> 8) })
	b.int32("icmp_code", "", "Of the first packet; -1 unless ICMP", always, func(r *row) int64 { return r.icmp(r.ICMP & 0xff) })
}

func (b *builder) rates() {
	b.real("packet_rate", "packets/s", "Packets over the duration", plural, func(r *row) float64 { return second * over(int64(r.Packets), r.duration()) })
	b.real("payload_rate", "bytes/s", "Payload bytes over the duration", plural, func(r *row) float64 {
		return second * over(r.Sides[fwd].Payload.Sum+r.Sides[bwd].Payload.Sum, r.duration())
	})
	for _, w := range ways {
		s := w.side
		b.real(w.prefix+"packet_rate", "packets/s", "Packets "+w.word+" over the whole row's duration", plural,
			func(r *row) float64 { return second * over(int64(r.Sides[s].Packets), r.duration()) })
	}
	b.real("down_up_ratio", "ratio", "Backward over forward packets", plural, func(r *row) float64 { return over(int64(r.Sides[bwd].Packets), int64(r.Sides[fwd].Packets)) })
}

func variance(sum int64, squares float64, n uint32) float64 {
	if n < 2 {
		return 0
	}
	return max(squares-float64(float64(sum)*float64(sum))/float64(n), 0) / float64(n-1)
}

// A spreadOf gives a spread of a row, and the number of its values.
type spreadOf func(*row) (*Spread, uint32)

func (b *builder) spread(name, unit, what string, p plurality, of spreadOf) {
	integer := b.int32
	if unit == micros {
		integer = b.int64
	}
	integer(name+"_min", unit, "Smallest "+what, p, func(r *row) int64 { s, _ := of(r); return s.Min })
	integer(name+"_max", unit, "Largest "+what, p, func(r *row) int64 { s, _ := of(r); return s.Max })
	b.real(name+"_mean", unit, "Mean "+what, p, func(r *row) float64 { s, n := of(r); return over(s.Sum, int64(n)) })
	b.real(name+"_std", unit, "Its standard deviation", plural, func(r *row) float64 { s, n := of(r); return math.Sqrt(variance(s.Sum, s.Squares, n)) })
}

func (b *builder) payload() {
	b.spread("payload", bytes, "payload of a packet, empty ones included", always, func(r *row) (*Spread, uint32) { return &r.payload, r.Packets })
	for _, w := range ways {
		s := w.side
		b.spread(w.prefix+"payload", bytes, "payload of a "+w.word+" packet", w.plurality, func(r *row) (*Spread, uint32) { return &r.Sides[s].Payload, r.Sides[s].Packets })
		b.int32(w.prefix+"data_packets", packets, "Packets "+w.word+" that have payload", w.plurality, func(r *row) int64 { return int64(r.Sides[s].DataPackets) })
		b.int64(w.prefix+"header_bytes", bytes, "Transport header bytes "+w.word, w.plurality, func(r *row) int64 { return r.Sides[s].HeaderBytes })
		b.int32(w.prefix+"header_min", bytes, "Smallest transport header "+w.word, w.plurality, func(r *row) int64 { return int64(r.Sides[s].MinHeader % math.MaxUint8) })
	}
}

func (b *builder) gaps() {
	b.spread("gap", micros, "time between two packets in a row", plural, func(r *row) (*Spread, uint32) { return &r.Gaps, r.Packets - 1 })
	for _, w := range ways {
		s := w.side
		b.spread(w.prefix+"gap", micros, "time between two "+w.word+" packets", plural,
			func(r *row) (*Spread, uint32) { return &r.Sides[s].Gap, max(r.Sides[s].Packets, 1) - 1 })
		b.int64(w.prefix+"duration", micros, "From the first to the last "+w.word+" packet", plural, func(r *row) int64 { return r.Sides[s].Gap.Sum })
	}
}

var flagNames = [8]string{"fin", "syn", "rst", "psh", "ack", "urg", "ece", "cwr"}

func (b *builder) flags() {
	for bit, name := range flagNames {
		b.int32(name+"_packets", packets, "Packets with that TCP flag", always, func(r *row) int64 { return r.Sides[fwd].flagCount(bit) + r.Sides[bwd].flagCount(bit) })
	}
	b.flagsByWay(packet.RST | packet.PSH | packet.URG)
}

func (b *builder) flagsByWay(flags uint8) {
	for _, w := range ways {
		for bit, name := range flagNames {
			if s := w.side; flags>>bit&1 != 0 {
				b.int32(w.prefix+name+"_packets", packets, "Packets "+w.word+" with that TCP flag", w.plurality, func(r *row) int64 { return r.Sides[s].flagCount(bit) })
			}
		}
	}
}

func (r *row) handshakeTime(stage uint8, from, to int64) int64 {
	if r.Stage < stage {
		return 0
	}
	return max(to-from, 0)
}

func (b *builder) tcp() {
	b.int32("handshake", "", "How far the connection's handshake was seen: 0 not at all, 1 SYN, 2 SYN-ACK, 3 complete", always, func(r *row) int64 { return int64(r.Stage) })
	b.int64("handshake_rtt", micros, "From the last SYN before the SYN-ACK to the ACK; 0 unless complete", plural, func(r *row) int64 { return r.handshakeTime(3, r.SYN, r.Shaken) })
	b.int64("server_rtt", micros, "From that SYN to the SYN-ACK: the round trip from the tap to the server", plural, func(r *row) int64 { return r.handshakeTime(2, r.SYN, r.SYNACK) })
	for _, w := range ways {
		s := w.side
		b.int32(w.prefix+"init_window", bytes, "The first TCP window "+w.word+", unscaled", w.plurality, func(r *row) int64 { return int64(r.Sides[s].FirstWindow) })
		b.int32(w.prefix+"retransmissions", packets, "Segments "+w.word+" with data, SYN or FIN that start below the highest number sent; no keep-alives", plural,
			func(r *row) int64 { return int64(r.Events[s].Retransmissions) })
	}
}

func (b *builder) bulk() {
	for _, w := range ways {
		s := w.side
		b.real(w.prefix+"bulk_packets", packets, "Mean packets of a "+w.word+" bulk: 4 or more with payload, at most 1 s apart, and no payload the other way", plural,
			func(r *row) float64 { return over(r.Events[s].Bulk.Packets, int64(r.Events[s].Bulks)) })
		b.real(w.prefix+"bulk_bytes", bytes, "Mean payload of such a bulk", plural, func(r *row) float64 { return over(r.Events[s].Bulk.Bytes, int64(r.Events[s].Bulks)) })
		b.real(w.prefix+"bulk_rate", "bytes/s", "Their payload over their duration", plural,
			func(r *row) float64 { return second * over(r.Events[s].Bulk.Bytes, r.Events[s].Bulk.Duration) })
	}
}

func (b *builder) activity() {
	b.int32("subflows", "", "Gaps over 1 s, plus one", always, func(r *row) int64 { return int64(r.Subflows) })
	for _, w := range ways {
		s := w.side
		b.real(w.prefix+"subflow_packets", packets, "Packets "+w.word+" a subflow", w.plurality, func(r *row) float64 { return over(int64(r.Sides[s].Packets), int64(r.Subflows)) })
		b.real(w.prefix+"subflow_bytes", bytes, "Payload "+w.word+" a subflow", w.plurality, func(r *row) float64 { return over(r.Sides[s].Payload.Sum, int64(r.Subflows)) })
	}
	b.spread("active", micros, "stretch between idle times, the first and last included, if longer than 0", plural, func(r *row) (*Spread, uint32) { return &r.Active, r.Actives })
	b.spread("idle", micros, "gap over `--activity-gap`", plural, func(r *row) (*Spread, uint32) { return &r.Idle, r.Idles })
	b.int64("connection_duration", micros, "From the first packet of the flow's first row to `end_time`", plural, func(r *row) int64 { return r.Last - min(r.Began, r.Start) })
}
