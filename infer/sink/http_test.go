package sink_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"weir/infer/sink"
	"weir/internal/testpacket"
)

// edge ends the keys of that sensor's alerts. Elastic stores them, so it must not change.
const edge = ".a1cb100f57e9"

func TestABacklogKeepsEachIncidentsOrder(t *testing.T) {
	t.Parallel()
	const n = 12_000 // more than the window
	var requests atomic.Int32
	location, got := hook(t, func(http.ResponseWriter, []string) int {
		if requests.Add(1)%7 == 0 {
			return http.StatusInternalServerError
		}
		return http.StatusOK
	})
	_, err := run(t, patient, n, location)
	must(t, err)
	ids := got.ids()
	incident := func(id string) int { i, _ := strconv.Atoi(id); return i / 3 }
	slices.SortStableFunc(ids, func(a, b string) int { return incident(a) - incident(b) })
	expectIDs(t, ids, idsUpTo(n))
}

func TestAWebhookRejectsOnlyTheAlertToBlame(t *testing.T) {
	t.Parallel()
	location, got := hook(t, func(_ http.ResponseWriter, ids []string) int {
		if len(ids) > 8 {
			return http.StatusRequestEntityTooLarge
		} else if slices.Contains(ids, "13") {
			return http.StatusUnprocessableEntity
		}
		return http.StatusOK
	})
	_, err := run(t, patient, 40, location)
	expectError(t, err, "1 alert was rejected", "422")
	expectIDs(t, keptIDs(t, err), []string{"13"})
	expectIDs(t, got.ids(), slices.Delete(idsUpTo(40), 13, 14))
}

func TestRetryAfterIsHeeded(t *testing.T) {
	t.Parallel()
	var refused time.Time
	location, got := hook(t, func(w http.ResponseWriter, _ []string) int {
		if refused.IsZero() {
			refused = time.Now()
			w.Header().Set("Retry-After", "1")
			return http.StatusTooManyRequests
		}
		if early := time.Second - time.Since(refused); early > 0 {
			t.Errorf("it came back %v early", early)
		}
		return http.StatusOK
	})
	_, err := run(t, patient, 1, location)
	must(t, err)
	expectIDs(t, got.ids(), idsUpTo(1))
}

func TestWhatAWebhookIsSent(t *testing.T) {
	token := testpacket.File(t, "token", []byte("\xff\xfes\x003\x00\r\x00\n\x00")) // as PowerShell saves it
	t.Setenv("WEIR_WEBHOOK_TOKEN", "env")
	var got string
	base := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		got = fmt.Sprintf("%s|%s|%s%s|%s|%.4s", r.RequestURI, r.Header.Get("Content-Type"), r.Header.Get("Authorization"), r.Header.Get("X-Key"), strings.TrimSuffix(r.Header.Get("Idempotency-Key"), edge), body)
	})
	for tail, want := range map[string]string{
		"/a%2Fb?sig=x%2B+&key=k":                   `/a%2Fb?sig=x%2B+&key=k|application/json|Bearer env|0|[{"v`,
		"/?z=1&batch=1&format=ecs&a=2":             `/?z=1&a=2|application/json|Bearer env|0|{"@t`,
		"/?format=theirs#format=cef":               `/?format=theirs|text/plain; charset=utf-8|Bearer env|0|CEF:`,
		"/?token-header=X-Key&token-file=" + token: `/|application/json|s3|0|[{"v`,
		"/?user=weir&password-file=" + token:       `/|application/json|Basic d2VpcjpzMw==|0|[{"v`,
	} {
		if _, err := run(t, patient, 1, base+tail); err != nil || got != want {
			t.Errorf("%s sends %s, want %s: %v", tail, got, want, err)
		}
	}
}

