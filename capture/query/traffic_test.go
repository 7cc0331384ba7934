package query_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/klauspost/compress/gzip"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	. "weir/internal/testpacket"
)

func vlan(p Packet) []byte {
	frame := p.Frame()
	return Ethernet(0x8100, []byte{0, 100}, frame[12:])
}

func vxlan(from, to End, p Packet) Packet {
	return from.To(End{AddrPort: netip.AddrPortFrom(to.Addr(), 4789)}).Carry(packet.UDP, []byte("\x08\x00\x00\x00\x00\x00\x07\x00"), p.Frame())
}

// pool is bursts of every kind of packet. Hosts come and go, so that most blocks lack most of them.
var pool = func() (records []capture.Record) {
	r := rand.New(rand.NewPCG(1, 2))
	end := func(v6 bool) End {
		n := len(records)/400*3 + r.IntN(6)
		if v6 {
			return Host(fmt.Sprintf("[2001:db8:%x:%x::%x]:%d", n/16, n/4, n, 1000+n))
		}
		return Host(fmt.Sprintf("10.%d.%d.%d:%d", n/32, n/4, n, 1000+n))
	}
	add := func(frame []byte) {
		at := time.Duration(len(records))*2*time.Millisecond + time.Duration(r.IntN(3000))*time.Microsecond
		if r.IntN(4000) == 0 {
			at -= time.Hour
		}
		records = append(records, Raw(at, capture.Ethernet, frame))
	}
	for len(records) < 20_000 {
		v6 := r.IntN(3) == 0
		p := end(v6).To(end(v6))
		if len(records)/2000 == 4 { // a forged flood, whose blocks are crowded
			p.From = Host(fmt.Sprintf("%d.%d.%d.%d:%d", 1+r.IntN(200), r.IntN(256), r.IntN(256), r.IntN(256), r.IntN(65536)))
			p.Dest = Server
			add(p.SYN().Frame())
			continue
		}
		switch p.ID = uint16(r.Uint32()); r.IntN(40) {
		case 0:
			add(Ethernet(0x0806, make([]byte, 28)))
		case 1, 2:
			add(vlan(p.UDP(10)))
		case 3, 4:
			add(vxlan(end(false), end(false), p.ACK()).Frame())
		case 5, 6:
			add(p.ICMP(uint8(r.IntN(10)), uint8(r.IntN(4)), 8).Frame())
		case 7:
			if len(records)/1000%5 == 1 {
				pieces := [2]Packet{p.UDP(200), vxlan(end(false), end(false), p.UDP(200))}[r.IntN(2)].Fragments(104)
				for _, i := range r.Perm(len(pieces))[r.IntN(2):] {
					add(Framed(pieces[i]))
				}
			}
		case 8:
			add(p.Frame()[:r.IntN(60)])
		default:
			add(p.ACK().Data(r.IntN(3) * 100).Frame())
			add(p.Dest.To(p.From).ACK().Frame())
		}
	}
	return records
}()

func written(w *pcap.Writer, records []capture.Record) {
	for _, rec := range records {
		if err := w.Write(rec); err != nil {
			panic(err)
		}
	}
	if err := w.Flush(); err != nil {
		panic(err)
	}
}

// formats spell records as a file.
var formats = map[string]func(b *bytes.Buffer, records []capture.Record){
	"pcap": func(b *bytes.Buffer, records []capture.Record) { b.Write(Pcap(records...)) },
	"micros": func(b *bytes.Buffer, records []capture.Record) {
		written(pcap.Style{Link: capture.Ethernet, Snap: 1500, Micros: true}.NewWriter(b), records)
	},
	"sections": func(b *bytes.Buffer, records []capture.Record) {
		for i, link := range []capture.Link{capture.Raw, capture.Ethernet, capture.PPP} { // so that interfaces change their numbers
			written(pcap.NewNextGenWriter(b, link), records[i*len(records)/3:(i+1)*len(records)/3])
		}
	},
	"gzip": func(b *bytes.Buffer, records []capture.Record) {
		z, _ := gzip.NewWriterLevel(b, gzip.BestSpeed)
		_, _ = z.Write(Pcap(records...))
		_ = z.Close()
	},
}
