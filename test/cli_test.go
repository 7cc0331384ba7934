package test

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"weir/datasets"
	"weir/features/column"
	"weir/internal/broker"
	"weir/internal/testenv"
	"weir/label"
)

func TestScripts(t *testing.T) {
	bin := filepath.Dir(testenv.Weir(t))
	testscript.Run(t, testscript.Params{Dir: "testdata/script", Setup: func(env *testscript.Env) error {
		env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
		return nil
	}})
}

// alerts returns the alerts among lines of JSON.
func alerts(lines string) (all []map[string]any) {
	for line := range strings.Lines(lines) {
		var a map[string]any
		if json.Unmarshal([]byte(line), &a) == nil && a["event"] != nil {
			all = append(all, a)
		}
	}
	return all
}

// victims lists the targets of DDoS alerts, once each.
func victims(alerts []map[string]any) (targets []string) {
	for _, a := range alerts {
		if a["verdict"] == "ddos" {
			targets = append(targets, a["target"].(string))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(targets)))
}

func (w workshop) read(name string) string {
	w.Helper()
	text, err := os.ReadFile(w.path(name))
	w.must(err)
	return string(text)
}

// attacked lists the victims in a schedule that simulate wrote.
func (w workshop) attacked(schedule string) (targets []string) {
	rules, err := csv.NewReader(strings.NewReader(w.read(schedule))).ReadAll()
	w.must(err)
	for _, rule := range rules[1:] {
		if label.IsAttack(rule[0]) {
			targets = append(targets, rule[slices.Index(rules[0], "dst")])
		}
	}
	return slices.Sorted(slices.Values(targets))
}

func TestTheDemoNamesTheVictimsOfItsUnseenTraffic(t *testing.T) {
	w := workshop{t, t.TempDir()}
	out := w.weir("demo", "--keep", "tour", "--json")
	got, want := victims(alerts(out)), w.attacked("tour/unseen.labels.csv")
	if len(want) == 0 || !slices.Equal(got, want) || !strings.Contains(out, "$ weir train dataset -o model.onnx") {
		t.Errorf("victims %v, want %v, in:\n%s", got, want, out)
	}
}

func public(w workshop, name string) string {
	path, err := filepath.Abs(filepath.Join(testenv.Captures(w), name))
	w.must(err)
	return path
}

func TestAModelFromAFewPublicCapturesNamesTheirVictim(t *testing.T) {
	w := workshop{t, t.TempDir()}
	w.must(os.WriteFile(w.path("schedule.csv"), []byte("label,dst\nflood,10.10.10.10\n"), 0o600))
	attacks := []string{public(w, "attack/stopddos/pkt.TCP.synflood.spoofed.pcap"), public(w, "attack/stopddos/amp.UDP.isakmp.pcap")}
	benign := public(w, "benign/zeek")
	w.weir(append([]string{"extract", "-o", "d", "--labels", "schedule.csv", benign}, attacks...)...)
	for _, view := range []string{"windows", "flows"} {
		w.weir("train", "d", "-o", view+".onnx", "--view", view)
		for _, attack := range attacks {
			if got := victims(alerts(w.weir("detect", attack, benign, "--model", view+".onnx"))); !slices.Equal(got, []string{"10.10.10.10"}) {
				t.Errorf("%s, %s: %v", view, attack, got)
			}
		}
	}
}

func TestHeadingsAreExactlyThoseOfCICDDoS2019(t *testing.T) {
	w := newWorkshop(t, "--packets", "1000")
	w.weir("extract", "t.pcap", "-o", "d", "--headings", "cic-ddos2019")
	var first [2]string
	for i, path := range []string{public(w, "labels/cic-ddos2019/Portmap.sample.csv"), w.path("d/flows/flows.csv")} {
		text, err := os.ReadFile(path)
		w.must(err)
		first[i], _, _ = strings.Cut(strings.ReplaceAll(string(text), "\r", ""), "\n")
	}
	if first[0] != first[1] {
		t.Errorf("got  %s\nwant %s", first[1], first[0])
	}
}

func TestCtrlCFinishesTheDataset(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	w := newWorkshop(t, "--packets", "100000")
	capture, err := os.ReadFile(w.path("t.pcap"))
	w.must(err)
	cmd := exec.Command(testenv.Weir(t), "extract", "-", "-o", w.path("d"))
	stdin, err := cmd.StdinPipe()
	w.must(errors.Join(err, cmd.Start()))
	_, err = stdin.Write(capture) // more than a pipe holds, so weir is reading by now
	w.must(errors.Join(err, cmd.Process.Signal(os.Interrupt), cmd.Wait()))
	d, err := datasets.Open(w.path("d"))
	w.must(err)
	if m := d.Manifest; !m.Interrupted || m.Packets.Used == 0 || w.sum("d", "fwd_packets", "bwd_packets") != m.Packets.Used || d.Rows(column.Windows) == 0 {
		t.Errorf("%+v", m)
	}
}

func TestAFollowerLogsThatItWaitsAndStopsAtCtrlC(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("no signals")
	}
	w := workshop{t, t.TempDir()}
	b, err := broker.Start(broker.Options{})
	w.must(err)
	defer b.Close()
	cmd := exec.CommandContext(t.Context(), testenv.Weir(t), "detect", b.Location("absent"))
	stderr, err := cmd.StderrPipe()
	w.must(errors.Join(err, cmd.Start()))
	said := bufio.NewReader(stderr)
	first, err := said.ReadString('\n')
	w.must(errors.Join(err, cmd.Process.Signal(os.Interrupt)))
	last, _ := said.ReadString('\n')
	if cmd.Wait() == nil || !strings.Contains(first, ` level=INFO msg="waiting for the topic`) || !strings.HasSuffix(last, "to exist: interrupted\n") {
		t.Error(first, last)
	}
}

func TestAFullDiskGivesOneLineAndLeavesNothing(t *testing.T) {
	unshare, w := testenv.Tool(t, "unshare"), newWorkshop(t)
	if _, err := w.try(unshare, "-rm", "true"); err != nil {
		testenv.Missing(t, err.Error())
	}
	w.extract("d", "--view", "windows")
	for _, command := range []string{"extract t.pcap -o small/d", "simulate -o small/t.pcap", "train d -o small/m.onnx", "replay t.pcap --to small/t.pcap", "detect t.pcap >/dev/full"} {
		out, err := w.try(unshare, "-rm", "sh", "-c", `mkdir -p small && mount -t tmpfs -o size=4k tmpfs small && ! "$0" `+command+` && ls -A small`, testenv.Weir(t))
		if err != nil || strings.Count(out, "\n") != 1 || !strings.Contains(out, "no space left on device") {
			t.Errorf("%s: %q, error %v", command, out, err)
		}
	}
}
