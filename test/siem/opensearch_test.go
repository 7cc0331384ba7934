//go:build unix

package siem

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"weir/infer/alert"
	"weir/internal/testenv"
)

const nobody = 65534

// startOpenSearch runs it from a copy that is made of links, since it must not run as
// root and other users may not reach root's tools.
func startOpenSearch(t *testing.T) *url.URL {
	installed := filepath.Join(testenv.Var(t, "WEIR_TEST_SIEM"), "opensearch")
	dir, err := os.MkdirTemp("", "weir-opensearch-")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	_, err = run(t, "sh", "-ec", `cd "$1"; cp -al "$0" all || cp -af "$0/." all
		home=all/libexec/opensearch; cp -r $home/config config; rm -rf $home/logs
		mkdir -m 777 $home/logs data tmp; chmod -R a+rwX config; chmod 755 .`, installed, dir)
	must(t, err)
	port, home := freePort(t), filepath.Join(dir, "all/libexec/opensearch")
	cmd := exec.Command(filepath.Join(home, "bin/opensearch"), "-Ediscovery.type=single-node", "-Enetwork.host=127.0.0.1", "-Ehttp.port="+port,
		"-Etransport.port="+freePort(t), "-Epath.data="+dir+"/data", "-Ecluster.routing.allocation.disk.threshold_enabled=false")
	cmd.Dir, cmd.Env = home, []string{
		"PATH=/usr/bin:/bin", "OPENSEARCH_JAVA_HOME=" + dir + "/all/lib/jvm", "OPENSEARCH_PATH_CONF=" + dir + "/config", "OPENSEARCH_TMPDIR=" + dir + "/tmp",
		"OPENSEARCH_JAVA_OPTS=-Xms384m -Xmx384m -XX:TieredStopAtLevel=1",
	}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
	start(t, cmd, port)
	return &url.URL{Scheme: "http", Host: "127.0.0.1:" + port}
}

type cluster struct {
	*testing.T
	*url.URL
}