func TestSecretsGoNowhereElse(t *testing.T) {
	const secret = "hunter2/hunter2"
	for _, name := range []string{"WEIR_WEBHOOK_TOKEN", "WEIR_SPLUNK_TOKEN", "WEIR_ELASTIC_API_KEY", "WEIR_ELASTIC_PASSWORD"} {
		t.Setenv(name, secret)
	}
	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a redirect was followed") })
	for status, advice := range map[int]string{302: "no redirect", 307: "no redirect", 401: "check the secret", 404: "404", 500: "500"} {
		base := serve(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", elsewhere+r.RequestURI)
			w.WriteHeader(status)
			_, password, _ := r.BasicAuth()
			fmt.Fprintln(w, r.RequestURI, r.Header.Get("Authorization"), password)
		})
		for _, location := range []string{base + "/hooks/hunter2-path?code=hunter2-query", "splunk+" + base, "elastic+" + base + "/alerts", "elastic+" + base + "/alerts?user=weir"} {
			stats, err := run(t, sink.Options{}, 2, location)
			expectError(t, err, "2 alerts were not delivered", advice)
			if said := fmt.Sprint(stats, err); strings.Contains(said, "hunter2") || strings.Contains(said, "d2Vpcj") {
				t.Error(said)
			}
		}
	}
}

func TestCertificatesAreVerified(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ca, host := "?ca="+authority(t, server), server.Listener.Addr().String()
	demanding, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: server.TLS.Certificates, ClientAuth: tls.RequireAnyClientCert})
	must(t, err)
	lines := receive(t, demanding)
	_, err = run(t, patient, 1, server.URL+ca)
	must(t, err)
	plain := strings.TrimPrefix(serve(t, func(http.ResponseWriter, *http.Request) {}), "http://")
	for location, problem := range map[string]string{
		server.URL:                     "known authority",
		"elastic+" + server.URL + "/a": "known authority",
		"syslog+tls://" + host:         "known authority",
		"https://" + plain:             "does not speak TLS",
		"syslog+tls://" + plain:        "does not speak TLS",
		"syslog+tls://" + strings.Replace(host, "127.0.0.1", "localhost", 1) + ca: "not localhost",
		"syslog+tls://" + demanding.Addr().String() + ca:                          "client certificate",
	} {
		_, err := run(t, patient, 1, location) // a mistake is not waited for
		expectError(t, err, "1 alert was not delivered", problem)
	}
	expectIDs(t, lines.ids(), nil)
}

// collector stands in for Splunk's HTTP Event Collector, with the replies of its manual.
type collector struct {
	ledger
	acknowledging bool
	script        []string // replies to the first requests, as "STATUS BODY"
	bad           string   // an event id that it finds malformed
	unconfirmed   [][]string
	polls         int
}

func (c *collector) serve(t *testing.T) string {
	return "splunk+" + serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, body, _ := strings.Cut(c.answer(t, r), " ")
		code, _ := strconv.Atoi(status)
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	})
}

func (c *collector) answer(t *testing.T, r *http.Request) string {
	events := json.NewDecoder(r.Body)
	switch {
	case r.Header.Get("Authorization") != "Splunk good":
		return `403 {"text":"Invalid token","code":4}`
	case c.acknowledging && len(r.Header.Get("X-Splunk-Request-Channel")) != 36:
		return `400 {"text":"Data channel is missing","code":10}`
	case r.URL.Path == "/services/collector/ack":
		var asked struct{ Acks []int }
		_ = events.Decode(&asked)
		if c.polls++; c.polls%2 == 0 {
			c.add(c.unconfirmed[asked.Acks[0]]...)
		}
		return fmt.Sprintf(`200 {"acks":{"%d":%t}}`, asked.Acks[0], c.polls%2 == 0)
	case r.URL.Path != "/services/collector/event":
		return `404 {"text":"The requested URL was not found on this server.","code":404}`
	case len(c.script) > 0:
		defer func() { c.script = c.script[1:] }()
		return c.script[0]
	}
	var ids []string
	for events.More() {
		var e struct {
			Time                    json.Number
			Host, Sourcetype, Index string
			Event                   struct {
				EventID string `json:"event_id"`
			}
		}
		if err := events.Decode(&e); err != nil || e.Time != "1800000000.5" || e.Host != "edge" || e.Sourcetype != "weir:json" {
			t.Errorf("%+v: %v", e, err)
		}
		if e.Index != "" && e.Index != "ids" {
			return `400 {"text":"Incorrect index","code":7,"invalid-event-number":1}`
		} else if e.Event.EventID == c.bad {
			c.add(ids...)
			return fmt.Sprintf(`400 {"text":"Invalid data format","code":6,"invalid-event-number":%d}`, len(ids))
		}
		ids = append(ids, e.Event.EventID)
	}
	if c.acknowledging {
		c.unconfirmed = append(c.unconfirmed, ids)
		return fmt.Sprintf(`200 {"text":"Success","code":0,"ackId":%d}`, len(c.unconfirmed)-1)
	}
	c.add(ids...)
	return `200 {"text":"Success","code":0}`
}

