package window

import (
	"fmt"
	"slices"

	"weir/features/column"
)

// A definition is a column with the way to compute it. One of its functions is set.
type definition struct {
	column.Column
	integer func(*Row) int64
	real    func(*Row) float32
}

func (d *definition) fill(v *column.Vector, rows []*Row, disguise Disguise) {
	for _, r := range rows {
		switch {
		case d.real != nil:
			v.Floats = append(v.Floats, d.real(r))
		case d.integer != nil:
			v.Ints = append(v.Ints, d.integer(r))
		default:
			v.Bytes = r.appendTarget(v.Bytes, disguise)
			v.Ends = append(v.Ends, int32(len(v.Bytes)))
		}
	}
}

func (r *Row) appendTarget(b []byte, disguise Disguise) []byte {
	target := r.Target
	if disguise != nil {
		target, _ = disguise(target.Addr()).Prefix(target.Bits())
	}
	if target.IsSingleIP() {
		return target.Addr().AppendTo(b)
	}
	return target.AppendTo(b)
}

// Columns returns the view's catalogue.
func Columns() []column.Column {
	_, batch := selected(nil)
	return batch.Columns
}

// Values returns all columns of rows that no Judge made, such as sums of rows.
func Values(rows []*Row) *column.Batch {
	all, batch := selected(nil)
	for i := range all {
		all[i].fill(&batch.Vectors[i], rows, nil)
	}
	batch.Len = len(rows)
	return batch
}

func selected(names []string) (chosen []definition, batch *column.Batch) {
	var columns []column.Column
	for _, d := range catalogue() {
		if names == nil || slices.Contains(names, d.Name) {
			chosen, columns = append(chosen, d), append(columns, d.Column)
		}
	}
	return chosen, column.NewBatch(columns)
}

func ratio(a, b uint64) float32 { return float32(int64(a)) / float32(int64(max(b, 1))) }

func (s *Sums) total(first Counter, n int) (sum uint64) {
	for _, v := range s[first : int(first)+n] {
		sum += v
	}
	return sum
}

// usual is a counter's rate a second before the last second: its baseline, or
// without one the rest of the 10 s horizon.
func (r *Row) usual(c Counter) float32 {
	if r.Watched > 0 {
		return r.Baseline.Rates[c]
	}
	return second * ratio(r.Long[c]-r.Second[c], uint64(r.LongSteps-r.SecondSteps))
}

// excess is by how much a counter's last second is over the usual.
func (r *Row) excess(c Counter) float32 { return max(float32(int64(r.Second[c]))-r.usual(c), 0) }

var kindNames = [kinds][2]string{
	SYN: {"syn", "TCP SYNs"}, SYNACK: {"syn_ack", "TCP SYN-ACKs"}, BareACK: {"ack", "TCP ACKs without payload"},
	TCPData: {"tcp_data", "TCP ACKs with payload"}, FIN: {"fin", "TCP FIN-ACKs"}, RST: {"rst", "TCP resets"},
	OddFlags:  {"odd_flags", "TCP segments with any other flags"},
	UDP:       {"udp", "UDP, other than DNS and from amplifiers' ports"},
	Reflected: {"reflected", "UDP from the port of a service known to amplify"},
	DNSQuery:  {"dns_query", "UDP to port 53"}, DNSResponse: {"dns_response", "UDP from port 53"},
	ICMPEcho: {"icmp_echo", "ICMP echo requests"}, ICMPOther: {"icmp_other", "other ICMP"},
	Fragment: {"fragment", "fragments other than a datagram's first"}, GRE: {"gre", "GRE"},
	OtherProtocol: {"other_protocol", "of other protocols"},
}

type builder struct {
	set  string
	list []definition
}

func (b *builder) integer(name string, t column.Type, role column.Role, unit, doc string, f func(*Row) int64) {
	b.list = append(b.list, definition{Column: column.Column{Name: name, Type: t, Unit: unit, Role: role, Set: b.set, Doc: doc}, integer: f})
}

func (b *builder) count(name, unit, doc string, f func(*Row) uint64) {
	b.integer(name, column.Int64, column.Feature, unit, doc, func(r *Row) int64 { return int64(f(r)) })
}

func (b *builder) real(name, unit, doc string, f func(*Row) float32) {
	b.list = append(b.list, definition{Column: column.Column{Name: name, Type: column.Float32, Unit: unit, Role: column.Feature, Set: b.set, Doc: doc}, real: f})
}

// share adds a column of one counter over another in the last second.
func (b *builder) share(name, doc string, part, whole Counter) {
	b.real(name, "ratio", doc, func(r *Row) float32 { return ratio(r.Second[part], r.Second[whole]) })
}

// longShare is share over the 10 s horizon.
func (b *builder) longShare(name, doc string, part, whole Counter) {
	b.real(name+"_10s", "ratio", doc+", over 10 s", func(r *Row) float32 { return ratio(r.Long[part], r.Long[whole]) })
}

func catalogue() []definition {
	b := &builder{set: "core"}
	b.integer("time", column.Time, column.Identifier, "", "The end of the row's step", func(r *Row) int64 { return r.End() / 1000 })
	b.integer("target", column.Text, column.Identifier, "", "The address or prefix that the packets went to", nil)
	b.count("packets_step", "packets", "Packets in the step", func(r *Row) uint64 { return r.Now[Packets] })
	b.count("packets_1s", "packets", "Packets in the last second", func(r *Row) uint64 { return r.Second[Packets] })
	b.count("packets_10s", "packets", "Packets in the 10 s horizon", func(r *Row) uint64 { return r.Long[Packets] })
	b.count("bytes_1s", "bytes", "IP bytes in the last second", func(r *Row) uint64 { return r.Second[Bytes] })
	b.rates()
	b.composition()
	b.connections()
	b.conduct()
	b.signs()
	return b.list
}

