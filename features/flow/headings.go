package flow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"weir/features/column"
)

// The sets of other programs' headings that rows can be written under.
const (
	CICFlowMeter = "cicflowmeter"
	Engelen      = "cicflowmeter-engelen"
	CICDDoS2019  = "cic-ddos2019"
)

// A Heading is one of CICFlowMeter's columns.
type Heading struct {
	Name     string // in today's versions; empty if they dropped it
	Column   string // ours, or one of derived
	Name2019 string // in CIC-DDoS2019's files, with their leading spaces; empty if they lack it
}

// Headings is in the order of CICFlowMeter's files.
var Headings = slices.Concat(
	[]Heading{
		{"", "row number", "Unnamed: 0"},
		{"Flow ID", "flow ID", "Flow ID"},
		{"Src IP", "src_ip", " Source IP"}, {"Src Port", "src_port", " Source Port"},
		{"Dst IP", "dst_ip", " Destination IP"}, {"Dst Port", "dst_port", " Destination Port"},
		{"Protocol", "protocol", " Protocol"}, {"Timestamp", "start as text", " Timestamp"}, {"Flow Duration", "duration", " Flow Duration"},
		{"Total Fwd Packet", "fwd_packets", " Total Fwd Packets"}, {"Total Bwd packets", "bwd_packets", " Total Backward Packets"},
		{"Total Length of Fwd Packet", "fwd_payload_bytes", "Total Length of Fwd Packets"},
		{"Total Length of Bwd Packet", "bwd_payload_bytes", " Total Length of Bwd Packets"},
	},
	family(" Fwd Packet Length", "fwd_payload", "Max", "Min", "Mean", "Std"),
	family("Bwd Packet Length", "bwd_payload", "Max", "Min", "Mean", "Std"),
	same("Flow Bytes/s", "payload_rate"), same(" Flow Packets/s", "packet_rate"),
	family(" Flow IAT", "gap", "Mean", "Std", "Max", "Min"),
	same("Fwd IAT Total", "fwd_duration"), family(" Fwd IAT", "fwd_gap", "Mean", "Std", "Max", "Min"),
	same("Bwd IAT Total", "bwd_duration"), family(" Bwd IAT", "bwd_gap", "Mean", "Std", "Max", "Min"),
	same("Fwd PSH Flags", "fwd_psh_packets"), same(" Bwd PSH Flags", "bwd_psh_packets"),
	same(" Fwd URG Flags", "fwd_urg_packets"), same(" Bwd URG Flags", "bwd_urg_packets"),
	[]Heading{{"Fwd RST Flags", "fwd_rst_packets", ""}, {"Bwd RST Flags", "bwd_rst_packets", ""}},
	same(" Fwd Header Length", "fwd_header_bytes"), same(" Bwd Header Length", "bwd_header_bytes"),
	same("Fwd Packets/s", "fwd_packet_rate"), same(" Bwd Packets/s", "bwd_packet_rate"),
	[]Heading{{"Packet Length Min", "payload_min", " Min Packet Length"}, {"Packet Length Max", "payload_max", " Max Packet Length"}},
	family(" Packet Length", "payload", "Mean", "Std"), same(" Packet Length Variance", "payload_std squared"),
	same("FIN Flag Count", "fin_packets"), same(" SYN Flag Count", "syn_packets"), same(" RST Flag Count", "rst_packets"),
	same(" PSH Flag Count", "psh_packets"), same(" ACK Flag Count", "ack_packets"), same(" URG Flag Count", "urg_packets"),
	[]Heading{{"CWR Flag Count", "cwr_packets", " CWE Flag Count"}},
	same(" ECE Flag Count", "ece_packets"), same(" Down/Up Ratio", "down_up_ratio"), same(" Average Packet Size", "payload_mean"),
	[]Heading{
		{"Fwd Segment Size Avg", "fwd_payload_mean", " Avg Fwd Segment Size"}, {"Bwd Segment Size Avg", "bwd_payload_mean", " Avg Bwd Segment Size"},
		{"", "fwd_header_bytes", " Fwd Header Length.1"},
		{"Fwd Bytes/Bulk Avg", "fwd_bulk_bytes", "Fwd Avg Bytes/Bulk"}, {"Fwd Packet/Bulk Avg", "fwd_bulk_packets", " Fwd Avg Packets/Bulk"},
		{"Fwd Bulk Rate Avg", "fwd_bulk_rate", " Fwd Avg Bulk Rate"},
		{"Bwd Bytes/Bulk Avg", "bwd_bulk_bytes", " Bwd Avg Bytes/Bulk"}, {"Bwd Packet/Bulk Avg", "bwd_bulk_packets", " Bwd Avg Packets/Bulk"},
		{"Bwd Bulk Rate Avg", "bwd_bulk_rate", "Bwd Avg Bulk Rate"},
	},
	same("Subflow Fwd Packets", "fwd_subflow_packets"), same(" Subflow Fwd Bytes", "fwd_subflow_bytes"),
	same(" Subflow Bwd Packets", "bwd_subflow_packets"), same(" Subflow Bwd Bytes", "bwd_subflow_bytes"),
	[]Heading{
		{"FWD Init Win Bytes", "fwd_init_window", "Init_Win_bytes_forward"}, {"Bwd Init Win Bytes", "bwd_init_window", " Init_Win_bytes_backward"},
		{"Fwd Act Data Pkts", "fwd_data_packets", " act_data_pkt_fwd"}, {"Bwd Act Data Pkts", "bwd_data_packets", ""},
		{"Fwd Seg Size Min", "fwd_header_min", " min_seg_size_forward"}, {"Bwd Seg Size Min", "bwd_header_min", ""},
	},
	family("Active", "active", "Mean", "Std", "Max", "Min"), family("Idle", "idle", "Mean", "Std", "Max", "Min"),
	[]Heading{
		{"ICMP Code", "icmp_code", ""}, {"ICMP Type", "icmp_type", ""},
		{"Fwd TCP Retrans. Count", "fwd_retransmissions", ""}, {"Bwd TCP Retrans. Count", "bwd_retransmissions", ""},
		{"Total TCP Retrans. Count", "both retransmissions", ""}, {"Total Connection Flow Time", "connection_duration", ""},
		{"", "always 0", "SimillarHTTP"}, {"", "always 0", " Inbound"},
	},
)

