package sink

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"weir/infer/format"
	"weir/internal/tlsconfig"
)

// settings are a location's options, which a transport takes one by one. They
// remember the first mistake, and check reports it.
type settings struct {
	left   []string // name=value, as written
	known  []string
	spared string // a name that is somebody else's
	err    error
}

func parseSettings(query string) *settings {
	return &settings{left: strings.FieldsFunc(query, func(r rune) bool { return r == '&' })}
}

func (s *settings) failf(format string, args ...any) {
	s.err = cmp.Or(s.err, fmt.Errorf(format, args...))
}

// all takes every value of an option.
func (s *settings) all(name string) (values []string) {
	s.known = append(s.known, name)
	s.left = slices.DeleteFunc(s.left, func(pair string) bool {
		key, written, _ := strings.Cut(pair, "=")
		if key != name || key == s.spared {
			return false
		}
		value, err := url.PathUnescape(written) // a plus in a file's name is a plus
		if values = append(values, value); err != nil {
			s.failf("option %q has a %% that is no escape; write it as %%25", name)
		}
		return true
	})
	return values
}

func (s *settings) text(name string) string {
	values := s.all(name)
	if len(values) > 1 {
		s.failf("option %q is given twice", name)
	}
	return cmp.Or(values...)
}

// choice takes one of some words, the first by default.
func (s *settings) choice(name string, words ...string) string {
	word := cmp.Or(strings.ToLower(s.text(name)), words[0])
	if !slices.Contains(words, word) {
		s.failf("option %q must be one of %s", name, strings.Join(words, ", "))
	}
	return word
}

func (s *settings) count(name string, usual, most int) int {
	n, err := strconv.Atoi(cmp.Or(s.text(name), strconv.Itoa(usual)))
	if err != nil || n < 1 || n > most {
		s.failf("option %q must be a number from 1 to %d", name, most)
	}
	return n
}

func (s *settings) timeout() time.Duration {
	d, err := time.ParseDuration(cmp.Or(s.text("timeout"), "30s"))
	if err != nil || d <= 0 {
		s.failf(`option "timeout" must be a duration such as 10s`)
	}
	return d
}

func (s *settings) format(usual format.Format) format.Format {
	f, err := format.Named(cmp.Or(s.text("format"), usual.Name))
	s.err = cmp.Or(s.err, err)
	return f
}

// tls returns nil for a transport in the clear, which must not seem to be protected.
func (s *settings) tls(wanted bool) *tls.Config {
	ca, cert, key := s.text("ca"), s.text("cert"), s.text("key")
	if !wanted {
		if ca+cert+key != "" {
			s.failf("the options ca, cert and key need TLS, which this scheme does not use")
		}
		return nil
	}
	config, err := tlsconfig.Load(ca, cert, key)
	s.err = cmp.Or(s.err, err)
	return config
}

// rest takes the options that are for somebody else, as a query.
func (s *settings) rest() string {
	query := strings.Join(s.left, "&")
	s.left = nil
	return query
}

func (s *settings) check() error {
	if len(s.left) > 0 {
		name, _, named := strings.Cut(s.left[0], "=")
		if !named {
			name = "..." // it may be a token
		}
		s.failf("option %q is unknown; the options are %s", name, strings.Join(s.known, ", "))
	}
	return s.err
}
