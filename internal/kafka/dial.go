package kafka

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// A wire lies under TLS, and lets one system call carry several of its records, which hold 16 KiB at most.
type wire struct {
	net.Conn
	in *bufio.Reader

	mu      sync.Mutex // TLS also writes while it reads, and as it closes
	out     *bufio.Writer
	holding bool
}

func (w *wire) Read(b []byte) (int, error) { return w.in.Read(b) }

func (w *wire) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.out.Write(b)
	if w.holding {
		return n, err
	}
	return n, cmp.Or(err, w.out.Flush())
}

func (w *wire) hold(holding bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holding = holding
	return w.out.Flush()
}

type secured struct {
	*tls.Conn
	wire *wire
}

func (s secured) Write(b []byte) (int, error) {
	_ = s.wire.hold(true) // nothing waits
	n, err := s.Conn.Write(b)
	return n, cmp.Or(err, s.wire.hold(false))
}

func dialTLS(ctx context.Context, address string, config *tls.Config, timeout time.Duration) (net.Conn, error) {
	const buffer = 128 << 10
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	raw, err := (&net.Dialer{}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	config.ServerName, _, _ = net.SplitHostPort(address) // it has been dialled
	w := &wire{Conn: raw, in: bufio.NewReaderSize(raw, buffer), out: bufio.NewWriterSize(raw, buffer)}
	conn := tls.Client(w, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return secured{conn, w}, nil
}
