package evidence

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/pcap"
	"weir/capture/topic"
	"weir/infer/alert"
	"weir/internal/broker"
	. "weir/internal/testpacket"
)

const ms = time.Millisecond

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T) Options {
	return Options{Dir: filepath.Join(t.TempDir(), "evidence"), Before: time.Second, After: 100 * ms, Size: DefaultSize, Buffer: MinBuffer}
}

func start(id, target string, first, at time.Duration) *alert.Alert {
	return &alert.Alert{Version: alert.Version, ID: id, EventID: id + "-0", Event: alert.Start, Target: alert.Target{Prefix: netip.MustParsePrefix(target)},
		FirstSeen: Epoch.Add(first), LastSeen: Epoch.Add(at), Time: Epoch.Add(at)}
}

// steady repeats a packet from one time up to another.
func steady(p Packet, from, to, gap time.Duration) (records []capture.Record) {
	for rec := At(0, p); from < to; from += gap {
		rec.Time = Epoch.Add(from).UnixNano()
		records = append(records, rec)
	}
	return records
}

func merged(lists ...[]capture.Record) []capture.Record {
	return slices.SortedStableFunc(slices.Values(slices.Concat(lists...)), func(a, b capture.Record) int { return int(a.Time - b.Time) })
}

// await returns a file once it is there.
func await(t *testing.T, o Options, name string) []byte {
	t.Helper()
	for limit := time.Now().Add(time.Minute); ; time.Sleep(10 * ms) {
		content, err := os.ReadFile(filepath.Join(o.Dir, name))
		if err == nil {
			return content
		} else if time.Now().After(limit) {
			t.Fatal(err)
		}
	}
}

// stored is a source as files are.
type stored struct{ capture.Source }

func (s stored) Next(ctx context.Context) (capture.Chunk, error) {
	chunk, err := s.Source.Next(ctx)
	chunk.Stored = true
	return chunk, err
}

// watch reads a source to its end, and gives each alert once the stream has reached its time.
func watch(t *testing.T, source capture.Source, o Options, alerts ...*alert.Alert) Keeper {
	keeper, source, err := FromStream(source, o)
	must(t, err)
	for {
		chunk, err := source.Next(t.Context())
		for len(alerts) > 0 && (err != nil || chunk.Records[len(chunk.Records)-1].Time >= alerts[0].Time.UnixNano()) {
			keeper.Alert(alerts[0])
			alerts = alerts[1:]
		}
		if errors.Is(err, io.EOF) {
			return keeper
		}
		must(t, err)
	}
}

func TestCase31ABurstThatEndsAtItsAlertIsSavedWithoutFurtherPackets(t *testing.T) {
	burst := steady(Client.To(Server).SYN(), 10*time.Second, 12*time.Second, ms)
	usual := func(from time.Duration) []capture.Record {
		return steady(Client.To(Server), from, 10*time.Second, 250*ms)
	}
	all := merged(usual(0), burst, steady(Server.To(Client), 0, 12*time.Second, 7*ms))
	b, err := broker.Start(broker.Options{})
	must(t, err)
	defer b.Close()
	a := start("burst", "198.51.100.20/32", 10*time.Second, 12*time.Second)
	for name, begin := range map[string]func(Options) Keeper{
		"stream": func(o Options) Keeper { return watch(t, Source(100, all...), o, a) },
		"topic": func(o Options) Keeper {
			w, err := topic.NewWriter(t.Context(), b.Location("packets?partitions=4"), "probe")
			must(t, err)
			chunk, err := Drain(t.Context(), Source(100, all...))
			must(t, errors.Join(err, w.Write(chunk), w.Close()))
			keeper, err := FromTopic(b.Location("packets"), o)
			must(t, err)
			keeper.Alert(a)
			return keeper
		},
	} {
		o := options(t)
		keeper := begin(o)
		if got, want := await(t, o, "burst.pcap"), Pcap(merged(usual(9*time.Second), burst)...); !bytes.Equal(got, want) {
			t.Errorf("%s: the evidence has %d bytes, want %d", name, len(got), len(want))
		}
		must(t, keeper.Close())
		entries, err := os.ReadDir(o.Dir)
		must(t, err)
		if info, _ := entries[0].Info(); len(entries) != 1 || runtime.GOOS != "windows" && info.Mode() != 0o600 {
			t.Errorf("%s: %v, of mode %v", name, entries, info.Mode())
		}
	}
}

func TestInABacklogAnEndWaitsForItsEvidence(t *testing.T) {
	b, err := broker.Start(broker.Options{})
	must(t, err)
	defer b.Close()
	w, err := topic.NewWriter(t.Context(), b.Location("packets"), "probe")
	must(t, err)
	chunk, err := Drain(t.Context(), Source(100, steady(Client.To(Server), 0, time.Second, ms)...))
	must(t, err)
	must(t, errors.Join(w.Write(chunk), w.Close()))
	o := options(t)
	o.After = MaxPeriod // which the wall clock must not decide
	keeper, err := FromTopic(b.Location("packets"), o)
	must(t, err)
	a := start("a", "198.51.100.20/32", 0, time.Second)
	keeper.Alert(a)
	a.Event, a.Time = alert.End, Epoch.Add(time.Hour)
	keeper.Alert(a)
	_, err = os.Stat(filepath.Join(o.Dir, "a.pcap")) // a checkpoint and a kill may come now
	must(t, errors.Join(err, keeper.Close()))
}

