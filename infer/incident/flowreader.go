package incident

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/features/column"
	"weir/features/window"
	"weir/infer/score"
)

// The columns that place and describe a flow, beside the model's own.
const (
	startTime = iota
	endTime
	srcIP
	dstIP
	srcPort
	dstPort
	protocol
	tunnel
	tunnelSrc
	tunnelDst
	fwdPackets
	bwdPackets
	fwdBytes
	bwdBytes
	fwdPayload
	icmpType
	syns
	acks
	fwdResets
	flowFields
)

var flowColumns = [flowFields]string{
	startTime: "start_time", endTime: "end_time", srcIP: "src_ip", dstIP: "dst_ip", srcPort: "src_port", dstPort: "dst_port",
	protocol: "protocol", tunnel: "tunnel", tunnelSrc: "tunnel_src_ip", tunnelDst: "tunnel_dst_ip",
	fwdPackets: "fwd_packets", bwdPackets: "bwd_packets", fwdBytes: "fwd_bytes", bwdBytes: "bwd_bytes", fwdPayload: "fwd_payload_bytes",
	icmpType: "icmp_type", syns: "syn_packets", acks: "ack_packets", fwdResets: "fwd_rst_packets",
}

// Columns returns the names of those that the rows must have.
func (f *Flows) Columns() []string { return append(f.Model.Card.Names(), flowColumns[:]...) }

// A FlowReader scores the rows of one worker.
type FlowReader struct {
	flows     *Flows
	scorer    *score.Scorer
	at        [flowFields]int // in a batch
	rows      int64
	step      int64 // the open one
	dockets   map[int64]*docket
	delivered []*Delivery
}

const (
	// maxWaiting charges wait for their second, or lightEntries times as many counts of other flows.
	maxWaiting   = 1 << 16
	lightEntries = 16
)

// Reader returns one more reader of rows with these columns. All are made before any is used.
func (f *Flows) Reader(columns []column.Column) (*FlowReader, error) {
	scorer, err := f.Options.scorer()
	if err != nil {
		return nil, err
	}
	r := &FlowReader{flows: f, scorer: scorer, dockets: map[int64]*docket{}}
	f.readers = append(f.readers, r)
	for field, name := range flowColumns {
		if r.at[field] = slices.IndexFunc(columns, func(c column.Column) bool { return c.Name == name }); r.at[field] < 0 {
			return nil, fmt.Errorf("incidents need column %q", name)
		}
	}
	return r, scorer.Check(columns)
}

// Mark is called for each of the stream's marks, once Rows has had all that ended before it.
func (r *FlowReader) Mark(m capture.Mark) error {
	if d := r.Due(m); d != nil {
		return r.flows.deliver(r, d)
	}
	return nil
}

// Due is Mark for a reader whose flows another tracker hears. It returns nil within a second.
func (r *FlowReader) Due(m capture.Mark) *Delivery {
	d := Delivery{Step: m.Step - 1, Ended: m.Restart, Dockets: map[int64]*docket{}}
	if m.Restart {
		d.Step = r.step
	}
	sameSecond := m.Step/second == r.step/second
	if r.step = m.Step; sameSecond && !m.Restart {
		return nil
	}
	for due, docket := range r.dockets {
		if due <= d.Step || m.Restart {
			d.Dockets[due] = docket
			delete(r.dockets, due)
			r.flows.waiting.Add(-docket.weight())
		}
	}
	return &d
}

func (d *docket) weight() int64 { return int64(len(d.Charges) + len(d.Others)/lightEntries) }

// due returns the last step of the second by which a flow has left the table, however full that is.
func (r *FlowReader) due(last int64) int64 {
	const margin = int64(capture.MaxLag/capture.Step) + second
	s := &r.flows.settings
	due := last + int64(s.IdleTimeout/capture.Step)
	if cut := int64(s.FlowWindow / capture.Step); cut > 0 {
		due = min(due, (last/cut+1)*cut)
	}
	return (due+margin)/second*second + second - 1
}

// Rows scores a batch.
func (r *FlowReader) Rows(batch *column.Batch) error {
	all, err := r.scorer.Score(batch)
	if err != nil {
		return err
	}
	r.rows += int64(batch.Len)
	classes := len(r.flows.Model.Card.Classes)
	for i := range batch.Len {
		row := flowRow{batch, &r.at, i}
		from, victim := row.ends()
		due := r.due(row.step(endTime))
		d := r.dockets[due]
		if d == nil {
			d = newDocket()
			r.dockets[due] = d
		}
		v, c := r.flows.Options.verdict(netip.PrefixFrom(victim, victim.BitLen()), all[i*classes:][:classes]), d.Charges[victim]
		switch full := r.flows.waiting.Load() >= maxWaiting; {
		case !v.Attack && d.Others[victim] > 0:
			d.Others[victim]++
		case !v.Attack && !full:
			if d.Others[victim] = 1; len(d.Others)%lightEntries == 0 {
				r.flows.waiting.Add(1)
			}
		case v.Attack && c == nil && full:
			r.flows.dropped.Add(1)
		case v.Attack:
			if c == nil {
				c = &charge{First: math.MaxInt64, BySecond: map[int64]volume{}}
				d.Charges[victim] = c
				r.flows.waiting.Add(1)
			}
			if rank := row.addTo(c, from, victim); c.consider(hit{Score: v.Score, Class: v.Class}, rank) {
				c.Best.Inputs = r.scorer.Inputs(nil, batch, i)
			}
		}
	}
	return nil
}

