//go:build unix

package siem

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"weir/infer/alert"
	"weir/internal/testenv"
)

// certify writes an authority, and a certificate for a server and a client.
func certify(t *testing.T, dir string) {
	var (
		ca    *x509.Certificate
		caKey *ecdsa.PrivateKey
	)
	for _, name := range []string{"ca", "server", "client"} {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		c := &x509.Certificate{
			Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: ca == nil, BasicConstraintsValid: true,
		}
		if ca == nil {
			ca, caKey = c, key
		}
		der, err := x509.CreateCertificate(rand.Reader, c, ca, key.Public(), caKey)
		secret, keyErr := x509.MarshalPKCS8PrivateKey(key)
		must(t, errors.Join(err, keyErr,
			os.WriteFile(filepath.Join(dir, name+".pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600),
			os.WriteFile(filepath.Join(dir, name+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}), 0o600)))
	}
}

// parsed makes rsyslog write what it understood, in a file for each facility.
const parsed = `
template(name="fields" type="list" option.jsonf="on") {
  property(outname="time" name="timereported" dateFormat="rfc3339" format="jsonf")
  property(outname="level" name="syslogseverity-text" format="jsonf")
  property(outname="host" name="hostname" format="jsonf")
  property(outname="event" name="msgid" format="jsonf")
  property(outname="text" name="msg" format="jsonf")
}
template(name="byFacility" type="string" string="DIR/%syslogfacility-text%")
ruleset(name="weir") {
  action(type="omfile" dynaFile="byFacility" template="fields")`

func TestRsyslogGetsEveryEventOverEachTransport(t *testing.T) {
	testenv.Var(t, "WEIR_TEST_SIEM")
	rsyslogd, dir, plain, secure := testenv.Tool(t, "rsyslogd"), t.TempDir(), freePort(t), freePort(t)
	certify(t, dir)
	shipped, err := os.ReadFile("../../deploy/rsyslog/weir.conf")
	must(t, err)
	config := strings.NewReplacer("/etc/rsyslog.d", dir, "/var/log", dir, "0.0.0.0", "127.0.0.1", `"514"`, `"`+plain+`"`, "6514", secure,
		`ruleset(name="weir") {`, strings.ReplaceAll(parsed, "DIR", dir)).Replace(string(shipped))
	must(t, os.WriteFile(filepath.Join(dir, "conf"), []byte(config), 0o600))
	start(t, exec.Command(rsyslogd, "-n", "-f", filepath.Join(dir, "conf"), "-i", "NONE"), plain, secure)

	anonymous := fmt.Sprintf("syslog+tls://127.0.0.1:%s?ca=%s/ca.pem", secure, dir)
	tls := fmt.Sprintf("%s&cert=%[2]s/client.pem&key=%[2]s/client.key&", anonymous, dir)
	udp, tcp := "syslog+udp://127.0.0.1:"+plain+"?", "syslog+tcp://127.0.0.1:"+plain+"?"
	routes := [][2]string{{udp, "cef"}, {udp, "leef"}, {udp, "json"}, {tcp, "cef"}, {tcp + "framing=length&", "leef"}, {tcp, "json"}, {tls, "cef"}, {tls, "ocsf"}}
	var sinks []string
	for i, r := range routes {
		sinks = append(sinks, fmt.Sprintf("%sformat=%s&facility=local%d", r[0], r[1], i))
	}
	alerts := deliver(t, dir, sinks...)
	levels := map[alert.Severity]string{"": "info", alert.Info: "info", alert.Low: "notice", alert.Medium: "warning", alert.High: "err", alert.Critical: "crit"}
	for i, r := range routes {
		path, got := filepath.Join(dir, fmt.Sprint("local", i)), map[string]map[string]string{}
		eventually(t, func() bool { return len(linesOf(path)) >= len(alerts) }, func() string { return fmt.Sprint(r, " got ", len(linesOf(path))) })
		for _, line := range linesOf(path) {
			var fields map[string]string
			must(t, json.Unmarshal([]byte(line), &fields))
			got[fields["text"]] = fields
		}
		for n, text := range linesOf(filepath.Join(dir, r[1])) {
			a, fields := alerts[n], got[text]
			at, _ := time.Parse(time.RFC3339, fields["time"])
			if !at.Equal(a.Time) || fields["event"] != string(a.Event) || fields["level"] != levels[a.Severity] || !strings.HasPrefix(fields["host"], "a_b_c_") {
				t.Fatalf("%v: %s came as %v", r, text, fields)
			}
		}
		if len(linesOf(path)) != len(alerts) {
			t.Errorf("%v got %d lines for %d alerts", r, len(linesOf(path)), len(alerts))
		}
	}
	if out, err := run(t, testenv.Weir(t), "alerts", "test", "--sink", anonymous); err == nil {
		t.Errorf("rsyslog turns away a client without a certificate, but: %s", out)
	}
}