func TestSplunksReplies(t *testing.T) {
	t.Setenv("WEIR_SPLUNK_TOKEN", "good\n")
	wrong := testpacket.File(t, "token", []byte("bad"))
	for name, c := range map[string]struct {
		*collector
		tail, problem string
		want          []string
	}{
		"busy": {&collector{script: []string{
			`503 {"text":"Server is busy","code":9}`, `500 {"text":"Internal server error","code":8}`, `429 {"text":"HEC queue is at capacity","code":26}`,
		}}, "?index=ids", "", idsUpTo(9)},
		"acknowledging": {&collector{acknowledging: true}, "/services/collector/event", "", idsUpTo(9)},
		"partial":       {&collector{bad: "4"}, "", "1 alert was rejected", slices.Delete(idsUpTo(9), 4, 5)},
		"wrong index":   {&collector{}, "?index=main", "Incorrect index", nil},
		"wrong token":   {&collector{}, "?token-file=" + wrong, "Invalid token", nil},
		"a login page":  {&collector{script: slices.Repeat([]string{"200 <html>"}, 100)}, "", "not that of an HTTP Event Collector", nil},
	} {
		t.Run(name, func(t *testing.T) {
			stats, err := run(t, patient, 9, c.serve(t)+c.tail)
			if c.problem == "" {
				must(t, err)
			} else if expectError(t, err, c.problem); len(keptIDs(t, err)) != 9-len(c.want) {
				t.Errorf("kept %v", keptIDs(t, err))
			}
			if expectIDs(t, c.ids(), c.want); stats.Delivered != int64(len(c.want)) {
				t.Errorf("%+v", stats)
			}
		})
	}
}

func TestAReplacedTokenFileIsUsed(t *testing.T) {
	t.Parallel()
	c, token := &collector{}, testpacket.File(t, "token", []byte("expired"))
	set := open(t, patient, c.serve(t)+"?token-file="+token)
	send(t, set, numbered(3))
	eventually(t, "it fails", func() bool { return set.Stats()[0].Failures > 0 })
	must(t, os.WriteFile(token, []byte("Splunk good"), 0o600))
	must(t, set.Sinks()[0].Flush(t.Context(), sink.Forever))
	must(t, set.Close())
	expectIDs(t, c.ids(), idsUpTo(3))
}