type flowRow struct {
	batch *column.Batch
	at    *[flowFields]int
	row   int
}

func (f flowRow) int(field int) int64   { return f.batch.Vectors[f.at[field]].Ints[f.row] }
func (f flowRow) text(field int) []byte { return f.batch.Vectors[f.at[field]].Text(f.row) }
func (f flowRow) step(field int) int64  { return f.int(field) / capture.Step.Microseconds() }

// reflected reports whether the flow is SYN-ACKs that its "source" never asked for.
func (f flowRow) reflected() bool {
	return f.int(bwdPackets) > 0 && f.int(syns) > 0 && f.int(fwdPackets) == f.int(fwdResets)
}

// ends returns the outermost addresses of the side that began the flow, and of the other.
func (f flowRow) ends() (from, to netip.Addr) {
	src, dst := srcIP, dstIP
	if len(f.text(tunnel)) > 0 {
		src, dst = tunnelSrc, tunnelDst
	}
	if f.reflected() {
		src, dst = dst, src
	}
	_, _ = from.UnmarshalText(f.text(src)), to.UnmarshalText(f.text(dst)) // the meter wrote them
	return from, to
}

// addTo counts the flow's packets to the victim, and returns a rank that the flow alone decides.
func (f flowRow) addTo(c *charge, from, victim netip.Addr) float64 {
	h, v, connected := f.header()
	h.Src, h.Dst = packet.AddrOf(from), packet.AddrOf(victim)
	first, last := f.step(startTime), f.step(endTime)
	c.Flows, c.First, c.Last = c.Flows+1, min(c.First, first), max(c.Last, last)
	c.Evidence.Sums[window.Packets] += v.Packets
	c.Evidence.Sums[window.Bytes] += v.Bytes
	c.Evidence.Sums[window.Connections]++
	kind := window.Kind(&h)
	if c.Evidence.Sums[kind] += v.Packets; kind != window.RST && kind != window.ICMPOther { // which answer something
		c.Evidence.Sums[window.Unanswered]++
	}
	switch seconds := uint64((last - first) / second); {
	case connected:
		c.Evidence.Sums[window.Handshakes]++
		c.Evidence.Sums[window.Heard]++
		c.Evidence.Sums[window.Requests] += uint64(min(f.int(fwdPayload), 1))
		if seconds >= 10 && v.Packets <= seconds {
			c.Evidence.Sums[window.Stalled]++
		} else {
			c.Evidence.Sums[window.Closes]++
		}
	case kind == window.BareACK || kind == window.TCPData:
		c.Evidence.Sums[window.Midstream] += v.Packets
	}
	c.Evidence.Reservoir.offer(&h, float64(v.Packets), chargeSamples)
	// A row does not say when its packets came, so they are spread evenly.
	for s := first / second; s <= last/second; s++ {
		left := uint64(last/second - s + 1)
		part := volume{v.Packets / left, v.Bytes / left}
		v = volume{v.Packets - part.Packets, v.Bytes - part.Bytes}
		part.add(c.BySecond[s])
		c.BySecond[s] = part
	}
	return newSample(&h, 1).Priority
}

var tunnelProtocols = map[string]uint8{
	packet.TunnelGRE.String(): packet.GRE, packet.TunnelERSPAN.String(): packet.GRE, packet.TunnelIP.String(): packet.IPIP,
}

// header returns a packet that stands for the flow's, without addresses, and whether the flow is a whole TCP connection.
func (f flowRow) header() (h packet.Header, v volume, connected bool) {
	h.Time, h.Protocol = f.int(startTime)*int64(time.Microsecond), uint8(f.int(protocol))
	h.SrcPort, h.DstPort, h.Window = uint16(f.int(srcPort)), uint16(f.int(dstPort)), uint16(f.int(icmpType))<<8
	v, h.Payload = volume{uint64(f.int(fwdPackets)), uint64(f.int(fwdBytes))}, uint32(min(f.int(fwdPayload), 1))
	switch sent := f.int(fwdPackets); {
	case f.reflected():
		h.SrcPort, h.DstPort, h.Flags = h.DstPort, h.SrcPort, packet.SYN|packet.ACK
		v = volume{uint64(f.int(bwdPackets)), uint64(f.int(bwdBytes))}
	case h.Protocol != packet.TCP:
	case f.int(fwdResets) == sent:
		h.Flags = packet.RST | packet.ACK*uint8(min(f.int(acks), 1))
	case f.int(syns) == 0:
		h.Flags = packet.ACK * uint8(min(f.int(acks), 1))
	case f.int(acks) <= f.int(bwdPackets) && h.Payload == 0:
		h.Flags = packet.SYN
	default: // a connection has packets of several kinds, so no fingerprint may settle on one
		h.Flags, connected = packet.ACK|packet.PSH*uint8(f.int(startTime)&1), true
	}
	if v.Packets > 0 && v.Bytes%v.Packets == 0 && !connected {
		h.Length = uint32(v.Bytes / v.Packets)
	}
	if kind := f.text(tunnel); len(kind) > 0 {
		h = packet.Header{Time: h.Time, Traits: packet.NoTransport, Seq: uint32(h.SrcPort)}
		if h.Protocol, connected = tunnelProtocols[string(kind)], false; h.Protocol == 0 {
			h.Protocol = packet.UDP
		}
	}
	return h, v, connected
}
