package sink_test

import (
	"bufio"
	"fmt"
	"net"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"weir/infer/alert"
)

// receive notes the lines of every connection.
func receive(t *testing.T, l net.Listener) *ledger {
	t.Cleanup(func() { _ = l.Close() })
	got := &ledger{}
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					got.add(lines.Text())
				}
			}()
		}
	}()
	return got
}

func TestSyslogHeaders(t *testing.T) {
	t.Parallel()
	for query, want := range map[string]string{
		"": `^<131>1 2027-01-15T08:00:00\.500Z a_b___c weir - start - CEF:0\|`,
		"?format=leef&header=rfc3164&facility=auth": `^<35>Jan 1\d \d\d:\d\d:00 a_b___c LEEF:2\.0\|`,
		"?format=json&header=rfc3164":               `^<131>Jan 1\d \d\d:\d\d:00 a_b___c weir: \{"version"`,
		"?framing=length":                           `^(\d+) (<131>1 .*)$`,
	} {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		got, a := receive(t, l), numbered(1)
		a[0].Sensor, a[0].Severity = "a b\n/éc", alert.High
		set := open(t, patient, "syslog+tcp://"+l.Addr().String()+query)
		send(t, set, a)
		must(t, set.Close())
		eventually(t, "it arrives", func() bool { return len(got.ids()) > 0 })
		parts := regexp.MustCompile(want).FindStringSubmatch(got.ids()[0])
		if parts == nil || len(got.ids()) > 1 || len(parts) == 3 && parts[1] != fmt.Sprint(len(parts[2])) {
			t.Errorf("%s sends %q", query, got.ids())
		}
	}
}

// A write to a connection that the server has closed succeeds, and is lost.
func TestSyslogLosesNothingToARestart(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells what TCP has delivered")
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	set, alerts := open(t, patient, "syslog+tcp://"+l.Addr().String()+"?format=json"), numbered(6)
	conn, err := l.Accept()
	must(t, err)
	send(t, set, alerts[:1])
	first, err := bufio.NewReader(conn).ReadString('\n')
	must(t, err)
	must(t, set.Sync())
	_, _ = l.Close(), conn.Close()
	send(t, set, alerts[1:])
	eventually(t, "it fails", func() bool { return set.Stats()[0].Failures > 0 })
	l, err = net.Listen("tcp", l.Addr().String())
	must(t, err)
	got := receive(t, l)
	must(t, set.Close())
	eventually(t, "they arrive", func() bool { return len(got.ids()) >= 5 })
	bodies := regexp.MustCompile(`(?m)^<.*? - start - `).ReplaceAllString(first+strings.Join(got.ids(), "\n"), "")
	expectIDs(t, idsIn(t, strings.NewReader(bodies)), idsUpTo(6))
}
