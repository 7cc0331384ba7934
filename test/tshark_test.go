package test

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	diff "github.com/google/go-cmp/cmp"

	"weir/features/column"
	"weir/internal/testenv"
)

type traffic struct{ Packets, Bytes int }

// conversations maps "end end", in order, to its traffic. An end is an address
// and a port, which is 0 outside TCP, UDP and SCTP.
type conversations map[string]traffic

func conversation(src, srcPort, dst, dstPort string) string {
	a, b := src+"/"+cmp.Or(srcPort, "0"), dst+"/"+cmp.Or(dstPort, "0")
	return min(a, b) + " " + max(a, b)
}

func (c conversations) add(key string, packets, bytes int) {
	c[key] = traffic{c[key].Packets + packets, c[key].Bytes + bytes}
}

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

var tsharkFields = strings.Fields(`frame.protocols ip.src ip.dst ip.len ip.hdr_len ip.id ip.flags.mf ip.frag_offset ipv6.src ipv6.dst ipv6.plen
	ipv6.fraghdr.ident ipv6.fraghdr.offset tcp.srcport tcp.dstport udp.srcport udp.dstport sctp.srcport sctp.dstport`)

// A dissection is tshark's view of a packet: each field's values, outermost first.
type dissection map[string][]string

func (d dissection) take(field string) (value string) {
	if len(d[field]) > 0 {
		value, d[field] = d[field][0], d[field][1:]
	}
	return value
}

// innermost returns the conversation and size of the innermost IP packet, and
// for a fragment the datagram that it is part of. An ICMP error's quotation is
// no inner packet, and Teredo stays UDP.
func (d dissection) innermost() (key string, size int, datagram string, later, tunnelled bool) {
	var src, dst, srcPort, dstPort string
	for _, layer := range strings.Split(d.take("frame.protocols"), ":") {
		if layer == "icmp" || layer == "icmpv6" || layer == "teredo" {
			break
		}
		switch layer {
		case "ip", "ipv6":
			tunnelled = datagram != ""
			src, dst, srcPort, dstPort = d.take(layer+".src"), d.take(layer+".dst"), "", ""
			if layer == "ipv6" {
				size = 40 + number(d.take("ipv6.plen"))
				break
			}
			id, more, offset := d.take("ip.id"), d.take("ip.flags.mf"), number(d.take("ip.frag_offset"))
			if size = number(d.take("ip.len")); offset > 0 || more == "1" || more == "True" {
				datagram, later = src+dst+id, offset > 0
			}
		case "ipv6.fraghdr":
			datagram, later = src+dst+d.take("ipv6.fraghdr.ident"), number(d.take("ipv6.fraghdr.offset")) > 0
		case "tcp", "udp", "sctp":
			srcPort, dstPort = d.take(layer+".srcport"), d.take(layer+".dstport")
		}
	}
	if src == "" {
		return "", 0, "", false, false
	}
	return conversation(src, srcPort, dst, dstPort), size, datagram, later, tunnelled
}

// tshark returns the number of frames in a capture, and its conversations.
func tshark(w workshop, path string) (frames int, all conversations) {
	args := []string{"-n", "-r", path, "-o", "ip.defragment:FALSE", "-o", "ipv6.defragment:FALSE", "-o", "tcp.desegment_tcp_streams:FALSE", "-T", "fields"}
	for _, field := range tsharkFields {
		args = append(args, "-e", field)
	}
	out, err := exec.Command(testenv.Tool(w, "tshark"), args...).Output()
	w.must(err)
	type piece struct {
		key, datagram string
		size          int
		tunnelled     bool
	}
	all, firsts, laters := conversations{}, map[string]piece{}, []piece{}
	for line := range strings.Lines(string(out)) {
		d := dissection{}
		for i, values := range strings.Split(strings.TrimSuffix(line, "\n"), "\t") {
			d[tsharkFields[i]] = strings.Split(values, ",")
		}
		if d["frame.protocols"][0] != "data" { // else it is a custom block, which tshark lists too
			frames++
		}
		switch key, size, datagram, later, tunnelled := d.innermost(); {
		case later:
			laters = append(laters, piece{key, datagram, size, false})
		case key != "":
			all.add(key, 1, size)
			firsts[datagram] = piece{key, datagram, size, tunnelled}
		}
	}
	// A later fragment goes with its first. If that is a tunnel's, the inner packet has been counted whole.
	for _, p := range laters {
		if first, ok := firsts[p.datagram]; ok && first.tunnelled {
			all.add(first.key, 1, 0)
		} else {
			all.add(cmp.Or(first.key, p.key), 1, p.size)
		}
	}
	return frames, all
}

// tsharkDiffers gives the reason for each file in which Weir disagrees with tshark.
var tsharkDiffers = map[string]string{
	"formats/zeek/cisco-fabric-path.pcap":                             "tshark takes the last 4 bytes of a FabricPath frame for a checksum; these frames have none, as their IP lengths show",
	"formats/zeek/ipv6-mobility-dst-opts.pcap":                        "tshark gives up at a bad option; the extension header's own length still leads to the UDP header",
	"formats/zeek/tunnels/gtp/gtp1_gn_normal_incl_fragmentation.pcap": "four datagrams lack their last fragment; tshark's inner length includes it, and we count the bytes that were there",
}

func TestConversationsAgreeWithTshark(t *testing.T) {
	testenv.Tool(t, "tshark")
	eachPublicFile(t, func(w workshop, name, path string) {
		if refusal(name) != "" {
			return
		}
		frames, want := tshark(w, path)
		if out := w.weir("extract", path, "-o", "d", "--view", "flows", "--json"); !strings.Contains(out, fmt.Sprintf(`"read":%d,`, frames)) {
			w.Errorf("tshark read %d frames: %s", frames, out)
		}
		got := conversations{}
		for _, row := range w.rows("d", column.Flows, "src_ip", "src_port", "dst_ip", "dst_port", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes") {
			f := strings.Split(row, "\t")
			got.add(conversation(f[0], f[1], f[2], f[3]), number(f[4])+number(f[5]), number(f[6])+number(f[7]))
		}
		for _, key := range slices.Collect(maps.Keys(got)) {
			if got[key] == want[key] {
				delete(got, key)
				delete(want, key)
			}
		}
		if d := diff.Diff(want, got); (d != "") != (tsharkDiffers[name] != "") {
			w.Errorf("expected difference: %q\n- tshark, + weir\n%s", tsharkDiffers[name], d)
		}
	})
}
