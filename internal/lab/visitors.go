//go:build linux

package lab

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// Visitors are web clients on real sockets.
type Visitors struct {
	First    netip.Addr // their addresses follow this one, and take turns
	Count    int
	Rate     float64 // visits a second, each a connection
	Requests int     // of a visit
	Path     string
	Patience time.Duration // for a whole visit
}

// Visit runs visitors against a server's port 80, and counts their requests and those that got their page.
func (n *Network) Visit(ctx context.Context, v Visitors, server netip.Addr, lasts time.Duration) (requests, served int64) {
	var visits sync.WaitGroup
	var pages atomic.Int64
	room := make(chan struct{}, 1024) // one who waits for a connection holds a thread
	for i, start := 0, time.Now(); i < int(v.Rate*lasts.Seconds()) && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(start.Add(time.Duration(float64(i) / v.Rate * float64(time.Second)))))
		requests += int64(v.Requests)
		select {
		case room <- struct{}{}:
			visits.Go(func() {
				pages.Add(n.visit(v, Nth(netip.PrefixFrom(v.First, 32), i%v.Count), server))
				<-room
			})
		default:
		}
	}
	visits.Wait()
	return requests, pages.Load()
}

func (n *Network) visit(v Visitors, from, server netip.Addr) (pages int64) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Deadline: time.Now().Add(v.Patience)}
	var conn net.Conn
	if n.Outside.Do(func() (err error) {
		conn, err = dialer.Dial("tcp4", netip.AddrPortFrom(server, 80).String())
		return err
	}) != nil {
		return 0
	}
	defer conn.Close()
	_ = conn.SetDeadline(dialer.Deadline) // it is open
	for in := bufio.NewReader(conn); pages < int64(v.Requests); pages++ {
		// People's requests differ in length.
		fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %v\r\nCookie: id=%0*d\r\n\r\n", v.Path, server, 1+(number(from)*37+uint32(pages)*11)%300, 0)
		response, err := http.ReadResponse(in, nil)
		if err != nil || response.StatusCode != http.StatusOK {
			break
		}
		if _, err := io.Copy(io.Discard, response.Body); err != nil {
			break
		}
	}
	return pages
}
