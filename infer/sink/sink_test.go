package sink_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testpacket"
)

func stored(t *testing.T, topic string) (lines []byte) {
	t.Helper()
	at, err := kafka.Parse(topic)
	must(t, err)
	must(t, kafka.Read(t.Context(), at, false, func(value []byte) error {
		lines = append(append(lines, value...), '\n')
		return nil
	}))
	return lines
}

func TestEverySinkGetsEachAlertOnce(t *testing.T) {
	t.Parallel()
	b := startBroker(t, broker.Options{})
	for _, format := range []string{"json", "ecs", "ocsf", "cef", "leef"} {
		var stdout bytes.Buffer
		path, query := filepath.Join(t.TempDir(), "alerts"), "?format="+format
		for range 2 { // a file grows from run to run
			set := open(t, sink.Options{Stdout: &stdout}, "-"+query, path+query, b.Location(format)+query+"&compression=lz4", path+query)
			send(t, set, numbered(2))
			must(t, set.Close())
		}
		written, _ := os.ReadFile(path)
		if topic := stored(t, b.Location(format)); strings.Count(stdout.String(), "\n") != 4 || string(written) != stdout.String() || string(topic) != stdout.String() {
			t.Fatalf("stdout has %s, the file %s, the topic %s", &stdout, written, topic)
		}
	}
}

func TestTheTableKeepsNamesAsText(t *testing.T) {
	var stdout bytes.Buffer
	_, err := run(t, sink.Options{Stdout: &stdout, StdoutFormat: alert.Table()}, 1, "-")
	if text := stdout.String(); err != nil || !strings.HasPrefix(text, "TIME") || !strings.Contains(text, `syn\n\x1b[2J`) {
		t.Error(text, err)
	}
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestALoneBrokenStdoutEndsTheRun(t *testing.T) {
	set := open(t, sink.Options{Stdout: brokenWriter{}, Patience: time.Hour}, "-")
	send(t, set, numbered(1))
	<-set.Context().Done()
	expectError(t, set.Close(), "no space left")
}

func TestAFileSurvivesCrashesAndRotation(t *testing.T) {
	path, alerts := testpacket.File(t, "alerts", []byte(`{"version":1,"id`)), numbered(4)
	o := sink.Options{DropRepeats: true}
	first, second := open(t, o, path), open(t, o, path)
	send(t, first, alerts[:2])
	must(t, first.Close())
	send(t, second, alerts[:3]) // it takes over, from a checkpoint
	must(t, second.Sync())
	must(t, os.Rename(path, path+".1"))
	send(t, second, alerts[2:])
	must(t, second.Close())
	rotated, _ := os.ReadFile(path + ".1")
	_, whole, _ := bytes.Cut(rotated, []byte("\n"))
	expectIDs(t, append(idsIn(t, bytes.NewReader(whole)), idsInFile(t, path)...), idsUpTo(4))
	if stats := second.Stats()[0]; len(idsInFile(t, path)) != 1 || stats.Repeats != 3 || stats.Delivered != 2 {
		t.Errorf("%+v", stats)
	}
}

func TestMistakesShowBeforeAnyAlert(t *testing.T) {
	t.Setenv("WEIR_SPLUNK_TOKEN", "")
	capture := testpacket.File(t, "capture.pcap", testpacket.Pcap(testpacket.At(0, testpacket.Client.To(testpacket.Server))))
	problems := map[string]string{
		capture: "other than alerts",
		filepath.Join(t.TempDir(), "absent", "alerts"): "absent",
		"":                                     "empty",
		"a?fromat=cef":                         `"fromat" is unknown`,
		"-?format=xml":                         "not json, ecs",
		"gopher://127.0.0.1":                   "not a kind of sink",
		"syslog://127.0.0.1":                   "not a kind of sink",
		"https:/127.0.0.1/hunter2":             "has the form",
		"syslog+udp://::1:514":                 "brackets",
		"syslog+tcp://127.0.0.1:99999":         "has the form",
		"syslog+tcp://127.0.0.1?ca=ca.pem":     "need TLS",
		"syslog+tls://127.0.0.1?insecure=true": `"insecure" is unknown`,
		"syslog+tcp://127.0.0.1?format=cef&format=leef":     "twice",
		"splunk+http://127.0.0.1":                           "WEIR_SPLUNK_TOKEN",
		"splunk+http://127.0.0.1?token-file=hunter2":        "no such file",
		"elastic+http://127.0.0.1":                          "must end in an index",
		"elastic+http://127.0.0.1/Alerts":                   "lower case",
		"elastic+http://127.0.0.1/alerts?api_key=hunter2":   `"api_key" is unknown`,
		"elastic+http://127.0.0.1/alerts?hunter2":           "is unknown",
		"elastic+http://weir:hunter2@127.0.0.1/alerts":      "no user or password",
		"elastic+http://weir:hunter2/x@127.0.0.1/alerts":    "has the form",
		"http://127.0.0.1/hunter2?token=hunter2&batch=many": `"batch" must be`,
		"kafka://127.0.0.1/alerts?colour=red":               `"colour" is unknown`,
		"localhost:514":                                     "without its scheme",
		"[::1]:514?format=cef":                              "without its scheme",
		"127.0.0.1":                                         "without its scheme",
		"127.0.0.1:8080/hunter2":                            "without its scheme",
		"@@localhost":                                       "without its scheme",
		"udp:localhost":                                     "without its scheme",
		"http://127.0.0.1/hook?format=v2":                   "#format=json",
		"exec:weir-has-no-such-program":                     "not found",
		"exec:curl -u weir:hunter2":                         "no shell",
	}
	if _, err := os.Stat("/dev/full"); err == nil {
		problems["/dev/full"] = "no space left"
	}
	for location, problem := range problems {
		_, err := sink.Open(t.Context(), []string{location}, sink.Options{})
		if err == nil || !strings.Contains(err.Error(), problem) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", location, err)
		}
	}
}

