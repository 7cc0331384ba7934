package window

import "weir/capture/packet"

// conduct counts what a connection's first packet in a step shows of its
// sender, who last sent so many steps ago. A one-way tap sees it too.
func (s *slot) conduct(h *packet.Header, kind Counter, from, to *end, hoards bool, pause uint32) {
	const services, longPause, fewBytes = 1024, second / 2, 200
	served := h.SrcPort < services || h.SrcPort == 8000 || h.SrcPort == 8080 || h.SrcPort == 8443
	served = served && h.DstPort > min(h.SrcPort, services-1) && h.HasPorts()
	if kind == Reflected {
		served = uses[h.SrcPort]&streams == 0 && h.DstPort != h.SrcPort
	}
	if served || kind == RST && h.Seq == 0 && h.Flags&packet.ACK != 0 {
		s.add(FromService, 1)
	}
	if h.Protocol != packet.TCP {
		return
	}
	// Elsewhere than on the plain web, a host with a few such connections is sending heartbeats.
	mayStall := hoards
	switch h.DstPort {
	case 80, 8000, 8080:
		s.add(ToWeb, 1)
		mayStall = true
	case 443, 8443:
		s.add(ToSecureWeb, 1)
	}
	if kind != BareACK && kind != TCPData || from.Sent&sentACK == 0 {
		return
	}
	switch mark := ackMark(h.Ack); {
	case (mark>>12-from.Ack>>12+1)%16 > 2:
		s.add(Erratic, 1)
	case mark != from.Ack || to.Sent&sentNews != 0:
		s.add(Heard, 1)
		from.Sent |= heardNews
	}
	from.Ack, to.Sent = ackMark(h.Ack), to.Sent&^sentNews
	if h.Window == 0 || h.Flags&packet.PSH != 0 {
		if mayStall && from.Sent&heardNews == 0 && (h.Window == 0 || from.Sent&sentData != 0) && pause >= longPause && h.Payload <= fewBytes {
			s.add(Stalled, 1)
		}
		from.Sent &^= heardNews
	}
}

// compare notes whether a payload is as long as the one before it. Tools repeat themselves, and people do not.
func (s *slot) compare(l *lane, h *packet.Header) {
	last := l.lastSize(h)
	s.add(Compared, 1)
	if *last == uint16(h.Payload) {
		s.add(SameSize, 1)
	}
	*last = uint16(h.Payload)
}

// answers has a bit for each kind of packet that a flood's victim sends back.
const answers uint32 = 1<<SYNACK | 1<<RST | 1<<ICMPOther

// locate notes whether an answer comes from the network of the one before it.
// A flooded prefix's answers all do, while reflectors lie far apart.
func (s *slot) locate(l *lane, h *packet.Header) {
	bits := prefixBits[0].v6
	if h.Src.Is4() {
		bits = prefixBits[0].v4
	}
	last, network := l.lastNetwork(h), uint16(h.Src.Mask(int(bits)).Hash(3))
	if *last == network {
		s.add(Neighbours, 1)
	}
	*last = network
}

// overdue is the SYNs of the last second, but for its last step, that no handshake matches.
func (r *Row) overdue() uint64 {
	unfinished := r.shortfall(SYN, Handshakes)
	return unfinished - min(unfinished, r.Now[SYN])
}

func (r *Row) strayFlags() uint64 {
	flags := r.Second[FIN] + r.Second[RST] + r.Second[OddFlags]
	return flags - min(flags, r.Second[Closes])
}

func (r *Row) fragmentedAnswers() uint64 { return min(r.Long[FirstFragments], r.Long[DNSResponse]) }

// inSecond adds a column of one counter in the last second.
func (b *builder) inSecond(name, unit, doc string, c Counter) {
	b.count(name+"_1s", unit, doc+", in the last second", func(r *Row) uint64 { return r.Second[c] })
}

// shortfall is by how much one counter's last second is over that of others.
func (r *Row) shortfall(c Counter, others ...Counter) uint64 {
	left := r.Second[c]
	for _, other := range others {
		left -= min(left, r.Second[other])
	}
	return left
}

