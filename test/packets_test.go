package test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/internal/broker"
	"weir/internal/testenv"
)

func (w workshop) records(file []byte) []capture.Record {
	w.Helper()
	records, err := pcap.Parse(file, nil)
	w.must(err)
	return records
}

// packets runs that command, and returns the capture that it wrote.
func (w workshop) packets(args ...string) []byte {
	w.Helper()
	w.weir(append([]string{"packets", "-w", "found.pcap", "--overwrite"}, args...)...)
	return []byte(w.read("found.pcap"))
}

func tcpdump(t testing.TB, args ...string) ([]byte, error) {
	return exec.Command(testenv.Tool(t, "tcpdump"), append([]string{"-w", "-"}, args...)...).Output()
}

// searches returns queries for the traits of a header, by the filters that say the same to tcpdump.
func searches(h packet.Header) map[string][]string {
	ip, net := "ip", fmt.Sprintf("%v/20", h.Dst.Mask(96+20))
	if h.Traits&packet.V6 != 0 {
		ip, net = "ip6", fmt.Sprintf("%v/56", h.Dst.Mask(56))
	}
	src, dst, protocol := h.Src.String(), h.Dst.String(), strconv.Itoa(int(h.Protocol))
	all := map[string][]string{
		ip + " host " + src:    {"--host", src},
		ip + " dst net " + net: {"--dst", net},
		"proto " + protocol:    {"--protocol", protocol},
	}
	if from, to := strconv.Itoa(int(h.SrcPort)), strconv.Itoa(int(h.DstPort)); h.HasPorts() && h.SrcPort != h.DstPort && h.Src != h.Dst {
		all["port "+to] = []string{"--port", to}
		all[fmt.Sprintf("host %s and host %s and port %s and port %s", src, dst, from, to)] = []string{"--host", src, "--host", dst, "--port", from, "--port", to}
	}
	return all
}

func TestPacketsOfPublicCapturesEqualTcpdumps(t *testing.T) {
	testenv.Tool(t, "tcpdump")
	eachPublicFile(t, func(w workshop, name, path string) {
		plain, err := tcpdump(w, "--nano", "-r", path, "ip or ip6")
		if refusal(name) != "" || err != nil || len(w.records(plain)) == 0 {
			w.Skip("one of the two cannot read it, or tcpdump sees no IP")
		}
		seen := map[string]bool{}
		for _, rec := range w.records(plain) {
			seen[string(rec.Data)] = true
		}
		// Left out are packets that are no sound IP, or whose headers the plain filter does not reach.
		expressible := func(file []byte) []capture.Record {
			return slices.DeleteFunc(w.records(file), func(rec capture.Record) bool {
				h, _ := packet.Decode(nil, &rec)
				if len(h) != 1 || !seen[string(rec.Data)] {
					return true
				}
				next := 9 // where the IP header names what follows it
				if h[0].Traits&packet.V6 != 0 {
					next = 6
				}
				return packet.Network(&rec)[next] != h[0].Protocol
			})
		}
		candidates := expressible(plain)
		if len(candidates) == 0 {
			w.Skip("all of it is in tunnels")
		}
		h, _ := packet.Decode(nil, &candidates[len(candidates)/2])
		w.weir("index", path, "--index-dir", "indexes")
		for filter, flags := range searches(h[0]) {
			theirs, err := tcpdump(w, "--nano", "-r", path, filter)
			w.must(err)
			got, want := expressible(w.packets(append(flags, path, "--index-dir", "indexes")...)), expressible(theirs)
			if len(want) == 0 || !slices.EqualFunc(got, want, func(a, b capture.Record) bool {
				return (a.Time == b.Time || b.Time == 0) && a.Wire == b.Wire && bytes.Equal(a.Data, b.Data) // a simple block has no time
			}) {
				w.Errorf("%s: %d packets, and tcpdump finds %d", filter, len(got), len(want))
			}
		}
	})
}

func TestTheFileOfPacketsIsTcpdumpsToTheByte(t *testing.T) {
	w := newWorkshop(t, "--scenario", "mixed", "--packets", "100000")
	micros, err := tcpdump(t, "-r", w.path("t.pcap"))
	w.must(err)
	w.must(os.WriteFile(w.path("micros.pcap"), micros, 0o600))
	w.weir("index", "t.pcap", "micros.pcap")
	records := w.records(micros)
	i := slices.IndexFunc(records[50_000:], func(rec capture.Record) bool { h, _ := packet.Decode(nil, &rec); return h[0].Protocol == packet.TCP })
	h, _ := packet.Decode(nil, &records[50_000+i])
	filter := fmt.Sprintf("host %v and host %v and tcp port %d and port %d", h[0].Src, h[0].Dst, h[0].SrcPort, h[0].DstPort)
	for file, precision := range map[string]string{"t.pcap": "--nano", "micros.pcap": "--micro"} {
		want, err := tcpdump(t, precision, "-r", w.path(file), filter)
		w.must(err)
		if got := w.packets(file, "--community-id", string(h[0].AppendCommunityID(nil))); !bytes.Equal(got, want) || len(w.records(got)) == 0 {
			t.Errorf("%s: %d bytes, and tcpdump writes %d", file, len(got), len(want))
		}
	}
}

