package label_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/capture/packet"
	"weir/features/column"
	"weir/features/tag"
	"weir/label"
)

const (
	client = "192.0.2.10:40000"
	server = "198.51.100.20:80"
)

// sent returns a packet at a UTC time, on 2017-07-05 if that has no date.
func sent(when string, protocol uint8, from, to string) packet.Header {
	if !strings.Contains(when, "-") {
		when = "2017-07-05 " + when
	}
	t, err := time.Parse(time.DateTime, when)
	if err != nil {
		panic(err)
	}
	src, dst := netip.MustParseAddrPort(from), netip.MustParseAddrPort(to)
	return packet.Header{Time: t.UnixNano(), Tuple: packet.Tuple{
		Src: packet.AddrOf(src.Addr()), Dst: packet.AddrOf(dst.Addr()), SrcPort: src.Port(), DstPort: dst.Port(), Protocol: protocol,
	}}
}

func request(when string) packet.Header { return sent(when, packet.TCP, client, server) }
func reply(when string) packet.Header   { return sent(when, packet.TCP, server, client) }

// steady repeats a packet once a second.
func steady(h packet.Header, length time.Duration) (headers []packet.Header) {
	for range length / time.Second {
		headers = append(headers, h)
		h.Time += int64(time.Second)
	}
	return headers
}

func write(t testing.TB, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func load(t testing.TB, name, text string, o label.Options) *label.Rules {
	t.Helper()
	rules, err := label.Load(write(t, name, text), o)
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func tagged(rules *label.Rules, headers ...packet.Header) []tag.Pair {
	tags := make([]tag.Pair, len(headers))
	rules.Tagger().Tag(headers, tags)
	return tags
}

// flows labels a flow for each packet, and returns "label rule" for each.
func flows(rules *label.Rules, headers ...packet.Header) (rows []string) {
	b := column.NewBatch([]column.Column{{Name: "fwd_payload_bytes", Type: column.Int64}})
	for i, pair := range tagged(rules, headers...) {
		b.Vectors[0].Ints = append(b.Vectors[0].Ints, int64(headers[i].Payload))
		b.Tags, b.Len = append(b.Tags, []tag.Count{{Tag: pair.Flow, Packets: 1}}), i+1
	}
	b = rules.Labeler(column.Flows).Label(b)
	for i := range b.Len {
		rows = append(rows, named(b, i)+strings.Repeat(" attempted", int(b.Vectors[b.Index("attempted")].Ints[i])))
	}
	return rows
}

// window labels one window that holds all the packets.
func window(rules *label.Rules, headers ...packet.Header) (row string, share float32, packets int64) {
	counts := map[tag.Tag]uint32{}
	for _, pair := range tagged(rules, headers...) {
		counts[pair.Window]++
	}
	b := &column.Batch{Len: 1, Tags: make([][]tag.Count, 1)}
	for t, n := range counts {
		b.Tags[0] = append(b.Tags[0], tag.Count{Tag: t, Packets: n})
	}
	b = rules.Labeler(column.Windows).Label(b)
	return named(b, 0), b.Vectors[b.Index("attack_share")].Floats[0], b.Vectors[b.Index("attack_packets")].Ints[0]
}

func named(b *column.Batch, i int) string {
	return string(b.Vectors[b.Index("label")].Text(i)) + " " + string(b.Vectors[b.Index("label_rule")].Text(i))
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want one with %q", parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("error lacks %q:\n%v", part, err)
		}
	}
}