func TestAHungSinkHoldsUpNothing(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	hung, late := hook(t, func(http.ResponseWriter, []string) int { <-release; return http.StatusOK })
	path := filepath.Join(t.TempDir(), "alerts")
	set := open(t, sink.Options{Queues: t.TempDir()}, hung+"?timeout=10m", path)
	send(t, set, numbered(300))
	must(t, set.Sync())
	eventually(t, "the file has every alert", func() bool { return set.Stats()[1].Delivered == 300 })
	if stats := set.Stats()[0]; stats.Queued != 300 || stats.QueuedBytes == 0 || set.Context().Err() != nil {
		t.Errorf("%+v", stats)
	}
	close(release)
	must(t, set.Close())
	expectIDs(t, late.ids(), idsUpTo(300))
}

func TestWhatADeadSinkMissedIsKept(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "syslog+tcp", "syslog+udp", "elastic+http", "kafka"} {
		location := scheme + "://" + vacant(t)
		if !strings.HasPrefix(scheme, "syslog") {
			location += "/alerts"
		}
		stats, err := run(t, sink.Options{}, 50, location)
		expectError(t, err, "50 alerts were not delivered", "refused")
		expectIDs(t, keptIDs(t, err), idsUpTo(50))
		if stats.Failures == 0 || stats.Delivered != 0 || stats.Error == "" {
			t.Errorf("%s: %+v", scheme, stats)
		}
	}
}

func TestASurvivorDrainsTheQueueOfAMemberThatLeft(t *testing.T) {
	t.Parallel()
	var status atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	location, got := hook(t, func(http.ResponseWriter, []string) int { return int(status.Load()) })
	o := sink.Options{Queues: t.TempDir()}
	leaver, survivor := open(t, o, location), open(t, o, location+"?timeout=1m")
	send(t, leaver, numbered(20))
	expectError(t, leaver.Close(), "20 alerts were not delivered", "503", o.Queues)
	status.Store(http.StatusOK)
	eventually(t, "the survivor delivers", func() bool { return survivor.Stats()[0].Delivered == 20 })
	must(t, survivor.Close())
	must(t, open(t, o, location).Close()) // and a successor finds nothing
	expectIDs(t, got.ids(), idsUpTo(20))
}

