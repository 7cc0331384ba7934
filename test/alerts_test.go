package test

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"weir/datasets"
	"weir/features/column"
	"weir/infer/alert"
	"weir/internal/broker"
	"weir/internal/testenv"
)

func TestReviewedAlertsTrainAModel(t *testing.T) {
	w := newWorkshop(t, "--seed", "2", "--duration", "100s", "--vectors", "syn_flood,udp_flood,slow_exhaustion,ntp_amplification,icmp_flood")
	w.weir("detect", "t.pcap", "--sink", "alerts.jsonl")
	ends := map[string]*alert.Alert{} // by vector
	for line := range strings.Lines(w.read("alerts.jsonl")) {
		a, err := alert.Parse([]byte(line))
		if w.must(err); a.Event == alert.End && a.Verdict == alert.DDoS {
			ends[a.Vectors[0]] = a
		}
	}
	if len(ends) < 5 {
		t.Fatalf("only %v were found", slices.Collect(maps.Keys(ends)))
	}
	// This operator's ICMP is a test of their own, and nobody has looked at the slow attack.
	confirmed, rejected := []*alert.Alert{ends["syn_flood"], ends["udp_flood"], ends["ntp_amplification"]}, ends["icmp_flood"]
	w.weir("alerts", "label", "alerts.jsonl", "--confirm", confirmed[0].ID+","+confirmed[1].EventID, "--confirm", confirmed[2].ID, "--reject", rejected.ID, "-o", "reviewed.csv")
	w.weir("extract", "t.pcap", "-o", "d", "--labels", "reviewed.csv")

	d, err := datasets.Open(w.path("d"))
	w.must(err)
	for view, address := range map[column.View][]string{column.Windows: {"target"}, column.Flows: {"dst_ip", "src_ip"}} {
		rows := map[string]int{}
		w.must(d.Scan(t.Context(), view, append([]string{"label"}, address...), func(b *column.Batch) error {
			for i := range b.Len {
				class := string(b.Vectors[0].Text(i))
				touches := func(a *alert.Alert) bool {
					return slices.ContainsFunc(b.Vectors[1:], func(v column.Vector) bool {
						var at alert.Target
						return at.UnmarshalText(v.Text(i)) == nil && netip.Prefix.Overlaps(at.Prefix, a.Target.Prefix)
					})
				}
				if rows[class]++; class != "unknown" && (class != "ddos" || !slices.ContainsFunc(confirmed, touches)) && (class != "benign" || !touches(rejected)) {
					t.Fatalf("%s: a row of %s is %s", view, b.Vectors[1].Text(i), class)
				}
			}
			return nil
		}))
		if len(rows) != 3 {
			t.Errorf("%s have the labels %v", view, rows)
		}
	}

	w.weir("simulate", "-o", "peace.pcap", "--seed", "2", "--vectors", "none")
	w.weir("extract", "peace.pcap", "-o", "peace", "--view", "windows")
	w.weir("train", "d", "--benign", "peace", "--holdout", "0", "--rounds", "50", "-o", "own.onnx")
	named := victims(alerts(w.weir("detect", "t.pcap", "--model", "own.onnx")))
	for _, a := range append(confirmed, rejected) {
		if slices.Contains(named, a.Target.String()) != (a != rejected) {
			t.Errorf("the new model names %v; %v had %v", named, a.Target, a.Vectors)
		}
	}
}

// arrivals notes when each event first came.
type arrivals struct {
	mu sync.Mutex
	at map[string]time.Time
}

func (a *arrivals) note(text []byte) error {
	parsed, err := alert.Parse(text)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil && a.at[parsed.EventID].IsZero() {
		a.at[parsed.EventID] = time.Now()
	}
	return err
}

func (a *arrivals) times() map[string]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.at)
}

// An outage is a topic of attacks, and a webhook that is down until it is mended.
type outage struct {
	workshop
	topic, hook string
	mended      atomic.Bool
	hooked      *arrivals
	want        []string
}

func newOutage(t testing.TB, simulate ...string) *outage {
	o := &outage{workshop: newWorkshop(t, simulate...), hooked: &arrivals{at: map[string]time.Time{}}}
	b, err := broker.Start(broker.Options{})
	o.must(err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !o.mended.Load() || alert.Scan(r.Body, o.hooked.note) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(func() { server.Close(); _ = b.Close() })
	o.topic, o.hook = b.Location("packets?partitions=2"), server.URL
	for _, a := range alerts(o.weir("detect", "t.pcap")) {
		o.want = append(o.want, a["event_id"].(string))
	}
	return o
}

// member starts one of a group, which prints its alerts. Kill ends it as a crash would.
func (o *outage) member(group string, printed *arrivals, flags ...string) (kill func()) {
	cmd := exec.Command(testenv.Weir(o), append([]string{"detect", o.topic, "--group", group, "--state", o.path(group), "--checkpoint", "5s", "--sink", "-"}, flags...)...)
	cmd.Env = append(os.Environ(), "STATE_DIRECTORY="+o.path("local"))
	stdout, err := cmd.StdoutPipe()
	o.must(errors.Join(err, cmd.Start()))
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			_ = printed.note(lines.Bytes()) // a kill may cut the last line
		}
	}()
	kill = sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	o.Cleanup(kill)
	return kill
}

