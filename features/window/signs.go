package window

import (
	"math"

	"weir/capture/packet"
)

// What ports say of a datagram, and the packet within of a tunnel's.

// A use is what is known of a UDP port.
type use uint8

const (
	amplifies use = 1 << iota
	streams       // its service amplifies, but also carries calls, games or tunnels
	deaf          // its service speaks TCP alone, and no client is given it
)

var uses = func() (table [1 << 16]use) {
	for port := range Amplifiers {
		table[port] = amplifies
	}
	for _, port := range []uint16{500, 1194, 3389, 3478, 4500, 10001, 27015} {
		table[port] |= streams
	}
	for _, port := range []uint16{0, 20, 21, 22, 23, 25, 80, 110, 143} {
		table[port] = deaf
	}
	return table
}()

// misdirected reports whether a packet is a datagram for a port where nothing would ask for it or answer it.
func misdirected(h *packet.Header, kind Counter) bool {
	const quic = 443
	return (uses[h.DstPort] == deaf || h.DstPort == quic && kind == DNSResponse) &&
		h.Protocol == packet.UDP && h.Traits&(packet.LaterFragment|packet.NoTransport) == 0
}

// signals reports whether a tunnel's inner packet is of a kind that floods are made of, conversations have few of,
// and no victim answers with. It keeps no state, since one tunnel may carry more connections than its lane remembers.
func signals(inner *packet.Header) bool {
	if inner.Traits&packet.NoTransport != 0 {
		return false
	}
	switch kind := Kind(inner); kind {
	case SYN, OddFlags, ICMPEcho:
		return true
	default:
		return misdirected(inner, kind)
	}
}

// countSigns counts the rare packets of a run, which begins at headers[0], once they have their slots.
func (c *Counting) countSigns(headers []packet.Header, rare []uint8) {
	for _, i := range rare {
		h, k := &headers[i], &c.lookups[i%run]
		if k.packets == 0 {
			continue
		}
		if misdirected(h, k.kind) {
			c.slots[k.slot].add(Misdirected, 1)
		}
		if next := headers[int(i)+1:]; len(next) > 0 && next[0].Traits&packet.Tunnelled != 0 && signals(&next[0]) {
			c.slots[k.slot].add(WrappedSignals, 1)
		}
	}
}

