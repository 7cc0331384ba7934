package sink

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Syslog acknowledges nothing, so a connection is watched for a while: a new one,
// which a proxy or a TLS server may still turn away, and one that was written to.
const (
	probation = 100 * time.Millisecond
	linger    = 20 * time.Millisecond
	farewell  = time.Second
)

var errHungUp = errors.New("the server closed the connection")

// A syslogStream is syslog over TCP or TLS. A message counts as delivered once
// the peer's TCP has acknowledged it and has not reset the connection.
type syslogStream struct {
	header
	address string
	tls     *tls.Config
	counted bool // frames begin with their length, and do not end in a newline
	timeout time.Duration

	tcp  *net.TCPConn
	conn interface { // nil after a failure
		net.Conn
		CloseWrite() error
	}
	ended context.Context // its cause is what reading met
}

func (s *syslogStream) connect(ctx context.Context) error {
	if s.conn != nil && s.ended.Err() == nil {
		return nil
	}
	s.drop()
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	began := time.Now()
	plain, err := new(net.Dialer).DialContext(ctx, "tcp", s.address)
	if err != nil {
		return err
	}
	roundTrip := time.Since(began)
	s.tcp = plain.(*net.TCPConn)
	if s.conn = s.tcp; s.tls != nil {
		config := s.tls.Clone()
		config.ServerName, _, _ = net.SplitHostPort(s.address)
		secure := tls.Client(plain, config)
		if err := secure.HandshakeContext(ctx); err != nil {
			s.drop()
			return fmt.Errorf("TLS handshake: %w", err)
		}
		s.conn = secure
	}
	ended, end := context.WithCancelCause(context.Background())
	go func(conn net.Conn) {
		_, err := io.Copy(io.Discard, conn)
		end(cmp.Or(err, errHungUp))
	}(s.conn)
	if s.ended = ended; !sleep(ended, probation+roundTrip) {
		s.drop()
		return context.Cause(ended)
	}
	return nil
}

func (s *syslogStream) send(ctx context.Context, batch []*message) error {
	if err := s.connect(ctx); err != nil {
		return err
	}
	batch = leading(batch, envelope)
	var frames []byte
	for _, m := range batch {
		if text := s.wrap(m); s.counted {
			frames = fmt.Appendf(frames, "%d %s", len(text), text)
		} else {
			frames = append(append(frames, text...), '\n')
		}
	}
	if err := s.write(ctx, frames); err != nil {
		s.drop()
		return err
	}
	deliver(batch)
	return nil
}

func (s *syslogStream) write(ctx context.Context, frames []byte) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	tcp := s.tcp
	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	if _, err := s.conn.Write(frames); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	for {
		open := sleep(s.ended, linger)
		switch left, err := unacknowledged(tcp); {
		case err != nil:
			return cmp.Or(ctx.Err(), err)
		case left == 0 && (open || errors.Is(context.Cause(s.ended), errHungUp)): // unread data would have made a reset
			return nil
		case !open:
			return cmp.Or(ctx.Err(), context.Cause(s.ended))
		}
	}
}

func (s *syslogStream) drop() {
	if s.conn != nil {
		_ = s.tcp.Close() // it has failed already
		s.conn = nil
	}
}

// close sends TLS's close_notify, and lets the server read to the end.
func (s *syslogStream) close() error {
	if s.conn != nil && s.conn.CloseWrite() == nil {
		_ = s.tcp.CloseWrite() // for TLS, which has not done it
		sleep(s.ended, farewell)
	}
	s.drop()
	return nil
}
