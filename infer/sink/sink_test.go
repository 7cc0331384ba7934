package sink_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/testpacket"
)

func deliver(t *testing.T, o sink.Options, a *alert.Alert, locations ...string) {
	t.Helper()
	set, err := sink.Open(t.Context(), locations, o)
	if err != nil {
		t.Fatal(err)
	}
	if err := set.Send(a); err != nil {
		t.Fatal(err)
	}
	if err := set.Close(); err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) *broker.Broker {
	t.Helper()
	b, err := broker.Start(broker.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

var sample = &alert.Alert{
	Version: alert.Version, ID: "1", Event: alert.Start, Target: alert.Target{Prefix: netip.MustParsePrefix("2001:db8::1/128")},
	Verdict: alert.DDoS, Vectors: []string{"syn\n\x1b[2J"},
}

func TestEverySinkGetsEachAlertOnce(t *testing.T) {
	var stdout, stored bytes.Buffer
	path, topic := filepath.Join(t.TempDir(), "alerts"), start(t).Location("alerts")
	for range 2 { // a file grows from run to run
		deliver(t, sink.Options{Stdout: &stdout}, sample, "-", path, topic, path)
	}
	at, err := kafka.Parse(topic)
	if err != nil {
		t.Fatal(err)
	}
	if err := kafka.Read(t.Context(), at, false, func(value []byte) error {
		_, err := stored.Write(append(value, '\n'))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	written, _ := os.ReadFile(path)
	lines := strings.Split(stdout.String(), "\n")
	if len(lines) != 3 || string(written) != stdout.String() || stored.String() != stdout.String() {
		t.Fatalf("stdout has %s, the file %s, the topic %s", &stdout, written, &stored)
	}
	var back alert.Alert
	if err := json.Unmarshal([]byte(lines[0]), &back); err != nil || back.Target != sample.Target || !strings.Contains(lines[0], `"target":"2001:db8::1",`) {
		t.Errorf("%s reads back as %v, %v", lines[0], back.Target, err)
	}
}

func TestTheTableKeepsNamesAsText(t *testing.T) {
	var stdout bytes.Buffer
	deliver(t, sink.Options{Stdout: &stdout, StdoutFormat: alert.Table()}, sample, "-")
	if text := stdout.String(); !strings.HasPrefix(text, "TIME") || !strings.Contains(text, `syn\n\x1b[2J`) {
		t.Error(text)
	}
}

func TestABrokenLineDoesNotSpoilTheNext(t *testing.T) {
	path := testpacket.File(t, "alerts", []byte(`{"version":1,"id`))
	deliver(t, sink.Options{}, sample, path)
	if written, _ := os.ReadFile(path); !json.Valid(bytes.Split(written, []byte("\n"))[1]) {
		t.Errorf("the file has %s", written)
	}
}

func TestFaultsShowBeforeAnyAlert(t *testing.T) {
	gone := start(t)
	_ = gone.Close()
	problems := map[string]string{
		testpacket.File(t, "capture.pcap", testpacket.Pcap(testpacket.At(0, testpacket.Client.To(testpacket.Server)))): "other than alerts",
		filepath.Join(t.TempDir(), "absent", "alerts"):                                                                 "absent",
		"gopher://127.0.0.1":               "not a kind of sink",
		gone.Location("alerts?timeout=1s"): "127.0.0.1",
	}
	if _, err := os.Stat("/dev/full"); err == nil {
		problems["/dev/full"] = "no space left"
	}
	for location, problem := range problems {
		if _, err := sink.Open(t.Context(), []string{location}, sink.Options{}); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("%s gives %v", location, err)
		}
	}
}

func TestALostBrokerStopsTheRunWithoutAnotherAlert(t *testing.T) {
	b := start(t)
	set, err := sink.Open(t.Context(), []string{b.Location("alerts?timeout=1s")}, sink.Options{})
	if err != nil {
		t.Fatal(err)
	}
	_ = b.Close()
	_ = set.Send(sample) // it may not know yet
	<-set.Context().Done()
	if set.Close() == nil || context.Cause(set.Context()) == nil {
		t.Error("an alert was lost silently")
	}
}