func TestOnlyTheFailedItemsOfABulkAreRetried(t *testing.T) {
	t.Parallel()
	var got ledger
	once := map[string]string{"1": `"status":429`, "2": `"status":503`, "3": `"status":409`, "5": `"status":201,"failure_store":"used"`,
		"4": `"status":400,"error":{"type":"mapper_parsing_exception","reason":"not an IP"}`}
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var items []string
		for lines := json.NewDecoder(r.Body); lines.More() && r.URL.Path == "/behind/proxy/alerts/_bulk"; {
			var action struct {
				Create struct {
					ID string `json:"_id"`
				}
			}
			_, _ = lines.Decode(&action), lines.Decode(&struct{}{})
			action.Create.ID = strings.TrimSuffix(action.Create.ID, edge)
			answer, scripted := once[action.Create.ID]
			if delete(once, action.Create.ID); !scripted {
				got.add(action.Create.ID)
				answer = `"status":201`
			}
			items = append(items, `{"create":{`+answer+`}}`)
		}
		fmt.Fprintf(w, `{"errors":true,"items":[%s]}`, strings.Join(items, ","))
	})
	stats, err := run(t, patient, 7, "elastic+"+base+"/behind/proxy/alerts")
	expectError(t, err, "2 alerts were rejected", "not an IP")
	expectIDs(t, keptIDs(t, err), []string{"4", "5"})
	expectIDs(t, slices.Sorted(slices.Values(got.ids())), []string{"0", "1", "2", "6"})
	if stats.Delivered != 4 || stats.Repeats != 1 {
		t.Errorf("%+v", stats)
	}
}

func TestTwoSensorsOfOneAttackAreNoRepeats(t *testing.T) {
	t.Parallel()
	stored := map[string]bool{}
	base := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var items []string
		for lines := json.NewDecoder(r.Body); lines.More(); {
			var action map[string]map[string]string
			_, _ = lines.Decode(&action), lines.Decode(&struct{}{})
			id, status := action["create"]["_id"], http.StatusCreated
			if len(id) > 512 {
				status = http.StatusBadRequest
			} else if stored[id] {
				status = http.StatusConflict
			}
			stored[id], items = true, append(items, fmt.Sprintf(`{"create":{"status":%d}}`, status))
		}
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
	})
	set, alerts := open(t, patient, "elastic+"+base+"/alerts"), numbered(2)
	alerts[1].EventID = strings.Repeat("1", 600)
	for _, sensor := range []string{"paris", "tokyo", "paris"} {
		alerts[0].Sensor, alerts[1].Sensor = sensor, sensor
		send(t, set, alerts)
	}
	must(t, set.Close())
	if stats := set.Stats()[0]; stats.Delivered != 4 || stats.Repeats != 2 {
		t.Errorf("%+v", stats)
	}
}

func TestABacklogGetsThroughAReceiverTooSlowForAllOfIt(t *testing.T) {
	t.Parallel()
	location, got := hook(t, func(_ http.ResponseWriter, ids []string) int {
		if len(ids) > 100 {
			time.Sleep(600 * time.Millisecond)
			return http.StatusGatewayTimeout
		}
		return http.StatusOK
	})
	_, err := run(t, patient, 400, location+"?parallel=1")
	must(t, err)
	expectIDs(t, got.ids(), idsUpTo(400))
}

func TestAWebhooksSuccessCountsThoughItsBodyBreaksOff(t *testing.T) {
	t.Parallel()
	location, got := hook(t, func(w http.ResponseWriter, _ []string) int {
		w.Header().Set("Content-Length", "2")
		return http.StatusOK
	})
	_, err := run(t, sink.Options{}, 1, location)
	must(t, err)
	expectIDs(t, got.ids(), idsUpTo(1))
}

// BenchmarkSlowWebhook sends alerts of the usual size to a receiver that takes 100 ms a request.
func BenchmarkSlowWebhook(b *testing.B) {
	location := serve(b, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		time.Sleep(100 * time.Millisecond)
	})
	text, err := os.ReadFile("../alert/testdata/v1.jsonl")
	must(b, err)
	line, _, _ := strings.Cut(string(text), "\n")
	head, tail, _ := strings.Cut(line, `"id":"`)
	const alerts = 40_000
	for b.Loop() {
		set := open(b, sink.Options{Queues: b.TempDir()}, location)
		for i := range alerts {
			must(b, set.Sinks()[0].Push(fmt.Appendf(nil, `%s"id":"%d%s`, head, i/3, tail)))
		}
		must(b, set.Close())
	}
	b.ReportMetric(float64(b.N)*alerts/b.Elapsed().Seconds(), "alerts/s")
}