func (o *outage) await(got *arrivals) {
	o.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		times := got.times()
		missing := slices.DeleteFunc(slices.Clone(o.want), func(id string) bool { return !times[id].IsZero() })
		if len(missing) == 0 && len(o.want) > 0 {
			return
		} else if time.Now().After(deadline) {
			o.Fatalf("of %d alerts, %v did not come", len(o.want), missing)
		}
	}
}

func TestEveryAlertArrivesAfterAnOutageAndAKill(t *testing.T) {
	o, printed := newOutage(t, "--seed", "2"), &arrivals{at: map[string]time.Time{}}
	o.weir("replay", "t.pcap", "--to", o.topic)
	kill := o.member("detect", printed, "--sink", o.hook)
	o.await(printed)
	kill()
	o.mended.Store(true)
	// Without packets or a checkpoint, the successor can have them from the queue alone.
	o.topic = strings.Replace(o.topic, "packets", "silent", 1)
	o.must(os.RemoveAll(o.path("detect")))
	o.member("detect", printed, "--sink", o.hook)
	o.await(o.hooked)
}

// BenchmarkSinkOutage replays a minute in real time to two groups. One also has a webhook
// that is down all the while, and is killed and started again. It reports by how much that
// group's alerts come later on stdout, apart from those that fall due during the restart.
func BenchmarkSinkOutage(b *testing.B) {
	for b.Loop() {
		o := newOutage(b, "--scenario", "hosting", "--seed", "2", "--duration", "65s")
		control, troubled := &arrivals{at: map[string]time.Time{}}, &arrivals{at: map[string]time.Time{}}
		o.member("control", control)
		kill := o.member("troubled", troubled, "--sink", o.hook)
		replay := exec.Command(testenv.Weir(b), "replay", o.path("t.pcap"), "--to", o.topic, "--speed", "1")
		o.must(replay.Start())
		time.Sleep(40 * time.Second)
		kill()
		killed := time.Now()
		o.member("troubled", troubled, "--sink", o.hook)
		o.must(replay.Wait())
		o.mended.Store(true)
		for _, got := range []*arrivals{control, troubled, o.hooked} {
			o.await(got)
		}
		var later []float64
		for id, due := range control.times() {
			if due.Before(killed) || due.After(killed.Add(10*time.Second)) {
				later = append(later, troubled.times()[id].Sub(due).Seconds()*1000)
			}
		}
		slices.Sort(later)
		b.ReportMetric(float64(len(o.hooked.times())), "arrived")
		b.ReportMetric(float64(len(later)), "compared")
		b.ReportMetric(later[0], "least-ms-later")
		b.ReportMetric(later[len(later)/2], "median-ms-later")
		b.ReportMetric(later[len(later)-1], "most-ms-later")
	}
}

func TestAlertsTestExplainsEachSink(t *testing.T) {
	w := workshop{t, t.TempDir()}
	t.Setenv("STATE_DIRECTORY", w.path("state"))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		http.Error(w, "text is required", map[string]int{"/a": http.StatusBadRequest, "/b": http.StatusUnauthorized}[r.URL.Path])
	}))
	defer server.Close()
	out, err := w.try(testenv.Weir(t), "alerts", "test", "--sink", "sent.jsonl", "--sink", server.URL+"/a", "--sink", server.URL+"/b")
	for _, want := range []string{"sent.jsonl: delivered.", "/...: HTTP 400 Bad Request: text is required", "/... (2): HTTP 401", "WEIR_WEBHOOK_TOKEN"} {
		if err == nil || !strings.Contains(out, want) {
			t.Errorf("no %q in %s", want, out)
		}
	}
	var sent alert.Alert
	w.must(json.Unmarshal([]byte(w.read("sent.jsonl")), &sent))
	if _, err := os.Stat(w.path("state")); !sent.Test || !strings.Contains(out, sent.EventID) || err == nil {
		t.Errorf("it sent %+v, and the state folder gives %v", sent, err)
	}
}

func TestAForwarderThatIsStoppedOnAQuietPipeKeepsItsAlerts(t *testing.T) {
	w := workshop{t, t.TempDir()}
	t.Setenv("STATE_DIRECTORY", w.path("state"))
	tried := make(chan struct{})
	once := sync.OnceFunc(func() { close(tried) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { once(); w.WriteHeader(http.StatusUnauthorized) }))
	defer server.Close()
	w.weir("alerts", "test", "--sink", "ecs.jsonl?format=ecs")

	var said strings.Builder
	cmd := exec.CommandContext(t.Context(), testenv.Weir(t), "alerts", "forward", "-", "--sink", server.URL)
	stdin, err := cmd.StdinPipe()
	cmd.Stderr = &said
	w.must(errors.Join(err, cmd.Start()))
	_, err = io.WriteString(stdin, w.read("ecs.jsonl"))
	w.must(err)
	<-tried
	w.must(cmd.Process.Signal(os.Interrupt))
	if cmd.Wait() == nil || !strings.Contains(said.String(), "1 alert was not delivered") {
		t.Error(said.String())
	}

	// A program gets the counts of a run that fails, too.
	kept, _ := filepath.Glob(w.path("state/undelivered/*.jsonl"))
	out, err := w.try(testenv.Weir(t), append([]string{"alerts", "forward", "--json", "--sink", server.URL}, kept...)...)
	if err == nil || !strings.Contains(out, `"delivered":0,"queued":1,`) || !strings.Contains(out, "HTTP 401") {
		t.Error(out, err)
	}
}
