package sink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

const (
	maxDatagram = 65_507
	// A burst must fit a receiver's socket buffer, which by default holds about 90 small datagrams.
	burst      = 20
	burstPause = 20 * time.Millisecond
)

// datagrams is syslog over UDP. Its only sign of a failure is an ICMP error.
type datagrams struct {
	header
	address string
	conn    net.Conn // nil after a failure, so that the name is looked up again
}

func (d *datagrams) connect(ctx context.Context) (err error) {
	if d.conn == nil {
		d.conn, err = new(net.Dialer).DialContext(ctx, "udp", d.address)
	}
	return err
}

func (d *datagrams) send(ctx context.Context, batch []*message) (err error) {
	if err := d.connect(ctx); err != nil {
		return err
	}
	var sent []*message
	for _, m := range batch[:min(len(batch), burst)] {
		if text := d.wrap(m); len(text) > maxDatagram {
			m.reject(fmt.Errorf("it has %d bytes, and a datagram holds %d", len(text), maxDatagram))
		} else if _, err = d.conn.Write(text); err != nil {
			break
		} else {
			sent = append(sent, m)
		}
	}
	if err == nil {
		_ = d.conn.SetReadDeadline(time.Now().Add(burstPause)) // reading meets the same error
		if _, err = d.conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			deliver(sent)
			return nil
		}
	}
	_ = d.close()
	return err
}

func (d *datagrams) close() error {
	if d.conn == nil {
		return nil
	}
	defer func() { d.conn = nil }()
	return d.conn.Close()
}
