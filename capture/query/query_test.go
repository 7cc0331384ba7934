package query_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"weir/capture"
	"weir/capture/index"
	"weir/capture/match"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/capture/query"
	"weir/internal/store"
	"weir/internal/testenv"
	. "weir/internal/testpacket"
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t rapid.TB, path string) *query.Set {
	t.Helper()
	set, err := query.Options{Workers: 2}.Open(path)
	must(t, err)
	return set
}

func indexAll(t rapid.TB, path string) *query.Indexed {
	t.Helper()
	done, err := open(t, path).Index(context.Background(), false)
	must(t, err)
	return done
}

func find(t rapid.TB, path string, q *match.Query) ([]capture.Record, *query.Found) {
	t.Helper()
	var out bytes.Buffer
	found, err := open(t, path).Find(context.Background(), q, query.Output{Writer: &out})
	must(t, err)
	records, err := pcap.Parse(out.Bytes(), nil)
	must(t, err)
	return records, found
}

func terms(t rapid.TB, terms match.Terms) *match.Query {
	t.Helper()
	q, err := terms.Query()
	must(t, err)
	return q
}

func same(a, b []capture.Record) bool {
	return slices.EqualFunc(a, b, func(a, b capture.Record) bool {
		return a.Time == b.Time && a.Wire == b.Wire && a.Link == b.Link && bytes.Equal(a.Data, b.Data)
	})
}

// drawQuery asks for some of the traits of one packet.
func drawQuery(t *rapid.T, records []capture.Record) *match.Query {
	var h packet.Header
	for i := rapid.IntRange(0, 99).Draw(t, "place") * len(records) / 100; i < len(records) && h.Time == 0; i++ {
		if headers, _ := packet.Decode(nil, &records[i]); len(headers) > 0 {
			h = headers[rapid.IntRange(0, len(headers)-1).Draw(t, "header")]
		}
	}
	prefix := func(a packet.Addr) string {
		return netip.PrefixFrom(a.IP(), max(a.IP().BitLen()-rapid.SampledFrom([]int{0, 0, 1, 8, 11, 64, 70, 80, 96, 100}).Draw(t, "free"), 0)).String()
	}
	var ts match.Terms
	var from, to int64
	for _, kind := range rapid.SliceOfNDistinct(rapid.IntRange(0, 8), 1, 3, rapid.ID).Draw(t, "kinds") {
		switch kind {
		case 0:
			ts.IDs = []string{string(h.AppendCommunityID(nil))}
		case 1:
			ts.Hosts = append(ts.Hosts, prefix(h.Src))
		case 2:
			ts.Hosts = append(ts.Hosts, prefix(h.Dst)+",10.0.0.1")
		case 3:
			ts.Src = []string{prefix(h.Src)}
		case 4:
			ts.Ports = append(ts.Ports, strconv.Itoa(int(h.SrcPort)))
		case 5:
			ts.DstPorts = []string{fmt.Sprintf("%d-%d", h.DstPort, min(int(h.DstPort)+3, 65535))}
		case 6:
			ts.Protocols = []string{strconv.Itoa(int(h.Protocol))}
		case 7:
			from = h.Time
		case 8:
			to = h.Time + 1
		}
	}
	q := terms(t, ts)
	q.From, q.To, q.Fragments = from, to, rapid.Bool().Draw(t, "fragments")
	return q
}

// spoil does one of the things that befall an index or its capture.
func spoil(t *rapid.T, path string) {
	saved, err := os.ReadFile(index.Path(path))
	must(t, err)
	at := rapid.IntRange(0, 999).Draw(t, "at") * len(saved) / 1000
	switch rapid.SampledFrom([]string{"nothing", "nothing", "nothing", "flip", "cut", "remove", "edit"}).Draw(t, "fate") {
	case "flip":
		saved[at] ^= 1 << (at % 8)
		must(t, os.WriteFile(index.Path(path), saved, 0o600))
	case "cut":
		must(t, os.Truncate(index.Path(path), int64(at)))
	case "remove":
		must(t, os.Remove(index.Path(path)))
	case "edit":
		must(t, os.WriteFile(path, Pcap(pool[at%1000:][:3000]...), 0o600))
	}
}