func (b *builder) rates() {
	b.set = "rates"
	b.count("active_steps", "steps", "Steps of the last second that had packets", func(r *Row) uint64 { return uint64(r.ActiveSteps) })
	b.real("history", "seconds", "How long the stream has been watched, up to 10",
		func(r *Row) float32 { return float32(min(r.Watched+float64(r.LongSteps)/second, tenSeconds/second)) })
	b.real("step_share", "ratio", "Share of the last second's packets that came in the step",
		func(r *Row) float32 { return ratio(r.Now[Packets], r.Second[Packets]) })
	b.real("usual_packets", "packets/s", "The baseline, or without one the mean of the 10 s horizon before the last second",
		func(r *Row) float32 { return r.usual(Packets) })
	b.real("packets_over_usual", "ratio", "The last second's packets over the usual ones plus 1",
		func(r *Row) float32 { return float32(int64(r.Second[Packets])) / (r.usual(Packets) + 1) })
	b.share("hosts_per_packet", "For a prefix, its hosts with packets in each step, over the packets", Hosts, Packets)
	b.share("top_host_share", "For a prefix, the share of each step's busiest host", TopHost, Packets)
}

func (b *builder) composition() {
	b.set = "composition"
	for c, kind := range kindNames {
		c := Counter(c)
		b.share(kind[0]+"_share", "Share of packets that are "+kind[1], c, Packets)
		b.real(kind[0]+"_excess", "packets", "Packets above the usual that are "+kind[1], func(r *Row) float32 { return r.excess(c) })
	}
	b.share("first_fragment_share", "Share of packets that are a datagram's first fragment", FirstFragments, Packets)
	b.real("mean_size", "bytes", "Mean IP length", func(r *Row) float32 { return ratio(r.Second[Bytes], r.Second[Packets]) })
	b.share("payload_share", "Payload over IP bytes", PayloadBytes, Bytes)
	for i, limit := range sizeLimits {
		b.share(fmt.Sprintf("size_%d_share", limit), fmt.Sprintf("Share of packets in the size class that ends at %d IP bytes", limit), Size+Counter(i), Packets)
	}
	b.real("top_size_share", "ratio", "Share of packets in the commonest size class",
		func(r *Row) float32 { return ratio(slices.Max(r.Second[Size:Size+sizeClasses]), r.Second[Packets]) })
}

func (b *builder) connections() {
	b.set = "connections"
	b.share("opening_share", "Share of packets that began a connection", Unanswered, Packets)
	b.real("opening_excess", "packets", "Packets above the usual that began a connection", func(r *Row) float32 { return r.excess(Unanswered) })
	for i, name := range [ranks - 1]string{"2_4", "5_32", "later"} {
		b.real("rank_"+name+"_share", "ratio", "Share of packets by their place among their sender's on the connection: "+name, func(r *Row) float32 {
			c := Counter(i + 1)
			return ratio(r.Second[Unanswered+c]+r.Second[Answered+c]+r.Second[Solicited+c], r.Second[Packets])
		})
	}
	b.real("answered_share", "ratio", "Share of packets on connections that others began and the target answered",
		func(r *Row) float32 { return ratio(r.Second.total(Answered, ranks), r.Second[Packets]) })
	b.real("solicited_share", "ratio", "Share of packets on connections that the target began",
		func(r *Row) float32 { return ratio(r.Second.total(Solicited, ranks), r.Second[Packets]) })
	b.share("midstream_share", "Share of packets that began a TCP connection without SYN", Midstream, Packets)
	b.share("replies_per_opening", "Connections that the target answered, over those begun", Replies, Unanswered)
	b.share("handshakes_per_syn", "SYNs followed by their sender's ACK, over SYNs", Handshakes, SYN)
	b.share("requests_per_syn", "SYNs followed by their sender's data, over SYNs", Requests, SYN)
	b.share("closes_per_syn", "Connections that the sender closed, over SYNs", Closes, SYN)
	b.longShare("handshakes_per_syn", "SYNs followed by their sender's ACK, over SYNs", Handshakes, SYN)
	b.share("packets_per_connection", "Packets a connection and step", Packets, Connections)
	b.share("connections_per_source", "Connections a source and step", Connections, Sources)
	b.count("sources_1s", "sources", "Sources, each counted once a second", func(r *Row) uint64 { return r.Second[Sources1] })
	b.count("sources_10s", "sources", "Sources, each counted once in 10 s", func(r *Row) uint64 { return r.Long[Sources10] })
	b.share("new_source_share", "Sources that had been silent for 10 s, over all", NewSources, Sources1)
	b.share("packets_per_source", "Packets a source", Packets, Sources1)
	b.count("connections_10s", "connections", "Connections, each counted once in 10 s", func(r *Row) uint64 { return r.Long[Connections10] })
	b.longShare("old_connection_share", "Share of connections that are over 10 s old", OldConnections10, Connections10)
	b.longShare("packets_per_connection", "Packets a connection", Packets, Connections10)
	b.longShare("payload_per_connection", "Payload bytes a connection", PayloadBytes, Connections10)
	b.longShare("connections_per_source", "Connections a source", Connections10, Sources10)
}
