package sink

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"weir/infer/format"
	"weir/internal/kafka"
)

// Kinds lists the forms of a location.
const Kinds = "a file, -, kafka://HOST:PORT/TOPIC, syslog+udp|tcp|tls://HOST:PORT, splunk+https://HOST:PORT, elastic+https://HOST:PORT/INDEX, https://... or exec:PROGRAM"

// A route is what a location says.
type route struct {
	transport
	kind, name string
	place      string // tells its alerts from another sink's, whatever the options
	format     format.Format
	verbatim   bool // the format is the queue's
}

// urlLike also finds a URL that lacks a slash, which would otherwise become a file.
var urlLike = regexp.MustCompile(`^([a-zA-Z][a-zA-Z0-9+.-]+)://|^(?i:(https?|(?:syslog|splunk|elastic)(?:\+\w+)?)):`)

// addressLike finds HOST:PORT, an IP address, rsyslog's @HOST, and a scheme without its slashes.
var addressLike = regexp.MustCompile(`^(([\w.-]{2,}|\[[^/]+\]):\d{1,5}|\d+(\.\d+){3})(/|$)|^@|^(?i:udp|tcp|tls|file|hdfs):`)

// openRoute's errors never quote more of a location than its name.
func openRoute(location string, o *Options) (r route, err error) {
	location = strings.TrimSpace(location)
	base, query := location, ""
	if at := strings.LastIndex(location, "?"); at >= 0 && strings.Contains(location[at:], "=") {
		base, query = location[:at], location[at+1:]
	}
	s := parseSettings(query)
	switch scheme := urlLike.FindStringSubmatch(location); {
	case kafka.IsLocation(location):
		r, err = openTopic(base, s)
	case scheme != nil:
		r, s, err = openURL(strings.ToLower(scheme[1]+scheme[2]), location)
	case strings.HasPrefix(location, "exec:"):
		base, query, _ = strings.Cut(location, "?")
		s = parseSettings(query)
		r, err = openProgram(strings.TrimPrefix(base, "exec:"), s)
	case base == "-":
		r = route{transport: &stream{Writer: o.Stdout}, kind: "stdout", name: "stdout", format: s.format(format.JSON)}
		if query == "" && o.StdoutFormat != nil {
			r.format = format.Format{Spell: o.StdoutFormat}
		}
	case addressLike.MatchString(base):
		return r, errors.New("a sink looks like a server's address without its scheme; give " + Kinds + ". For a file, put ./ before the name")
	default:
		r = route{kind: "file", name: base, format: s.format(format.JSON)}
		if err = s.check(); err == nil {
			r.place, _ = filepath.Abs(base) // opening tells
			if r.transport, err = openFile(base, r.format, o); err != nil {
				return r, err // it names the file
			}
		}
	}
	if err == nil {
		err = s.check()
	}
	if err != nil && r.name != "" {
		err = fmt.Errorf("%s: %w", r.name, err)
	}
	r.place, r.verbatim = cmp.Or(r.place, r.name), r.format.Name == format.JSON.Name
	return r, err
}

func openURL(scheme, location string) (r route, s *settings, err error) {
	open := map[string]func(*url.URL, *settings) (route, error){
		"syslog+udp": openSyslog, "syslog+tcp": openSyslog, "syslog+tls": openSyslog, "splunk+http": openSplunk, "splunk+https": openSplunk,
		"elastic+http": openElastic, "elastic+https": openElastic, "http": openWebhook, "https": openWebhook,
	}[scheme]
	if open == nil {
		return r, nil, fmt.Errorf("%s:// is not a kind of sink; give %s", scheme, Kinds)
	}
	u, err := url.Parse(location)
	if err != nil || u.Hostname() == "" || !validPort(u.Port()) || strings.Count(u.Host, ":") > 1 && u.Host[0] != '[' {
		return r, nil, fmt.Errorf("a sink's URL has the form %s://HOST:PORT, with an IPv6 address in brackets", scheme)
	}
	if u.User != nil {
		return r, nil, fmt.Errorf("a %s:// sink takes no user or password in its URL, where other programs could see them; use the options user and password-file", scheme)
	}
	s = parseSettings(u.RawQuery)
	r, err = open(u, s)
	r.kind, _, _ = strings.Cut(scheme, "+")
	return r, s, err
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

func hostPort(u *url.URL, defaultPort string) string {
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort))
}

var errNameless = errors.New("a sink's name is empty; give " + Kinds)
