// Package sink carries alerts to where they are wanted. A format spells an alert
// and a transport carries the text, so any format rides any transport.
package sink

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"weir/infer/alert"
	"weir/internal/kafka"
)

// A transport carries messages. Send may return before a message has arrived,
// and Close waits for all of them.
type transport interface {
	// send gets the alert beside its text, for keys and headers.
	send(a *alert.Alert, text []byte) error
	io.Closer
}

type route struct {
	format alert.Format
	transport
}

// A Set sends each alert to several sinks. One goroutine uses it at a time.
type Set struct {
	routes []route
	ctx    context.Context
	fail   context.CancelCauseFunc
}

// Options say what the sink "-" is.
type Options struct {
	Stdout io.Writer
	// StdoutFormat is JSON if it is nil.
	StdoutFormat alert.Format
}

// Open connects to sinks: kafka://HOST:PORT/TOPIC, a file's path, or "-". It
// fails now if it can tell that one of them would fail later.
func Open(ctx context.Context, locations []string, o Options) (*Set, error) {
	s := &Set{}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	for i, location := range locations {
		if slices.Contains(locations[:i], location) {
			continue
		}
		r, err := s.open(ctx, location, o)
		if err != nil {
			_ = s.Close() // nothing was sent
			return nil, err
		}
		s.routes = append(s.routes, r)
	}
	return s, nil
}

func (s *Set) open(ctx context.Context, location string, o Options) (r route, err error) {
	r.format = alert.JSON
	scheme, _, isURL := strings.Cut(location, "://")
	switch {
	case location == "-":
		if r.transport = (stream{o.Stdout}); o.StdoutFormat != nil {
			r.format = o.StdoutFormat
		}
	case kafka.IsLocation(location):
		r.transport, err = openTopic(ctx, location, s.fail)
	case isURL:
		err = fmt.Errorf("%s:// is not a kind of sink; give a file, - or kafka://HOST:PORT/TOPIC", scheme)
	default:
		r.transport, err = openFile(location)
	}
	return r, err
}

// Context is done when that of Open is, or when a sink fails between two alerts.
// Close then returns the failure.
func (s *Set) Context() context.Context { return s.ctx }

// Send gives an alert to every sink, also if some of them fail, and returns the first failure.
func (s *Set) Send(a *alert.Alert) (first error) {
	for _, r := range s.routes {
		text, err := r.format(a)
		if err == nil {
			err = r.send(a, text)
		}
		if first == nil {
			first = err
		}
	}
	return first
}

// Sync returns once a crash could lose none of the alerts that were sent.
func (s *Set) Sync() error {
	for _, r := range s.routes {
		if t, ok := r.transport.(topic); ok {
			if err := t.producer.Flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close waits until every sink has every alert, and returns the first failure.
func (s *Set) Close() (first error) {
	defer s.fail(errors.New("the sinks are closed"))
	for _, r := range s.routes {
		if err := r.Close(); first == nil {
			first = err
		}
	}
	return first
}
