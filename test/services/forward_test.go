package services_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync"
	"testing"
	"time"

	"weir/infer/alert"
	"weir/internal/testenv"
)

func TestAKilledForwarderHasCommittedOnlyWhatItDelivered(t *testing.T) {
	topic, group, weir := realKafka(t).Location(unique(t), "partitions=3"), unique(t), testenv.Weir(t)
	var (
		mu      sync.Mutex
		got     = map[string]int{}
		refused = make(chan struct{}, 1)
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/down" {
			w.WriteHeader(http.StatusServiceUnavailable)
			select {
			case refused <- struct{}{}:
			default:
			}
			return
		}
		mu.Lock()
		defer mu.Unlock()
		_ = alert.Scan(r.Body, func(text []byte) error { got[string(text)]++; return nil })
	}))
	defer server.Close()
	forward := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), weir, append([]string{"alerts", "forward"}, args...)...)
	}
	run := func(cmd *exec.Cmd) {
		t.Helper()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	const alerts = 200
	var lines bytes.Buffer
	for range alerts {
		text, err := alert.JSON(alert.Sample("edge"))
		check(t, err)
		fmt.Fprintf(&lines, "%s\n", text)
	}
	fill := forward("-", "--sink", topic)
	fill.Stdin = &lines
	run(fill)

	doomed := forward(topic, "--group", group, "--sink", server.URL+"/down")
	check(t, doomed.Start())
	select {
	case <-refused:
	case <-time.After(2 * time.Minute):
		t.Error("the forwarder sent nothing")
	}
	check(t, doomed.Process.Kill())
	if _, killed := errors.AsType[*exec.ExitError](doomed.Wait()); !killed {
		t.Fatal("the forwarder ended by itself")
	}
	for range 2 { // the second finds nothing to do
		run(forward(topic, "--group", group, "--sink", server.URL, "--until-end"))
	}
	mu.Lock()
	defer mu.Unlock()
	total := 0
	for _, n := range got {
		total += n
	}
	if len(got) != alerts || total != alerts {
		t.Errorf("%d of %d alerts came, in %d copies", len(got), alerts, total)
	}
}
