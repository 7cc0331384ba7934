package sink_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"weir/infer/alert"
	"weir/infer/sink"
	"weir/internal/broker"
	"weir/internal/testpacket"
)

// numbered returns alerts whose event ids are "0", "1" and so on, three to an incident.
func numbered(n int) (alerts []*alert.Alert) {
	for i := range n {
		a := alert.Sample("edge")
		a.Test, a.ID, a.EventID, a.Time = false, fmt.Sprint("incident", i/3), fmt.Sprint(i), time.Unix(1_800_000_000, 5e8).UTC()
		a.Target, a.Vectors = alert.Target{Prefix: netip.MustParsePrefix("2001:db8::1/128")}, []string{"syn\n\x1b[2J"}
		alerts = append(alerts, a)
	}
	return alerts
}

func idsUpTo(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint(i))
	}
	return ids
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, o sink.Options, locations ...string) *sink.Set {
	t.Helper()
	o.Undelivered = t.TempDir()
	set, err := sink.Open(t.Context(), locations, o)
	must(t, err)
	return set
}

func send(t testing.TB, set *sink.Set, alerts []*alert.Alert) {
	t.Helper()
	for _, a := range alerts {
		must(t, set.Send(a))
	}
}

// patient options wait for any failure that a test lets pass.
var patient = sink.Options{Patience: time.Minute}

// run sends n alerts to a sink and closes it.
func run(t testing.TB, o sink.Options, n int, location string) (sink.Stats, error) {
	t.Helper()
	set := open(t, o, location)
	send(t, set, numbered(n))
	err := set.Close()
	return set.Stats()[0], err
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func expectIDs(t testing.TB, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %d alerts, want %d: %.200s", len(got), len(want), strings.Join(got, " "))
	}
}

func expectError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("want %q in the error: %v", word, err)
		}
	}
}

// idsIn reads the event ids of a stream or an array of alerts.
func idsIn(t testing.TB, r io.Reader) (ids []string) {
	if err := alert.Scan(r, func(text []byte) error {
		var a struct {
			EventID string `json:"event_id"`
		}
		err := json.Unmarshal(text, &a)
		ids = append(ids, a.EventID)
		return err
	}); err != nil {
		t.Error(err)
	}
	return ids
}

func idsInFile(t testing.TB, path string) []string {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	return idsIn(t, f)
}

// keptIDs reads the file that an error names.
func keptIDs(t testing.TB, err error) []string {
	t.Helper()
	for word := range strings.FieldsSeq(fmt.Sprint(err)) {
		if word = strings.TrimSuffix(word, ";"); filepath.Ext(word) == ".jsonl" {
			return idsInFile(t, word)
		}
	}
	t.Fatalf("the error names no file: %v", err)
	return nil
}

// A ledger lists what a server has taken.
type ledger struct {
	mu  sync.Mutex
	all []string
}

func (l *ledger) add(ids ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.all = append(l.all, ids...)
}

func (l *ledger) ids() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.all)
}

func serve(t testing.TB, handle http.HandlerFunc) string {
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	return server.URL
}

// hook is a webhook that takes the alerts for which status gives 200.
func hook(t testing.TB, status func(w http.ResponseWriter, ids []string) int) (string, *ledger) {
	got := &ledger{}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		ids := idsIn(t, r.Body)
		code := status(w, ids)
		if code == http.StatusOK {
			got.add(ids...)
		}
		w.WriteHeader(code)
	}), got
}

// authority writes a test server's certificate, which signs itself, to a file.
func authority(t *testing.T, server *httptest.Server) string {
	return testpacket.File(t, "ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// vacant returns an address on which nothing listens.
func vacant(t testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	return l.Addr().String()
}

func startBroker(t testing.TB, o broker.Options) *broker.Broker {
	t.Helper()
	b, err := broker.Start(o)
	must(t, err)
	t.Cleanup(func() { _ = b.Close() })
	return b
}
