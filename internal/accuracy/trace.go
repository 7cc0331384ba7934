// Package accuracy measures a detector: on public captures and variants of
// them, and on simulated networks that the default model has not learnt from.
package accuracy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"

	"weir/capture"
	"weir/capture/files"
	"weir/capture/packet"
)

// A Trace is the IP packets of a small capture, in memory. Its methods return changed copies.
type Trace []Frame

// A Frame is a record with the tuple of its outermost header.
type Frame struct {
	capture.Record
	packet.Tuple
}

// Load reads a capture.
func Load(ctx context.Context, path string) (Trace, error) {
	src, err := files.Open(path)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	var trace Trace
	for {
		chunk, err := src.Next(ctx)
		if errors.Is(err, io.EOF) {
			return trace, nil
		}
		if err != nil {
			return nil, err
		}
		for _, rec := range chunk.Records {
			if headers, _ := packet.Decode(nil, &rec); len(headers) > 0 {
				rec.Data = bytes.Clone(rec.Data)
				trace = append(trace, Frame{rec, headers[0].Tuple})
			}
		}
	}
}

// Source returns the trace as a stream.
func (t Trace) Source() capture.Source { return capture.NewClock(&t) }

// Read implements capture.Reader, and uses the trace up.
func (t *Trace) Read(_ context.Context, b *capture.Block) error {
	n := min(len(*t), 4096)
	b.Records = b.Records[:0]
	for _, f := range (*t)[:n] {
		b.Records = append(b.Records, f.Record)
	}
	if *t = (*t)[n:]; n == 0 {
		return io.EOF
	}
	return nil
}

func (t Trace) where(keep func(*Frame) bool) Trace {
	return slices.DeleteFunc(slices.Clone(t), func(f Frame) bool { return !keep(&f) })
}

// OneSide keeps what the first sender of each conversation sent, or what the other did.
func (t Trace) OneSide(first bool) Trace {
	began := map[packet.Tuple]bool{}
	return t.where(func(f *Frame) bool {
		if !began[f.Reverse()] {
			began[f.Tuple] = true
		}
		return began[f.Tuple] == first
	})
}

// OneWay keeps what went to an address, or what did not.
func (t Trace) OneWay(to netip.Addr, inbound bool) Trace {
	return t.where(func(f *Frame) bool { return (f.Dst.IP() == to) == inbound })
}

// Busiest returns the address that got the most packets, and the time of the middle one.
func (t Trace) Busiest(only4 bool) (addr netip.Addr, middle int64) {
	times := map[packet.Addr][]int64{}
	var top []int64
	for _, f := range t {
		if only4 && !f.Dst.Is4() {
			continue
		}
		if times[f.Dst] = append(times[f.Dst], f.Time); len(times[f.Dst]) > len(top) {
			top = times[f.Dst]
			addr, middle = f.Dst.IP(), top[len(top)/2]
		}
	}
	return addr, middle
}

// Faster divides all gaps by a factor.
func (t Trace) Faster(factor int64) Trace {
	faster := slices.Clone(t)
	for i := range faster {
		faster[i].Time = t[0].Time + (t[i].Time-t[0].Time)/factor
	}
	return faster
}

// Into gives an attack's IPv4 victim another address, and merges it into other traffic from the given time.
func (t Trace) Into(other Trace, victim, to netip.Addr, at int64) Trace {
	merged, old := slices.Clone(other), packet.AddrOf(victim)
	for _, f := range t {
		before := append(f.Src.IP().AsSlice(), f.Dst.IP().AsSlice()...)
		for _, a := range []*packet.Addr{&f.Src, &f.Dst} {
			if *a == old {
				*a = packet.AddrOf(to)
			}
		}
		// The pair of addresses is found under any link layer. Weir reads no checksums.
		f.Data = bytes.Replace(f.Data, before, append(f.Src.IP().AsSlice(), f.Dst.IP().AsSlice()...), 1)
		f.Time += at - t[0].Time
		merged = append(merged, f)
	}
	slices.SortStableFunc(merged, func(a, b Frame) int { return cmp.Compare(a.Time, b.Time) })
	return merged
}
