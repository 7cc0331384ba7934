package bench

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"weir/capture"
	"weir/capture/packet"
	"weir/capture/pcap"
	"weir/internal/simulate"
)

// A feed stands in for tcpdump on a busy link: it writes a load over and over,
// at a steady rate and with the present time.
type feed struct {
	name    string
	records []capture.Record
	lanes   []uint8
	rate    float64 // packets a second
	wire    float64 // bytes of a mean packet
}

// newFeed makes "headers", a million a second, or "full" packets at 1 Gbit/s.
func newFeed(ctx context.Context, name string) (*feed, error) {
	load, ok := map[string]simulate.Options{"headers": {Scenario: "mixed", Packets: 2e6}, "full": {Scenario: "bulk", Packets: 2e5}}[name]
	if load.Seed = 1; !ok {
		return nil, fmt.Errorf("--packets: %q is neither headers nor full", name)
	}
	sim, err := simulate.New(load)
	if err != nil {
		return nil, err
	}
	f := &feed{name: name, rate: 1e6}
	var block capture.Block
	var headers []packet.Header
	for err = sim.Read(ctx, &block); err == nil; err = sim.Read(ctx, &block) {
		for _, r := range block.Records {
			r.Data = slices.Clone(r.Data)
			if headers, _ = packet.Decode(headers[:0], &r); len(headers) > 0 {
				// Payloads are encrypted, so they do not compress.
				_, _ = rand.Read(r.Data[min(len(r.Data), int(r.Wire-headers[0].Payload)):])
				f.records, f.lanes, f.wire = append(f.records, r), append(f.lanes, headers[0].Lane), f.wire+float64(r.Wire)
			}
		}
	}
	if f.wire /= float64(len(f.records)); name == "full" {
		f.rate = 1e9 / 8 / f.wire
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return f, err
}

// A tally is what a feed has written, to tell how old the first packet is that has not arrived.
type tally struct {
	mu      sync.Mutex
	packets int64
	marks   [][]byteMark // for each partition
}

type byteMark struct {
	before int64 // bytes of records
	time   int64
}

// oldest returns the time of the first packet beyond so many bytes of a partition, or 0.
func (t *tally) oldest(partition int, bytes int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	marks := t.marks[partition]
	i, _ := slices.BinarySearchFunc(marks, bytes, func(m byteMark, n int64) int { return int(min(max(m.before-n-1, -1), 1)) })
	if i == len(marks) {
		return 0
	}
	return marks[max(i-1, 0)].time
}

// A burst is a short flood on a new victim, whose alert shows when its step was judged.
const (
	burstEvery   = 250 * time.Millisecond
	burstPackets = 400
)

// play writes a pcap stream. A writer that is too slow makes packets late, not fewer.
func (f *feed) play(ctx context.Context, w io.Writer, length time.Duration, speed float64, bursts bool, t *tally) error {
	const tick = 2 * time.Millisecond
	start, gap := time.Now(), 1e9/f.rate/speed
	out, sizes := pcap.AppendHeader(nil, capture.Ethernet), make([]int64, len(t.marks))
	add := func(r capture.Record, lane uint8) {
		out = pcap.AppendRecord(out, r)
		sizes[int(lane)%len(sizes)] += 16 + int64(len(r.Data))
		t.packets++
	}
	for n, at := 0, time.Duration(0); at <= length && ctx.Err() == nil; at += tick {
		time.Sleep(time.Until(start.Add(at + tick)))
		now := start.UnixNano() + int64(at)
		t.mu.Lock()
		for p := range t.marks {
			t.marks[p] = append(t.marks[p], byteMark{sizes[p], now})
		}
		if bursts && at%burstEvery == 0 && at > 0 && at < length {
			for i := range burstPackets {
				add(forgedSYN(now, int(at/burstEvery), i))
			}
		}
		for ; float64(n)*gap < float64(at+tick) && at < length; n++ {
			r := f.records[n%len(f.records)]
			r.Time = start.UnixNano() + int64(float64(n)*gap)
			add(r, f.lanes[n%len(f.records)])
		}
		t.mu.Unlock()
		if _, err := w.Write(out); err != nil {
			return err
		}
		out = out[:0]
	}
	return ctx.Err()
}

// forgedSYN is to a victim in a /16 of its own, so that no two bursts are one attack.
func forgedSYN(at int64, victim, i int) (capture.Record, uint8) {
	frame := make([]byte, 54)
	copy(frame[12:], []byte{8, 0, 0x45, 0, 0, 40, 0, 0, 0, 0, 64, packet.TCP})
	random := packet.Mix(uint64(at), uint64(i)<<1|1)
	binary.BigEndian.PutUint32(frame[26:], 11<<24|uint32(random>>40))
	binary.BigEndian.PutUint32(frame[30:], uint32(20<<8+victim)<<16|7)
	copy(frame[34:], []byte{byte(random) | 4, byte(random >> 8), 0, 80, byte(random >> 16), byte(random >> 24), 0, 0, 0, 0, 0, 0, 0x50, packet.SYN, 2, 0})
	r := capture.Record{Data: frame, Time: at, Wire: 60, Link: capture.Ethernet}
	headers, _ := packet.Decode(nil, &r)
	return r, headers[0].Lane
}