func TestAFullQueueSaysWhatItLost(t *testing.T) {
	stats, err := run(t, sink.Options{Limit: 10_000}, 100, "http://"+vacant(t))
	expectError(t, err, "lost at the limit")
	if stats.QueuedBytes > 10_000 || stats.Queued == 0 || stats.Queued+stats.Dropped != 100 {
		t.Errorf("%+v", stats)
	}
	expectIDs(t, keptIDs(t, err), idsUpTo(int(stats.Queued)))
}

// spoil makes the queues in a folder fail as on a full disk.
func spoil(t *testing.T, queues string) {
	must(t, os.RemoveAll(queues))
	must(t, os.WriteFile(queues, nil, 0o600))
}

func TestADiskThatFailsStopsNoSinkAndLosesNothing(t *testing.T) {
	t.Parallel()
	sound, got := hook(t, func(http.ResponseWriter, []string) int { return http.StatusOK })
	o := sink.Options{Queues: filepath.Join(t.TempDir(), "queues")}
	set := open(t, o, sound, "http://"+vacant(t))
	spoil(t, o.Queues)
	send(t, set, numbered(20))
	expectError(t, set.Sync(), "refused", "cannot be written") // so no checkpoint passes them
	expectIDs(t, got.ids(), idsUpTo(20))
	expectIDs(t, keptIDs(t, set.Close()), idsUpTo(20))
}

func TestWithoutADiskMemoryIsBoundedAndTheLossIsNamed(t *testing.T) {
	t.Parallel()
	o := sink.Options{Queues: filepath.Join(t.TempDir(), "queues"), Limit: 1 << 30}
	set, alerts := open(t, o, "http://"+vacant(t)), numbered(20)
	spoil(t, o.Queues)
	for _, a := range alerts {
		a.Sensor = strings.Repeat("x", 1<<20)
	}
	send(t, set, alerts)
	err := set.Close()
	expectError(t, err, "4 alerts were lost for want of room")
	expectIDs(t, keptIDs(t, err), idsUpTo(16))
}

func TestAFileThatAPersonEmptiedIsUsed(t *testing.T) {
	for _, left := range []string{"\n", "\ufeff", "\ufeff\r\n"} {
		path := testpacket.File(t, "alerts", []byte(left))
		for range 2 {
			_, err := run(t, patient, 1, path)
			must(t, err)
		}
		expectIDs(t, idsInFile(t, path), []string{"0", "0"})
	}
}

func TestAnInterruptedRunLeavesAHungSink(t *testing.T) {
	t.Parallel()
	location, _ := hook(t, func(http.ResponseWriter, []string) int { <-t.Context().Done(); return http.StatusOK })
	ctx, interrupt := context.WithCancel(t.Context())
	set, err := sink.Open(ctx, []string{location + "?timeout=1h"}, sink.Options{Patience: time.Hour, Undelivered: t.TempDir()})
	must(t, err)
	send(t, set, numbered(3))
	interrupt()
	expectIDs(t, keptIDs(t, set.Close()), idsUpTo(3))
}

func TestABrokerThatComesLateGetsEverything(t *testing.T) {
	t.Parallel()
	address := vacant(t)
	set := open(t, patient, "kafka://"+address+"/alerts")
	alerts := numbered(10)
	alerts[4].Sensor = strings.Repeat("x", 2<<20) // too large for any batch
	send(t, set, alerts)
	eventually(t, "it fails", func() bool { return set.Stats()[0].Failures > 0 })
	b := startBroker(t, broker.Options{Listen: address})
	expectIDs(t, keptIDs(t, set.Close()), []string{"4"})
	expectIDs(t, idsIn(t, bytes.NewReader(stored(t, b.Location("alerts")))), slices.Delete(idsUpTo(10), 4, 5))
}