func same(name2019, ours string) []Heading {
	return []Heading{{strings.TrimSpace(name2019), ours, name2019}}
}

// family lists a quantity's statistics. In 2019 all but the first start with a space.
func family(name2019, ours string, statistics ...string) (headings []Heading) {
	for _, s := range statistics {
		headings = append(headings, same(name2019+" "+s, ours+"_"+strings.ToLower(s))...)
		name2019 = " " + strings.TrimSpace(name2019)
	}
	return headings
}

// In returns the heading's name in a set, or nothing if the set lacks it. The
// columns that only Engelen's fork has are those that 2019 lacked too.
func (h Heading) In(set string) string {
	switch {
	case set == CICDDoS2019:
		return h.Name2019
	case set == Engelen || h.Name2019 != "":
		return h.Name
	}
	return ""
}

// Headed returns the layout that has another program's headings, less its label,
// and after them the named columns of the catalogue.
func Headed(set string, names []string) (*Layout, error) {
	if set != CICFlowMeter && set != Engelen && set != CICDDoS2019 {
		return nil, fmt.Errorf("%q is none of %s, %s and %s", set, CICFlowMeter, Engelen, CICDDoS2019)
	}
	var chosen []definition
	known := append(catalogue(), derived()...)
	for _, h := range Headings {
		if name := h.In(set); name != "" {
			d := known[slices.IndexFunc(known, func(d definition) bool { return d.Name == h.Column })]
			d.Name = name
			chosen = append(chosen, d)
		}
	}
	return newLayout(append(chosen, Select(append([]string{}, names...)).definitions...)), nil
}

// derived defines the headings that repeat what the catalogue's columns say.
func derived() []definition {
	b := &builder{}
	b.identifier("row number", column.Int64, "").integer = func(r *row) int64 { return r.number }
	b.identifier("flow ID", column.Text, "").text = func(b []byte, r *row) []byte {
		b = r.Dst.AppendTo(append(r.Src.AppendTo(b), '-'))
		for _, n := range [...]int64{r.port(r.SrcPort), r.port(r.DstPort), int64(r.Protocol)} {
			b = strconv.AppendInt(append(b, '-'), n, 10)
		}
		return b
	}
	b.identifier("start as text", column.Text, "").text = func(b []byte, r *row) []byte {
		return time.UnixMicro(r.Start).UTC().AppendFormat(b, "2006-01-02 15:04:05.000000")
	}
	b.real("payload_std squared", "bytes²", "", plural, func(r *row) float64 { return variance(r.payload.Sum, r.payload.Squares, r.Packets) })
	b.int64("both retransmissions", packets, "", plural, func(r *row) int64 { return int64(r.Events[fwd].Retransmissions + r.Events[bwd].Retransmissions) })
	b.int32("always 0", "", "", plural, func(*row) int64 { return 0 })
	return b.list
}
