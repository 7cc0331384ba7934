package inspect_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/files"
	"weir/internal/inspect"
	. "weir/internal/testpacket"
)

// chatter is three seconds of 1,000 packets a second, two in three from the client.
func chatter() (records []capture.Record) {
	for i := range 3001 {
		p := Client.To(Server)
		if i%3 == 1 {
			p = Server.To(Client)
		}
		records = append(records, At(time.Duration(i)*time.Millisecond, p.ACK().Seq(uint32(i)).Data(60)))
	}
	return records
}

func run(t *testing.T, file []byte) *inspect.Report {
	t.Helper()
	source, err := files.Open(File(t, "x.pcap", file))
	if err != nil {
		t.Fatal(err)
	}
	report, err := inspect.Run(t.Context(), source)
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestACleanCapture(t *testing.T) {
	r := run(t, Pcap(chatter()...))
	got := fmt.Sprint(r.Start.Equal(Epoch), r.Seconds, r.Peak, r.Protocols, r.Senders[0], r.Receivers[1], r.Problems)
	if want := "true 3 1,000 packets/s, 800 kbit/s [{TCP 3001 300100}] {192.0.2.10 2001 200100} {192.0.2.10 1000 100000} []"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	var text strings.Builder
	if err := r.Write(&text); err != nil || !strings.Contains(text.String(), "Nothing is wrong") {
		t.Errorf("%s, error %v", &text, err)
	}
}

func TestEachProblemIsFoundAlone(t *testing.T) {
	for kind, spoil := range map[string]func([]capture.Record) []byte{
		"damage":     func(r []capture.Record) []byte { return Pcap(r...)[:100_000] },
		"disorder":   func(r []capture.Record) []byte { r[7], r[8] = r[8], r[7]; return Pcap(r...) },
		"gaps":       func(r []capture.Record) []byte { return Pcap(slices.Delete(r, 1200, 2900)...) },
		"duplicates": func(r []capture.Record) []byte { return Pcap(slices.Insert(r, 5, r[5])...) },
		"slicing":    func(r []capture.Record) []byte { r[5].Data = r[5].Data[:64]; return Pcap(r...) },
		"offload":    func(r []capture.Record) []byte { r[0] = At(0, Client.To(Server).Data(30_000)); return Pcap(r...) },
		"one-way": func(r []capture.Record) []byte {
			return Pcap(slices.DeleteFunc(r, func(r capture.Record) bool { return r.Data[26] == 198 })...)
		},
	} {
		if r := run(t, spoil(chatter())); len(r.Problems) != 1 || r.Problems[0].Kind != kind {
			t.Errorf("%s: %+v", kind, r.Problems)
		}
	}
}