// conduct adds the columns that say how senders behave. Counts and excesses
// stand beside shares, since a busy target's own traffic dilutes a share.
func (b *builder) conduct() {
	b.set = "conduct"
	b.inSecond("openings", "connections", "Connections that others began", Unanswered)
	b.inSecond("midstream", "connections", "TCP connections that began without SYN", Midstream)
	b.inSecond("handshakes", "connections", "SYNs followed by their sender's ACK", Handshakes)
	b.inSecond("hoarded", "connections", "Connections of sources that have had 12 others in 10 s", Hoarded)
	b.inSecond("erratic", "connections", "Connections and steps whose acknowledgement number jumped", Erratic)
	b.count("unfinished_syns", "packets", "SYNs less handshakes", func(r *Row) uint64 { return r.shortfall(SYN, Handshakes) })
	b.count("overdue_syns", "packets", "Unfinished SYNs less the step's, whose handshakes may be on their way", (*Row).overdue)
	b.real("overdue_share", "ratio", "Overdue SYNs over the SYNs before the step", func(r *Row) float32 { return ratio(r.overdue(), r.Second[SYN]-r.Now[SYN]) })
	b.count("silent_handshakes", "connections", "Handshakes less those followed by data", func(r *Row) uint64 { return r.shortfall(Handshakes, Requests) })
	b.count("lone_openings", "connections", "Connections begun, less the unanswered or answered packets that came second to fourth",
		func(r *Row) uint64 { return r.shortfall(Unanswered, Unanswered+1, Answered+1) })
	b.count("ignored_openings", "connections", "Connections begun, less those that the target answered with other than a reset", func(r *Row) uint64 { return r.shortfall(Unanswered, Replies) })
	b.real("unasked_excess", "packets", "Packets above the usual on connections that the target has sent nothing on, less those after the 32nd",
		func(r *Row) float32 { return r.excess(Unanswered) + r.excess(Unanswered+1) + r.excess(Unanswered+2) })
	b.real("hoarded_excess", "connections", "Connections above the usual of sources that have had 12 others in 10 s", func(r *Row) float32 { return r.excess(Hoarded) })
	b.real("midstream_excess", "connections", "TCP connections above the usual that began without SYN", func(r *Row) float32 { return r.excess(Midstream) })
	b.count("stray_flags", "packets", "FINs, resets and odd flags, less the connections that their senders closed", (*Row).strayFlags)
	b.real("stray_flags_per_connection", "ratio", "The same, over connections and steps", func(r *Row) float32 { return ratio(r.strayFlags(), r.Second[Connections]) })
	b.count("other_protocols_1s", "packets", "ICMP, GRE and other protocols than TCP and UDP, in the last second",
		func(r *Row) uint64 {
			return r.Second[ICMPEcho] + r.Second[ICMPOther] + r.Second[GRE] + r.Second[OtherProtocol]
		})
	b.count("unanswered_1s", "packets", "Packets on connections that the target has sent nothing on, in the last second",
		func(r *Row) uint64 { return r.Second.total(Unanswered, ranks) })
	b.count("stray_syn_acks", "packets", "SYN-ACKs less the first packets on connections that the target began", func(r *Row) uint64 { return r.shortfall(SYNACK, Solicited) })
	b.count("datagram_openings", "connections", "Connections begun, less SYNs, SYN-ACKs, DNS queries and TCP connections without SYN",
		func(r *Row) uint64 { return r.shortfall(Unanswered, SYN, SYNACK, DNSQuery, Midstream) })
	b.count("bare_hoarded", "connections", "Connections of sources that have had 12 others in 10 s, less handshakes", func(r *Row) uint64 { return r.shortfall(Hoarded, Handshakes) })
	b.real("hoarded_per_source", "ratio", "Those connections in 10 s, over the sources", func(r *Row) float32 { return ratio(r.Long[Hoarded], r.Long[Sources10]) })
	b.real("ignored_excess", "connections", "Connections begun above the usual, less the answered ones above the usual",
		func(r *Row) float32 { return max(r.excess(Unanswered)-r.excess(Replies), 0) })
	b.real("openings_over_usual", "ratio", "Connections begun, over the usual ones plus 1",
		func(r *Row) float32 { return float32(int64(r.Second[Unanswered])) / (r.usual(Unanswered) + 1) })
	b.real("opening_excess_share", "ratio", "Connections begun above the usual, over packets above the usual plus 1",
		func(r *Row) float32 { return r.excess(Unanswered) / (r.excess(Packets) + 1) })
	b.real("opening_size", "bytes", "Mean IP length of connections' first packets", func(r *Row) float32 { return ratio(r.Second[OpeningBytes], r.Second[Unanswered]) })
	b.real("opening_excess_size", "bytes", "The same, of those above the usual", func(r *Row) float32 { return r.excess(OpeningBytes) / (r.excess(Unanswered) + 1) })
	b.share("openings_per_source", "Connections begun, a source", Unanswered, Sources1)
	b.share("hoarded_share", "Share of connections whose source has had 12 others in 10 s", Hoarded, Connections10)
	b.share("plain_web_share", "Share of connections and steps that go to TCP port 80, 8000 or 8080", ToWeb, Connections)
	b.real("web_share", "ratio", "The same, with ports 443 and 8443",
		func(r *Row) float32 { return ratio(r.Second[ToWeb]+r.Second[ToSecureWeb], r.Second[Connections]) })
	b.share("from_service_share", "Share of connections and steps that go from a well-known or web port to a higher one or one of 1024 or more, or from an amplifier's port that carries no streams, or are a closed port's reset", FromService, Connections)
	b.share("heard_share", "Share of connections and steps whose sender acknowledged new data", Heard, Connections)
	b.share("same_size_share", "Share of payloads that were as long as the one before", SameSize, Compared)
	b.inSecond("same_size", "packets", "Payloads, one a connection and step, that were as long as the one before", SameSize)
	b.count("connections_step", "connections", "Connections with a packet in the step", func(r *Row) uint64 { return r.Now[Connections] })
	b.count("sources_step", "sources", "Sources with a packet in the step", func(r *Row) uint64 { return r.Now[Sources] })
	b.real("packet_rate", "packets/s", "Packets over the time of the last second's steps that had any",
		func(r *Row) float32 { return second * ratio(r.Second[Packets], uint64(r.ActiveSteps)) })
	b.real("opening_rate", "connections/s", "Connections begun, over that time", func(r *Row) float32 { return second * ratio(r.Second[Unanswered], uint64(r.ActiveSteps)) })
	b.count("amplified_1s", "packets", "DNS responses, UDP from amplifiers' ports and later fragments, in the last second", (*Row).amplified)
	b.count("fragments_10s", "packets", "Later fragments in 10 s", func(r *Row) uint64 { return r.Long[Fragment] })
	b.count("fragmented_answers_10s", "packets", "The fewer of first fragments and of DNS responses, in 10 s", (*Row).fragmentedAnswers)
	b.real("fragmented_answer_share_10s", "ratio", "The same, over those responses", func(r *Row) float32 { return ratio(r.fragmentedAnswers(), r.Long[DNSResponse]) })
	b.count("hosts_step", "hosts", "For a prefix, its hosts with a packet in the step", func(r *Row) uint64 { return r.Now[Hosts] })
	b.real("opening_share_step", "ratio", "Share of the step's packets that began a connection", func(r *Row) float32 { return ratio(r.Now[Unanswered], r.Now[Packets]) })
	b.count("stalled_10s", "connections", "Times in 10 s that a connection, after a pause and no new data, again pushed a few bytes or offered no window; only on ports 80, 8000 and 8080, or from a source with 12 others",
		func(r *Row) uint64 { return r.Long[Stalled] })
	b.count("hoarded_10s", "connections", "Connections in 10 s of sources that have had 12 others", func(r *Row) uint64 { return r.Long[Hoarded] })
	b.longShare("stalled_share", "Share of connections and steps that were stalled", Stalled, Connections)
	b.longShare("hoarded_share", "Share of connections whose source has had 12 others", Hoarded, Connections10)
	b.longShare("heard_share", "Share of connections and steps whose sender acknowledged new data", Heard, Connections)
	b.longShare("opening_share", "Share of packets that began a connection", Unanswered, Packets)
	b.longShare("replies_per_opening", "Connections that the target answered, over those begun", Replies, Unanswered)
}
