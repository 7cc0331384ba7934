package store

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"
	krb "github.com/jcmturner/gokrb5/v8/client"
)

// A session is a connection to a namenode, for one user at a time: the library's
// client is not safe for more. Closing it closes all that it dialled, which the
// library leaves open after errors, and lets its leases lapse.
type session struct {
	*hdfs.Client
	defaults hdfs.ServerDefaults
	kerberos *krb.Client
	timeout  time.Duration
	born     time.Time
	turn     int // which namenode it asks first

	mu      sync.Mutex
	conns   []*conn
	dialled bool  // something has accepted a connection
	failure error // of the last dial that failed
	closed  bool
}

func (s *session) dial(ctx context.Context, network, address string) (net.Conn, error) {
	raw, err := (&net.Dialer{Timeout: s.timeout}).DialContext(ctx, network, address)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.failure = err
		return nil, err
	}
	if s.closed {
		_ = raw.Close()
		return nil, net.ErrClosed
	}
	c := &conn{raw, s}
	s.conns, s.dialled = append(s.conns, c), true
	return c, nil
}

func (s *session) close() {
	s.mu.Lock()
	conns := s.conns
	s.conns, s.closed = nil, true
	s.mu.Unlock()
	for _, c := range conns {
		_ = c.Close()
	}
	go func() { // it may have to wait for a lease's renewal to time out
		if s.Client != nil {
			_ = s.Close()
		}
		if s.kerberos != nil {
			s.kerberos.Destroy()
		}
	}()
}

// A conn fails when one read or write makes no progress for the session's timeout.
type conn struct {
	net.Conn
	session *session
}

func (c *conn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.session.timeout)) // if it fails, so does the read
	return c.Conn.Read(p)
}

func (c *conn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.session.timeout))
	return c.Conn.Write(p)
}

// SetDeadline ignores the library, which would lift the limit from a read under way.
func (*conn) SetDeadline(time.Time) error { return nil }

func (c *conn) Close() error {
	c.session.mu.Lock()
	defer c.session.mu.Unlock()
	c.session.conns = slices.DeleteFunc(c.session.conns, func(other *conn) bool { return other == c })
	return c.Conn.Close()
}