func TestEvidenceIsWhatASearchForItsAlertFinds(t *testing.T) {
	w := newWorkshop(t)
	b, err := broker.Start(broker.Options{})
	w.must(err)
	defer b.Close()
	topic := b.Location("packets?partitions=4")
	w.weir("replay", "t.pcap", "--to", topic)
	w.weir("detect", "t.pcap", "--evidence", "file", "--sink", "alerts.jsonl")
	w.weir("detect", topic, "--until-end", "--evidence", "topic")
	w.weir("index", "t.pcap")
	starts := slices.DeleteFunc(alerts(w.read("alerts.jsonl")), func(a map[string]any) bool { return a["event"] != "start" })
	if len(starts) < 3 {
		t.Fatalf("only %d incidents", len(starts))
	}
	for i, a := range starts {
		id := a["id"].(string)
		at, err := time.Parse(time.RFC3339Nano, a["time"].(string))
		w.must(err)
		search := []string{"--alert", "alerts.jsonl", "--id", id, "--until", at.Add(2 * time.Second).Format(time.RFC3339Nano)}
		want := w.frames(w.packets(append(search, "t.pcap")...))
		for _, dir := range []string{"file", "topic"} {
			if got := w.frames([]byte(w.read(dir + "/" + id + ".pcap"))); len(got) < 1000 || !slices.Equal(got, want) {
				t.Errorf("%s, from the %s: %d packets, want %d", a["target"], dir, len(got), len(want))
			}
		}
		if i == 0 && !slices.Equal(w.frames(w.packets(append(search, topic)...)), want) {
			t.Error("a search of the topic finds other packets")
		}
	}
}

// frames returns a capture's packets in an order of their own, since partitions may give those of one nanosecond in any.
func (w workshop) frames(file []byte) (all []string) {
	for _, rec := range w.records(file) {
		all = append(all, fmt.Sprint(rec.Time, rec.Wire)+string(rec.Data))
	}
	return slices.Sorted(slices.Values(all))
}

// background runs a service until the test ends.
func (w workshop) background(args ...string) {
	cmd := exec.Command(testenv.Weir(w), args...)
	cmd.Dir, cmd.Env = w.dir, append(os.Environ(), "STATE_DIRECTORY="+w.path("local"))
	w.must(cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

func (w workshop) eventually(what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatal("it never happened that " + what)
		}
	}
}

func (w workshop) glob(pattern string) []string {
	names, err := filepath.Glob(w.path(pattern))
	w.must(err)
	return names
}

func TestAGroupSavesTheEvidenceOfARunOverTheFile(t *testing.T) {
	w := newWorkshop(t, "--seed", "2")
	b, err := broker.Start(broker.Options{})
	w.must(err)
	defer b.Close()
	topic := b.Location("packets?partitions=4")
	w.weir("replay", "t.pcap", "--to", topic)
	w.weir("detect", "t.pcap", "--evidence", "file")
	want := w.glob("file/*.pcap")
	for range 2 {
		w.background("detect", topic, "--group", "g", "--state", "state", "--evidence", "group")
	}
	w.eventually("each incident has its file", func() bool { return len(want) > 2 && len(w.glob("group/*.pcap")) == len(want) })
	for _, path := range want {
		name := filepath.Base(path)
		if got, want := w.frames([]byte(w.read("group/"+name))), w.frames([]byte(w.read("file/"+name))); !slices.Equal(got, want) {
			t.Errorf("%s has %d packets, want %d", name, len(got), len(want))
		}
	}
}