func TestHeartbeatsComeAndDoNotPileUp(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "alerts")
	set := open(t, sink.Options{Heartbeat: 20 * time.Millisecond, Sensor: "edge"}, path, "http://"+vacant(t))
	eventually(t, "one fails", func() bool { return set.Stats()[1].Failures > 0 })
	beats := func(more int64) {
		want := set.Stats()[0].Delivered + set.Stats()[0].Queued + more
		eventually(t, "they come", func() bool { return set.Stats()[0].Delivered >= want })
	}
	beats(2)
	stuck := set.Stats()[1].Queued
	if beats(3); set.Stats()[1].Queued != stuck {
		t.Errorf("the dead sink's %d became %+v", stuck, set.Stats()[1])
	}
	_ = set.Close()
	written, _ := os.ReadFile(path)
	line, _, _ := bytes.Cut(written, []byte("\n"))
	if a, err := alert.Parse(line); err != nil || a.Event != alert.Heartbeat || a.Sensor != "edge" || a.Interval != 0.02 || bytes.Contains(line, []byte("target")) {
		t.Errorf("%s: %v", line, err)
	}
}

func TestForwardCommitsOnlyWhatIsDelivered(t *testing.T) {
	t.Parallel()
	topic := startBroker(t, broker.Options{}).Location("alerts?partitions=3")
	at, err := kafka.Parse(topic)
	must(t, err)
	source := open(t, patient, topic)
	send(t, source, append(numbered(30), numbered(5)...)) // a judge has crashed
	must(t, source.Close())

	var status atomic.Int32
	status.Store(http.StatusBadGateway)
	flaky, late := hook(t, func(http.ResponseWriter, []string) int { return int(status.Load()) })
	sound, early := hook(t, func(http.ResponseWriter, []string) int { return http.StatusOK })
	forward := func() error {
		set := open(t, sink.Options{Replayable: true, DropRepeats: true}, flaky, sound)
		return errors.Join(set.Forward(at, "", false), set.Close())
	}
	expectError(t, forward(), "not delivered", "502")
	want := slices.Sorted(slices.Values(idsUpTo(30)))
	expectIDs(t, slices.Sorted(slices.Values(early.ids())), want)
	status.Store(http.StatusOK)
	must(t, forward())
	must(t, forward())
	expectIDs(t, slices.Sorted(slices.Values(early.ids())), want)
	expectIDs(t, slices.Sorted(slices.Values(late.ids())), want)
}

func TestForwardKeepsWhatIsNoAlertAndGoesOn(t *testing.T) {
	t.Parallel()
	at, err := kafka.Parse(startBroker(t, broker.Options{}).Location("alerts"))
	must(t, err)
	producer, err := kafka.NewProducer(t.Context(), at)
	must(t, err)
	produce := func(text string) {
		must(t, errors.Join(producer.Send(nil, []byte(text)), producer.Flush()))
	}
	defer producer.Close()
	produce(`{"version":1,"event_id":"before the start"}`)
	at.Newest = true
	path := filepath.Join(t.TempDir(), "alerts")
	ctx, interrupt := context.WithCancel(t.Context())
	set, err := sink.Open(ctx, []string{path}, sink.Options{Replayable: true, Undelivered: t.TempDir()})
	must(t, err)
	done := make(chan error)
	go func() { done <- set.Forward(at, "siem", true) }()
	eventually(t, "it follows", func() bool {
		produce(`{"version":2,"event_id":"newer"}`)
		return set.Stats()[0].Rejected > 0
	})
	produce("{\n \"id\": \"a\", \"event_id\": \"0\", \"event\": \"start\",\r\n \"time\": \"2027-01-01T00:00:00Z\", \"target\": \"192.0.2.0/24\"}")
	eventually(t, "it delivers", func() bool { return set.Stats()[0].Delivered == 1 })
	interrupt()
	must(t, <-done)
	err = set.Close()
	expectError(t, err, "version 2")
	expectIDs(t, slices.Compact(keptIDs(t, err)), []string{"newer"})
	expectIDs(t, idsInFile(t, path), idsUpTo(1))
}