func TestAnIndexNeverChangesAnAnswer(t *testing.T) {
	var indexedBytes, scannedBytes, packets int64
	testenv.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp("", "query")
		must(t, err)
		defer os.RemoveAll(dir)
		from := rapid.IntRange(0, 7).Draw(t, "from") * 2000
		records, n := pool[from:from+6000], rapid.IntRange(1, 3).Draw(t, "files")
		var paths []string
		for i := range n {
			var share []capture.Record
			for j := i; j < len(records); j += n { // so a datagram's fragments are in several files
				share = append(share, records[j])
			}
			var file bytes.Buffer
			formats[rapid.SampledFrom(slices.Sorted(maps.Keys(formats))).Draw(t, "format")](&file, share)
			paths = append(paths, filepath.Join(dir, strconv.Itoa(i)))
			must(t, os.WriteFile(paths[i], file.Bytes()[:file.Len()-rapid.SampledFrom([]int{0, 0, 13}).Draw(t, "torn")], 0o600))
		}
		indexAll(t, dir)
		for _, path := range paths {
			spoil(t, path)
		}
		var queries [4]*match.Query
		var answers [len(queries)][]capture.Record
		for i := range queries {
			var found *query.Found
			queries[i] = drawQuery(t, records)
			answers[i], found = find(t, dir, queries[i])
			indexedBytes, packets = indexedBytes+found.BytesRead, packets+found.Packets
		}
		for _, path := range paths {
			_ = os.Remove(index.Path(path))
		}
		for i, q := range queries {
			scanned, found := find(t, dir, q)
			if scannedBytes += found.BytesRead; !same(answers[i], scanned) || found.Scanned != n {
				t.Fatalf("%+v gives %d packets with the index and %d by a scan", q, len(answers[i]), len(scanned))
			}
		}
	})
	if !t.Failed() && (packets < 1000 || indexedBytes > scannedBytes*9/10) {
		t.Errorf("the test proves little: %d packets found, in %d bytes against %d", packets, indexedBytes, scannedBytes)
	}
}

func TestEveryPacketIsFoundByItsOwnTraits(t *testing.T) {
	path := File(t, "a.pcap", Pcap(pool...))
	b, offset := index.NewBuilder(), int64(len(Pcap()))
	for batch := range slices.Chunk(pool, 77) {
		b.Add(offset, batch)
		offset += int64(len(Pcap(batch...)) - len(Pcap()))
	}
	must(t, b.Save(store.Local, path))
	for i := 0; i < len(pool); i += 97 {
		headers, _ := packet.Decode(nil, &pool[i])
		for _, h := range headers {
			for _, ts := range []match.Terms{{Src: []string{h.Src.String()}}, {IDs: []string{string(h.AppendCommunityID(nil))}}} {
				got, found := find(t, path, terms(t, ts))
				if !slices.ContainsFunc(got, func(r capture.Record) bool { return same([]capture.Record{r}, pool[i:i+1]) }) || found.Scanned > 0 || found.BytesRead > offset/3 {
					t.Fatalf("%+v misses packet %d, or reads too much: %+v", ts, i, found)
				}
			}
		}
	}
}