// signs adds the columns of packets that honest traffic has few of.
func (b *builder) signs() {
	b.inSecond("misdirected", "packets", "UDP to port 0 or that of a TCP service such as 22 or 80, and DNS responses to 443", Misdirected)
	b.share("misdirected_share", "Share of packets that are those", Misdirected, Packets)
	b.count("misdirected_answers_1s", "packets", "The fewer of those packets, and of DNS responses and UDP from amplifiers' ports", (*Row).misdirectedAnswers)
	b.real("misdirected_answer_share", "ratio", "The same, over all packets, if there are 3 sources or more", func(r *Row) float32 {
		if r.Second[Sources1] < 3 {
			return 0
		}
		return ratio(r.misdirectedAnswers(), r.Second[Packets])
	})
	b.inSecond("wrapped_signals", "packets", "Tunnelled packets that hold a SYN, odd flags, echo request or misdirected UDP", WrappedSignals)
	b.real("wrapped_signal_share", "ratio", "Those packets above the usual, over all above the usual plus 1",
		func(r *Row) float32 { return r.excess(WrappedSignals) / (r.excess(Packets) + 1) })
	b.share("wrapped_signal_share_1s", "Share of packets that are those", WrappedSignals, Packets)
	b.share("neighbour_share", "Share of connections and steps that are an unasked SYN-ACK, reset or ICMP answer from the /24 or /64 of the one before", Neighbours, Connections)
	b.count("far_syn_acks", "packets", "SYN-ACKs less those neighbours, and less the senders' packets that came second to fourth",
		func(r *Row) uint64 { return r.shortfall(SYNACK, Neighbours, Unanswered+1, Solicited) })
	b.count("reflectors_1s", "sources", "The fewest of sources, connections begun, and UDP from amplifiers' ports",
		func(r *Row) uint64 { return min(r.Second[Sources1], r.Second[Unanswered], r.Second[Reflected]) })
	b.count("large_answers_1s", "packets", "The fewer of packets over 1024 IP bytes, and of DNS responses, UDP from amplifiers' ports and later fragments", (*Row).largeAnswers)
	b.real("large_answer_share", "ratio", "The same, over the latter", func(r *Row) float32 { return ratio(r.largeAnswers(), r.amplified()) })
	b.count("loose_1s", "packets", "Overdue SYNs, stray SYN-ACKs and flags, misdirected UDP, later fragments, and other protocols than TCP and UDP", (*Row).loose)
	b.real("loose_share", "ratio", "The same, over all packets", func(r *Row) float32 { return ratio(r.loose(), r.Second[Packets]) })
	b.count("loose_sources", "sources", "The fewer of those packets less the neighbours, and of new sources",
		func(r *Row) uint64 { return min(r.loose()-min(r.loose(), r.Second[Neighbours]), r.Second[NewSources]) })
	b.count("lone_sources_10s", "sources", "Sources in 10 s, less handshakes, replies, DNS queries, neighbours and connections that began without SYN", func(r *Row) uint64 {
		s := &r.Long
		return s[Sources10] - min(s[Sources10], max(s[Handshakes], s[Replies])+s[DNSQuery]+s[Neighbours]+s[Midstream])
	})
	b.longShare("packets_per_source", "Packets a source", Packets, Sources10)
	b.real("same_size_deviation", "ratio", "By how many standard deviations more payloads were as long as the one before than 1 in 30, over 10 s", func(r *Row) float32 {
		chance := float64(r.Long[Compared]) / 30
		return float32((float64(r.Long[SameSize]) - chance) / math.Sqrt(chance+1))
	})
	b.real("web_data_1s", "packets", "TCP ACKs with payload, times the share of connections and steps that go to a web port", func(r *Row) float32 { return r.onWeb(TCPData) })
	b.real("web_hoarded_1s", "connections", "Connections of sources that have had 12 others in 10 s, times that share", func(r *Row) float32 { return r.onWeb(Hoarded) })
	b.real("opening_jump", "connections", "Connections begun in the step, less their mean in the second's other steps",
		func(r *Row) float32 { return r.jump(r.Now[Unanswered], r.Second[Unanswered]) })
	b.real("unusual_jump", "packets", "The same, of packets other than UDP, DNS queries and those of TCP's handshake, data and close",
		func(r *Row) float32 { return r.jump(r.Now.unusual(), r.Second.unusual()) })
}

func (r *Row) misdirectedAnswers() uint64 {
	return min(r.Second[Misdirected], r.Second[DNSResponse]+r.Second[Reflected])
}

func (r *Row) amplified() uint64 {
	return r.Second[DNSResponse] + r.Second[Reflected] + r.Second[Fragment]
}

func (r *Row) largeAnswers() uint64 { return min(r.amplified(), r.Second[Size+sizeClasses-1]) }

func (r *Row) loose() uint64 {
	return r.overdue() + r.shortfall(SYNACK, Solicited) + r.strayFlags() + r.Second[Misdirected] + r.Second.total(ICMPEcho, int(kinds-ICMPEcho))
}

// onWeb estimates how much of a counter's last second went to web ports.
func (r *Row) onWeb(c Counter) float32 {
	return ratio(r.Second[c]*(r.Second[ToWeb]+r.Second[ToSecureWeb]), r.Second[Connections])
}

// unusual counts the packets of kinds that a busy server gets few of.
func (s *Sums) unusual() uint64 {
	return s[RST] + s[OddFlags] + s[Reflected] + s.total(DNSResponse, int(kinds-DNSResponse))
}

// jump is by how much a step is over the others of its second.
func (r *Row) jump(step, sum uint64) float32 {
	return float32(int64(step)) - ratio(sum-min(step, sum), uint64(r.SecondSteps-1))
}