func TestAnAlertsPacketsComeOutOfAnArchiveThatIsBeingWritten(t *testing.T) {
	w := newWorkshop(t, "--seed", "2", "--duration", "90s")
	b, err := broker.Start(broker.Options{})
	w.must(err)
	defer b.Close()
	topic, said := b.Location("packets?partitions=4"), b.Location("alerts")
	w.weir("detect", "t.pcap", "--sink", "ecs.jsonl?format=ecs", "--sink", "alerts.jsonl", "--sink", said)

	// A probe whose pipe stays open sends no end mark, so the last minute's segments stay open.
	probe := exec.CommandContext(t.Context(), testenv.Weir(t), "replay", "-", "--to", topic)
	pipe, err := probe.StdinPipe()
	w.must(errors.Join(err, probe.Start()))
	defer func() { _, _ = pipe.Close(), probe.Wait() }()
	whole := w.read("t.pcap")
	_, err = io.WriteString(pipe, whole)
	w.must(err)
	w.background("archive", topic, "--to", "archive")
	records := w.records([]byte(whole))
	tail := []string{"archive", "-w", "tail.pcap", "--overwrite", "--from", time.Unix(0, records[len(records)-1000].Time).UTC().Format(time.RFC3339Nano)}
	w.eventually("the archive has the last packets", func() bool {
		_, err := w.try(testenv.Weir(t), append([]string{"packets"}, tail...)...)
		return err == nil && len(w.records([]byte(w.read("tail.pcap")))) >= 1000
	})
	if all, sealed := len(w.glob("archive/*/*/*.pcap")), len(w.glob("archive/*/*/.*.weir-index")); sealed == 0 || all-sealed != 4 {
		t.Fatalf("%d of %d segments have an index", sealed, all)
	}

	late := 0
	for i, a := range slices.DeleteFunc(alerts(w.read("alerts.jsonl")), func(a map[string]any) bool { return a["event"] != "end" }) {
		id := a["id"].(string)
		want := w.packets("t.pcap", "--alert", "alerts.jsonl", "--id", id)
		got := w.packets("archive", "--alert", []string{"ecs.jsonl", said}[i%2], "--id", id)
		found := w.records(got)
		if len(found) == 0 || !slices.Equal(w.frames(got), w.frames(want)) || !slices.IsSortedFunc(found, func(a, b capture.Record) int { return cmp.Compare(a.Time, b.Time) }) {
			t.Fatalf("%s: %d packets, want %d in time order", a["target"], len(found), len(w.records(want)))
		}
		if found[len(found)-1].Time/int64(time.Minute) == records[len(records)-1].Time/int64(time.Minute) {
			late++
		}
	}
	if late == 0 {
		t.Error("no incident reaches the open segments")
	}
}

func TestAFailedSearchSaysWhyAndLeavesNoFile(t *testing.T) {
	w := newWorkshop(t, "--packets", "20000")
	corrupt := []byte(w.read("t.pcap"))
	copy(corrupt[len(corrupt)/2:], bytes.Repeat([]byte{0xff}, 4000))
	w.must(os.WriteFile(w.path("corrupt.pcap"), corrupt, 0o600))
	for args, want := range map[string]string{
		"packets corrupt.pcap -w o.pcap":                                  "corrupt.pcap: damaged at byte",
		"index corrupt.pcap t.pcap":                                       "1 of 2 captures could not be indexed, such as corrupt.pcap: damaged",
		"index -":                                                         "only a regular file",
		"packets t.pcap":                                                  "-w FILE",
		"packets t.labels.csv -w o.pcap":                                  "t.labels.csv: not a pcap",
		"packets t.pcap -w corrupt.pcap":                                  "corrupt.pcap exists",
		"packets . -w t.pcap --overwrite":                                 "both an input and the output",
		"packets t.pcap -w o.pcap --host=":                                "--host is empty",
		"packets t.pcap -w o.pcap --host example.org":                     "not an address",
		"packets t.pcap -w o.pcap --port 1 --port 2 --port 3":             "two ends",
		"packets t.pcap -w o.pcap --community-id 1:abc":                   "--community-id",
		"packets t.pcap -w o.pcap --from 2026-01-01T12:00":                "has no time zone",
		"packets t.pcap -w o.pcap --from 1700000001 --until 1700000000":   "does not end after it starts",
		"packets t.pcap -w o.pcap --alert t.labels.csv":                   "t.labels.csv: not a file of alerts",
		"packets t.pcap -w o.pcap --port 1 --src-port 2 --dst-port 3-400": "no packet can meet",
		"detect t.pcap --evidence t.pcap":                                 "cannot write to t.pcap",
	} {
		out, err := w.try(testenv.Weir(t), strings.Fields(args)...)
		if _, absent := os.Stat(w.path("o.pcap")); err == nil || absent == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %q, want %q", args, out, want)
		}
	}
	if n := len(w.records(w.packets("corrupt.pcap", "--salvage"))); n < 5000 || n > 15000 {
		t.Errorf("%d packets were salvaged", n)
	}
	w.must(os.Remove(w.path("corrupt.pcap")))
	if out := w.weir("packets", "t.pcap", "-w", "o.pcap", "--until", "1000000000"); !strings.Contains(out, "no capture overlaps") || !strings.Contains(out, "in 0 of 1 input") {
		t.Error(out)
	}
}