func TestWhatMatches(t *testing.T) {
	ms, dns, other := time.Millisecond, Host("203.0.113.53:53"), Host("203.0.113.53:123")
	answer, ntp, late, six := dns.To(Client).UDP(100), other.To(Client).UDP(100), dns.To(Client).UDP(100), Host("[2001:db8::53]:53").To(Host("[2001:db8::1]:9")).UDP(100)
	ntp.ID, late.ID = 1, 2
	wrapped := vxlan(Host("10.0.0.1:1"), Host("10.0.0.2:1"), Client.To(Server).Data(100))
	piece := func(p Packet, i int) []byte { return Framed(p.Fragments(96)[i]) }
	var records []capture.Record
	var names []string
	for i, p := range []struct {
		name  string
		frame []byte
	}{
		{"plain", Client.To(Server).Frame()}, {"reply", Server.To(Client).Frame()}, {"vlan", vlan(Client.To(Server))},
		{"tunnel", piece(wrapped, 0)}, {"tunnel+", piece(wrapped, 1)}, {"arp", Ethernet(0x0806, Client.Addr().AsSlice())},
		{"dns+", piece(answer, 1)}, {"ntp", piece(ntp, 0)}, {"dns", piece(answer, 0)}, {"ntp+", piece(ntp, 1)},
		{"six", piece(six, 0)}, {"six+", piece(six, 1)}, {"ping", Client.To(Server).ICMP(8, 0, 8).Frame()},
		{"late", piece(late, 0)}, {"late+", piece(late, 1)},
	} {
		records, names = append(records, Raw(time.Duration(i)*ms, capture.Ethernet, p.frame)), append(names, p.name)
	}
	records[len(records)-1].Time += int64(6 * time.Second)
	path := File(t, "a.pcap", Pcap(records...))
	id := func(i int) []string {
		h, _ := packet.Decode(nil, &records[i])
		return []string{string(h[0].AppendCommunityID(nil))}
	}
	list := strings.Fields
	for _, c := range []struct {
		terms     match.Terms
		fragments bool
		want      string
	}{
		{match.Terms{}, false, strings.Join(names, " ")},
		{match.Terms{Hosts: list("192.0.2.10 198.51.100.20")}, false, "plain reply vlan tunnel ping"},
		{match.Terms{Hosts: list("198.51.100.0/24"), Ports: list("80 40000")}, true, "plain reply vlan tunnel tunnel+"},
		{match.Terms{Hosts: list("10.0.0.1")}, false, "tunnel tunnel+"},
		{match.Terms{Hosts: list("10.0.0.1"), Ports: list("80")}, false, ""},
		{match.Terms{Hosts: list("192.0.2.10 192.0.2.10")}, false, ""},
		{match.Terms{Hosts: list("198.51.100.20"), Src: list("198.51.100.0/24")}, false, "reply"},
		{match.Terms{Ports: list("53")}, false, "dns six late"},
		{match.Terms{Ports: list("53")}, true, "dns+ dns six six+ late"},
		{match.Terms{Ports: list("0,8")}, false, ""},
		{match.Terms{Hosts: list("2001:db8::/32"), Protocols: list("udp")}, false, "six six+"},
		{match.Terms{IDs: id(1)}, false, "plain reply vlan tunnel"},
		{match.Terms{IDs: id(7)}, true, "ntp ntp+"},
		{match.Terms{Target: netip.MustParsePrefix("192.0.2.0/24"), Protocols: list("tcp icmp")}, false, "reply"},
	} {
		q := terms(t, c.terms)
		q.Fragments = c.fragments
		got, found := find(t, path, q)
		var gotNames []string
		for _, rec := range got {
			gotNames = append(gotNames, names[slices.IndexFunc(records, func(r capture.Record) bool { return r.Time == rec.Time })])
		}
		if strings.Join(gotNames, " ") != c.want || (found.Empty != "") != (c.want == "") {
			t.Errorf("%+v, fragments %v: got %q (%s), want %q", c.terms, c.fragments, gotNames, found.Empty, c.want)
		}
	}
}

func TestOverlappingCapturesAreMergedByTime(t *testing.T) {
	const captures = 150 // more than stay open
	dir := t.TempDir()
	var want []capture.Record
	for i := range 3 * captures {
		want = append(want, At(time.Duration(i)*time.Millisecond, Client.To(Server).Seq(uint32(i))))
	}
	for i := range captures {
		must(t, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), Pcap(want[i], want[i+captures], want[i+2*captures]), 0o600))
		if i == captures/2 {
			indexAll(t, dir)
		}
	}
	if got, _ := find(t, dir, terms(t, match.Terms{Ports: []string{"80"}})); !same(got, want) {
		t.Errorf("got %d packets, or in another order", len(got))
	}
}

func TestCase32PacketsOfAnOpenSegmentAreFound(t *testing.T) {
	handshake := []capture.Record{At(0, Client.To(Server).SYN()), At(1e6, Server.To(Client).SYN().ACK()), At(2e6, Client.To(Server).ACK())}
	path := File(t, "open.pcap", Pcap(pool[:100]...))
	indexAll(t, path)
	grown := Pcap(slices.Concat(pool[:100], handshake, pool[:1])...)
	must(t, os.WriteFile(path, grown[:len(grown)-9], 0o600))
	for _, warnings := range []int{2, 1} { // a stale index, and then none
		got, found := find(t, path, terms(t, match.Terms{Hosts: []string{"192.0.2.10"}}))
		if !same(got, handshake) || len(found.Warnings) != warnings {
			t.Errorf("got %d packets, and %+v", len(got), found)
		}
		_ = os.Remove(index.Path(path))
	}
}

