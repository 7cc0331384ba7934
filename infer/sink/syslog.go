package sink

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"weir/infer/alert"
	"weir/infer/format"
)

var (
	facilities = map[string]int{
		"user": 1, "daemon": 3, "auth": 4, "authpriv": 10,
		"local0": 16, "local1": 17, "local2": 18, "local3": 19, "local4": 20, "local5": 21, "local6": 22, "local7": 23,
	}
	// The levels are informational, notice, warning, error and critical. Daemons show higher ones on every terminal.
	levels = map[alert.Severity]int{alert.Info: 6, alert.Low: 5, alert.Medium: 4, alert.High: 3, alert.Critical: 2}
)

// A header is what syslog puts before a message.
type header struct {
	facility int
	old      bool // RFC 3164's, and not RFC 5424's
	tagged   bool // the old one names the program
}

func openSyslog(u *url.URL, s *settings) (route, error) {
	network := strings.TrimPrefix(u.Scheme, "syslog+")
	address := hostPort(u, map[string]string{"udp": "514", "tcp": "514", "tls": "6514"}[network])
	r := route{name: u.Scheme + "://" + address, format: s.format(format.CEF)}
	if strings.Trim(u.Path, "/") != "" {
		return r, errors.New("a syslog sink has no path")
	}
	h := header{
		facility: facilities[s.choice("facility", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7", "user", "daemon", "auth", "authpriv")],
		old:      s.choice("header", "rfc5424", "rfc3164") == "rfc3164",
		tagged:   r.format.IsJSON(), // CEF and LEEF follow the host at once
	}
	config := s.tls(network == "tls")
	if network == "udp" {
		r.transport = &datagrams{header: h, address: address}
		return r, nil
	}
	framings := []string{"newline", "length"}
	if network == "tls" { // RFC 5425 knows lengths only
		slices.Reverse(framings)
	}
	r.transport = &syslogStream{header: h, address: address, tls: config, counted: s.choice("framing", framings...) == "length", timeout: s.timeout()}
	return r, nil
}

// wrap returns a message as syslog has it, without framing.
func (h header) wrap(m *message) []byte {
	priority, host := 8*h.facility+cmp.Or(levels[m.Severity], levels[alert.Info]), headerField(m.Sensor, 255)
	switch {
	case h.old && h.tagged:
		return fmt.Appendf(nil, "<%d>%s %s weir: %s", priority, m.Time.Local().Format(time.Stamp), host, m.text)
	case h.old:
		return fmt.Appendf(nil, "<%d>%s %s %s", priority, m.Time.Local().Format(time.Stamp), host, m.text)
	}
	return fmt.Appendf(nil, "<%d>1 %s %s weir - %s - %s", priority, m.Time.UTC().Format("2006-01-02T15:04:05.000Z"), host, headerField(string(m.Event), 32), m.text)
}

// headerField keeps to the characters of a host's name, since daemons make file names of it.
func headerField(text string, most int) string {
	text = strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, text)
	return cmp.Or(text[:min(len(text), most)], "-")
}
