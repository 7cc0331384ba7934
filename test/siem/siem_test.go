//go:build unix

// Package siem delivers real incidents to real servers, which ./install provides.
package siem

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"weir/infer/alert"
	"weir/internal/testenv"
)

const hostile = "a|b=c \"d\" 'e' \\ ^f%\r\nsrc=6.6.6.6 ü\\"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "STATE_DIRECTORY="+t.TempDir())
	out, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w\n%s", args, err, out)
	}
	return string(out), err
}

func weir(t *testing.T, args ...string) string {
	t.Helper()
	out, err := run(t, testenv.Weir(t), args...)
	must(t, err)
	return out
}

func linesOf(path string) []string {
	text, _ := os.ReadFile(path) // a server may not have made it yet
	return strings.Split(string(text), "\n")[:bytes.Count(text, []byte("\n"))]
}

func eventually(t *testing.T, holds func() bool, otherwise func() string) {
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal(otherwise())
		}
	}
}

// start runs a server until the test ends, and waits until it listens.
func start(t *testing.T, cmd *exec.Cmd, ports ...string) {
	t.Helper()
	var said bytes.Buffer
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &said, &said, time.Second
	must(t, cmd.Start())
	ended := make(chan struct{})
	go func() { _ = cmd.Wait(); close(ended) }()
	t.Cleanup(func() { _ = cmd.Process.Kill(); <-ended })
	for _, port := range ports {
		eventually(t, func() bool {
			select {
			case <-ended:
				t.Fatalf("the server ended: %s", &said)
			default:
			}
			conn, err := net.Dial("tcp", "127.0.0.1:"+port)
			return err == nil && conn.Close() == nil
		}, func() string { return "the server does not listen" })
	}
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return fmt.Sprint(l.Addr().(*net.TCPAddr).Port)
}

// deliver detects simulated attacks, and then forwards copies of the last alert with other
// targets and names, an action, a heartbeat and a test. Dir gets all of them, in a file for each format.
func deliver(t *testing.T, dir string, sinks ...string) (alerts []*alert.Alert) {
	t.Helper()
	for _, format := range []string{"json", "ecs", "ocsf", "cef", "leef"} {
		sinks = append(sinks, filepath.Join(dir, format)+"?format="+format)
	}
	for i := range sinks {
		sinks[i] = "--sink=" + sinks[i]
	}
	read := func() {
		alerts = nil
		for _, line := range linesOf(filepath.Join(dir, "json")) {
			a, err := alert.Parse([]byte(line))
			must(t, err)
			alerts = append(alerts, a)
		}
	}
	capture := filepath.Join(dir, "t.pcap")
	weir(t, "simulate", "-o", capture, "--scenario", "hosting", "--seed", "2", "--duration", "60s")
	weir(t, append([]string{"detect", capture, "--sensor", hostile, "--protect", "10.0.0.0/8"}, sinks...)...)
	read()
	for _, event := range []alert.Event{alert.Start, alert.Update, alert.End} {
		if !slices.ContainsFunc(alerts, func(a *alert.Alert) bool { return a.Event == event }) {
			t.Fatalf("the capture gives no %s", event)
		}
	}

	more := []*alert.Alert{alert.NewHeartbeat(hostile, time.Minute), alert.Sample(hostile)}
	for i, target := range []string{"198.51.100.0/26", "2001:db8:5::/56", "2001:db8::7/128"} {
		a := *alerts[len(alerts)-1]
		a.EventID, a.Target.Prefix, a.Totals.Bytes = fmt.Sprint("copy-", i), netip.MustParsePrefix(target), 1<<40
		a.Verdict, a.Severity, a.Group, a.Vectors = alert.DDoS, alert.Critical, hostile, []string{"ntp_amplification", hostile}
		a.Sources = []alert.Source{{Address: netip.MustParseAddr("2001:db8:bad::1"), Share: 0.9}}
		more = append(more, &a)
	}
	acted := *more[len(more)-1]
	acted.Event, acted.EventID, acted.Ending, acted.MergedInto = alert.Acted, "copy-rule", "", ""
	acted.Action = &alert.Action{Change: alert.Added, Rule: "r1", Method: "nftables", Effect: alert.Drop, Tcpdump: "udp", Reason: hostile, Decided: acted.Time, Done: acted.Time}
	more = append(more, &acted)
	var text []byte
	for _, a := range more {
		line, err := alert.JSON(a)
		must(t, err)
		text = append(append(text, line...), '\n')
	}
	must(t, os.WriteFile(filepath.Join(dir, "more"), text, 0o600))
	weir(t, append([]string{"alerts", "forward", filepath.Join(dir, "more")}, sinks...)...)
	read()
	return alerts
}

func TestSchemasAndAnotherParserAcceptEveryFormat(t *testing.T) {
	python, tools, dir := testenv.Python(t), testenv.Var(t, "WEIR_TEST_SIEM"), t.TempDir()
	alerts := deliver(t, dir)
	out, err := run(t, python, "testdata/check.py", dir, filepath.Join(tools, "ecs.json"), "../..")
	if must(t, err); strings.TrimSpace(out) != fmt.Sprint(len(alerts)) {
		t.Errorf("of %d alerts it checked %s", len(alerts), out)
	}
}