func TestCase33OnlyCapturesThatOverlapAreOpened(t *testing.T) {
	const captures = 10_000
	dir, first := t.TempDir(), At(0, Client.To(Server))
	minute := func(i int) []capture.Record {
		a, b := first, first
		a.Time, b.Time = a.Time+int64(i)*60e9, b.Time+int64(i)*60e9+59e9
		return []capture.Record{a, b}
	}
	for i := range captures {
		must(t, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), Pcap(minute(i)...), 0o600))
	}
	indexAll(t, dir)
	set := open(t, dir)
	for i := range captures { // to open any other is now to warn that it is gone
		if i != 7000 && i != 7001 {
			must(t, os.Remove(filepath.Join(dir, strconv.Itoa(i))))
		}
	}
	var out bytes.Buffer
	from := minute(7000)[0].Time + 30e9
	found, err := set.Find(t.Context(), &match.Query{From: from, To: from + 60e9}, query.Output{Writer: &out})
	must(t, err)
	if !bytes.Equal(out.Bytes(), Pcap(minute(7000)[1], minute(7001)[0])) || found.Captures != captures || found.Opened != 2 || len(found.Warnings) > 0 {
		t.Errorf("%d packets from %d of %d captures, with %d warnings", found.Packets, found.Opened, found.Captures, len(found.Warnings))
	}
}

func TestOutputKeepsLinkTypesAndPrecision(t *testing.T) {
	dir := t.TempDir()
	micros, nanos, raw := At(time.Microsecond, Client.To(Server)), At(time.Second+1, Server.To(Client)), Raw(time.Minute, capture.Raw, Client.To(Server).UDP(1).IP())
	var file bytes.Buffer
	formats["micros"](&file, []capture.Record{micros})
	for name, content := range map[string][]byte{"micros": file.Bytes(), "nanos": Pcap(nanos), "raw": Pcap(raw), "radio": Pcap(Raw(0, 127, nanos.Data)), "notes.txt": []byte("no capture")} {
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	run := func(ts match.Terms, nextGen bool) ([]byte, error) {
		var out bytes.Buffer
		_, err := open(t, dir).Find(t.Context(), terms(t, ts), query.Output{Writer: &out, NextGen: nextGen})
		return out.Bytes(), err
	}
	for range 2 {
		for _, c := range []struct {
			terms match.Terms
			want  []byte
		}{
			{match.Terms{Protocols: []string{"tcp"}, DstPorts: []string{"80"}}, file.Bytes()},
			{match.Terms{Protocols: []string{"tcp"}}, Pcap(micros, nanos)},
			{match.Terms{Protocols: []string{"udp"}}, Pcap(raw)},
		} {
			if got, err := run(c.terms, false); err != nil || !bytes.Equal(got, c.want) {
				t.Errorf("%+v: %v\n%s", c.terms, err, cmp.Diff(c.want, got))
			}
		}
		if _, err := run(match.Terms{}, false); !errors.Is(err, pcap.ErrMixed) {
			t.Errorf("two link types in a pcap: %v", err)
		}
		out, err := run(match.Terms{}, true)
		must(t, err)
		if got, err := pcap.Parse(out, nil); err != nil || !same(got, []capture.Record{micros, nanos, raw}) {
			t.Errorf("pcapng has %v, %v", got, err)
		}
		indexAll(t, dir)
	}
}

func TestIndexingPassesOverOnlySoundIndexes(t *testing.T) {
	path := File(t, "a.pcap", Pcap(pool...))
	if first, second := indexAll(t, path), indexAll(t, path); first.Current != 0 || second.Current != 1 || second.Packets != int64(len(pool)) || first.IndexBytes != second.IndexBytes {
		t.Errorf("%+v, then %+v", first, second)
	}
	saved, err := os.ReadFile(index.Path(path))
	must(t, err)
	saved[len(saved)/2]++
	must(t, os.WriteFile(index.Path(path), saved, 0o600))
	if done := indexAll(t, path); done.Current != 0 {
		t.Error("a damaged index was kept")
	}
}