func TestAFloodIsThinnedAndTheQuietBeforeItIsNot(t *testing.T) {
	o := options(t)
	o.Size, o.After = 200_000, 2*time.Second
	quiet, flood := steady(Client.To(Server), 0, time.Second, 10*ms), steady(Client.To(Server).UDP(1000), time.Second, 6*time.Second, 50*time.Microsecond)
	// The flood is three times the buffer.
	must(t, watch(t, stored{Source(200, merged(quiet, flood)...)}, o, start("a", "198.51.100.0/24", time.Second, 1100*ms)).Close())
	file := await(t, o, "a.pcap")
	records, err := pcap.Parse(file, nil)
	must(t, err)
	steps := map[int64]int{}
	for _, rec := range records {
		steps[(rec.Time-Epoch.UnixNano())/int64(capture.Step)]++
	}
	if !bytes.HasPrefix(file, Pcap(quiet...)) || len(file) > 200_000 || len(file) < 150_000 || len(steps) != 31 || steps[10] != steps[30] {
		t.Errorf("%d bytes, with these packets in each step: %v", len(file), steps)
	}
}

func TestThinningHoldsItsLimitInAnyOrder(t *testing.T) {
	for _, size := range []int{10, 1400, 30_000} {
		records := steady(Client.To(Server).UDP(size), 0, 3*time.Second, ms)
		c := &clip{steps: map[int64]*step{}}
		for part := range 4 { // as partitions come
			for i := 3 - part; i < len(records); i += 4 {
				c.add(&records[i], MinSize)
			}
		}
		got := c.records()
		if len(Pcap(got...)) > MinSize || len(got) == 0 || size < 30_000 && got[0].Time != records[0].Time || !slices.EqualFunc(got, merged(got), func(a, b capture.Record) bool { return a.Time == b.Time }) {
			t.Errorf("packets of %d bytes: %d are kept, in %d bytes", size, len(got), len(Pcap(got...)))
		}
	}
}

func TestEachIncidentGetsOneFileOfItsOwnPackets(t *testing.T) {
	o, six := options(t), Host("[2001:db8::1]:1").To(Host("[2001:db8:7::2]:2"))
	toServer, toSix := steady(Client.To(Server), 0, time.Second, 10*ms), steady(six, 0, time.Second, 10*ms)
	raw := Raw(ms, capture.Raw, Server.To(Client).IP())
	toClient := []capture.Record{At(0, Server.To(Client)), raw}
	update, inherited := start("host", "198.51.100.20/32", 0, time.Hour), start("kept", "198.51.100.20/32", 0, time.Hour)
	update.Event, inherited.Event = alert.Update, alert.Update
	must(t, errors.Join(os.Mkdir(o.Dir, 0o700), os.WriteFile(filepath.Join(o.Dir, "kept.pcap"), []byte("earlier"), 0o600)))
	must(t, watch(t, Source(10, merged(toServer, toSix, toClient)...), o, start("host", "198.51.100.20/32", 0, time.Second),
		start("six", "2001:db8:7::/48", 0, time.Second), start("links", "192.0.2.10/32", 0, time.Second), update, inherited).Close())
	links, err := pcap.Parse(await(t, o, "links.pcapng"), nil)
	if !bytes.Equal(await(t, o, "host.pcap"), Pcap(toServer...)) || !bytes.Equal(await(t, o, "six.pcap"), Pcap(toSix...)) ||
		string(await(t, o, "kept.pcap")) != "earlier" || err != nil || len(links) != 2 || links[1].Link != capture.Raw {
		t.Errorf("a file has other packets: %v, %v", links, err)
	}
}

func TestFailuresAreReported(t *testing.T) {
	o := options(t)
	o.Dir = filepath.Join(File(t, "file", nil), "below")
	if _, _, err := FromStream(nil, o); err == nil {
		t.Error("a folder that cannot be made is taken")
	}
	b, err := broker.Start(broker.Options{})
	must(t, err)
	defer b.Close()
	keeper, err := FromTopic(b.Location("gone"), options(t))
	must(t, err)
	keeper.Alert(start("a", "192.0.2.1/32", 0, 0))
	if err := keeper.Close(); err == nil || !strings.Contains(err.Error(), "for 1 of the incidents") {
		t.Error(err)
	}
}

func TestPick(t *testing.T) {
	line := func(a *alert.Alert) string {
		text, err := alert.JSON(a)
		must(t, err)
		return string(text) + "\n"
	}
	first, end := start("a", "192.0.2.1/32", time.Second, 2*time.Second), start("a", "192.0.2.0/24", time.Second, time.Minute)
	end.EventID, end.Event, end.Time = "a-1", alert.End, Epoch.Add(time.Hour)
	one := line(first) + line(end)
	two := one + line(start("b", "192.0.2.9/32", 0, 0)) + `{"version":1,"id":"c","event`
	whole, begun := Incident{end.Target.Prefix, first.FirstSeen, end.LastSeen}, Incident{first.Target.Prefix, first.FirstSeen, first.LastSeen}
	for _, c := range []struct {
		file, id string
		want     Incident
		problem  string
	}{
		{one, "", whole, ""}, {line(alert.Sample("edge")) + one, "", whole, ""}, {two, "a", whole, ""}, {two, "A-0", begun, ""},
		{file: two, problem: "such as a, b; pick one"}, {file: two, id: "z", problem: `no alert has the id "z"`},
		{problem: "no alert"}, {file: `{"id":1}`, problem: "not an alert"},
	} {
		got, err := Pick(func(each func([]byte) error) error { return alert.Scan(strings.NewReader(c.file), each) }, c.id)
		if c.problem == "" && (err != nil || got != c.want) || c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%q: got %v, %v, want %v%s", c.id, got, err, c.want, c.problem)
		}
	}
}