func (c cluster) call(method, path, body string, answer any) {
	c.Helper()
	request, err := http.NewRequest(method, c.String()+path, strings.NewReader(body))
	must(c.T, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	must(c.T, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if must(c.T, err); response.StatusCode != http.StatusOK {
		c.Fatalf("%s %s: %s", path, body, text)
	}
	must(c.T, json.Unmarshal(text, &answer))
}

// find returns the event ids of the documents that a query matches, sorted.
func (c cluster) find(index, query string) (ids []string) {
	c.Helper()
	var answer struct {
		Hits struct {
			Hits []struct {
				ID string `json:"_id"`
			}
		}
	}
	c.call(http.MethodPost, "/"+index+"/_refresh", "", nil)
	c.call(http.MethodPost, "/"+index+"/_search?size=1000", `{"query":`+query+`}`, &answer)
	for _, hit := range answer.Hits.Hits {
		ids = append(ids, strings.TrimSuffix(hit.ID, path.Ext(hit.ID))) // without the hash of the sensor
	}
	return slices.Sorted(slices.Values(ids))
}

// guard puts TLS and an API key before the cluster, which has no security plugin.
func (c cluster) guard(dir string) string {
	proxy := httputil.NewSingleHostReverseProxy(c.URL)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "ApiKey c2VjcmV0" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	c.Cleanup(server.Close)
	c.Setenv("WEIR_ELASTIC_API_KEY", "c2VjcmV0")
	must(c.T, os.WriteFile(dir+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	return "elastic+" + server.URL + "/weir-alerts?ca=" + dir + "/ca.pem"
}

func TestOpenSearchFindsEveryEventByTypedFields(t *testing.T) {
	c, dir := cluster{t, startOpenSearch(t)}, t.TempDir()
	template, err := os.ReadFile("../../deploy/elastic/index-template.json")
	must(t, err)
	c.call(http.MethodGet, "/_cluster/health?wait_for_status=green&timeout=2m", "", nil)
	c.call(http.MethodPut, "/_index_template/weir", string(template), nil)
	c.call(http.MethodPut, "/_index_template/weir-stream", strings.Replace(string(template), `["weir*"]`, `["logs-weir.*"], "data_stream": {}`, 1), nil)
	sink := func(index string) string { return "elastic+" + c.String() + "/" + index }
	alerts := deliver(t, dir, c.guard(dir), sink("logs-weir.alert-default"), sink("findings?format=ocsf"), sink("plain?format=json"))
	where := func(holds func(*alert.Alert) bool) (ids []string) {
		for _, a := range alerts {
			if holds(a) {
				ids = append(ids, a.EventID)
			}
		}
		return slices.Sorted(slices.Values(ids))
	}
	all := where(func(*alert.Alert) bool { return true })
	if out := weir(t, "alerts", "forward", dir+"/json", "--sink", sink("weir-alerts"), "--json"); !strings.Contains(out, fmt.Sprintf(`"repeats":%d`, len(all))) {
		t.Errorf("sending again gives %s", out)
	}
	for _, index := range []string{"weir-alerts", "logs-weir.alert-default", "findings", "plain"} {
		if got := c.find(index, `{"match_all":{}}`); !slices.Equal(got, all) {
			t.Errorf("%s has %v, want %v", index, got, all)
		}
	}

	// Each of these queries needs its field's type: as text, it would find other documents.
	name, _ := json.Marshal(hostile)
	for _, a := range alerts {
		terms := fmt.Sprintf(`{"term":{"event.id":%q}},{"term":{"weir.event":%q}},{"term":{"observer.name":%s}},{"range":{"@timestamp":{"gte":%[4]d,"lte":%[4]d,"format":"epoch_millis"}}}`,
			a.EventID, a.Event, name, a.Time.UnixMilli())
		if a.Event != alert.Heartbeat {
			terms += fmt.Sprintf(`,{"term":{"weir.target_range":"%v"}},{"range":{"network.bytes":{"gt":%d,"lt":%d}}},{"range":{"weir.score":{"gt":%g,"lt":%g}}}`,
				a.Target.Addr(), a.Totals.Bytes/100, 100*a.Totals.Bytes, a.Score-0.001, a.Score+0.001)
		}
		if got := c.find("weir-alerts", `{"bool":{"filter":[`+terms+`]}}`); !slices.Equal(got, []string{a.EventID}) {
			t.Errorf("%s finds %v", terms, got)
		}
	}
	for query, holds := range map[string]func(*alert.Alert) bool{
		`{"term":{"destination.ip":"2001:db8::/32"}}`:       func(a *alert.Alert) bool { return a.Target.IsSingleIP() && a.Target.Addr().Is6() },
		`{"term":{"weir.target_range":"2001:db8:5:ff::9"}}`: func(a *alert.Alert) bool { return a.EventID == "copy-1" },
		`{"term":{"source.ip":"2001:db8:bad::/48"}}`:        func(a *alert.Alert) bool { return a.Group != "" },
		`{"term":{"weir.vectors":` + string(name) + `}}`:    func(a *alert.Alert) bool { return a.Group != "" },
		`{"range":{"event.duration":{"gte":100000000}}}`:    func(a *alert.Alert) bool { return a.Event == alert.End },
		`{"term":{"weir.action.change":"add"}}`:             func(a *alert.Alert) bool { return a.Action != nil },
		`{"term":{"event.kind":"alert"}}`:                   func(a *alert.Alert) bool { return a.Verdict == alert.DDoS && !a.Test },
	} {
		if got, want := c.find("weir-alerts", query), where(holds); len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("%s finds %v, want %v", query, got, want)
		}
	}

	// A bulk that is answered with 200 may have failed in part.
	c.call(http.MethodPut, "/strict", `{"mappings":{"properties":{"target":{"type":"ip"}}}}`, nil)
	out, err := run(t, testenv.Weir(t), "alerts", "forward", dir+"/json", "--sink", sink("strict?format=json"))
	taken := where(func(a *alert.Alert) bool { return a.Event == alert.Heartbeat || a.Target.IsSingleIP() })
	if got := c.find("strict", `{"match_all":{}}`); err == nil || !slices.Equal(got, taken) || !strings.Contains(out, fmt.Sprintf("%d alerts were rejected (status 400, mapper_parsing_exception", len(all)-len(taken))) {
		t.Errorf("it has %v, want %v, after %s", got, taken, out)
	}
}
