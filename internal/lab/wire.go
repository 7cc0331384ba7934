//go:build linux

package lab

import (
	"context"
	"encoding/binary"
	"net"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"weir/capture"
	"weir/capture/live"
)

// A Wire is a packet socket on an interface of a host.
type Wire struct {
	socket  int
	counted int64
}

// Wire returns a socket that sends frames, and counts those that a filter passes.
func (h *Host) Wire(name string, filter ...bpf.Instruction) (*Wire, error) {
	w := &Wire{}
	return w, h.Do(func() error {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return err
		}
		if w.socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0); err != nil {
			return err
		}
		address := &unix.SockaddrLinklayer{Ifindex: device.Index}
		if len(filter) > 0 {
			if err := live.SetFilter(w.socket, filter...); err != nil {
				return err
			}
			address.Protocol = binary.NativeEndian.Uint16([]byte{0, unix.ETH_P_ALL})
		}
		return unix.Bind(w.socket, address)
	})
}

// Count returns the frames that the filter has passed. Nothing reads them, and the kernel counts them all the same.
func (w *Wire) Count() int64 {
	stats, _ := unix.GetsockoptTpacketStats(w.socket, unix.SOL_PACKET, unix.PACKET_STATISTICS) // the socket is open
	w.counted += int64(stats.Packets)
	return w.counted
}

// Sent is the account of a burst.
type Sent struct {
	First   time.Time
	Packets int64
	Took    time.Duration
	// CPU is the sending thread's. On a veth pair it includes the receiving side's work in the kernel.
	CPU time.Duration
}

// Send sends count frames from a list, over again if need be, at a rate a second or if
// that is 0 at once. A frame that was cut is filled up to its length on the wire.
func (w *Wire) Send(ctx context.Context, frames []capture.Record, count int64, rate float64) (Sent, error) {
	const burst = 64
	var (
		zeros    = make([]byte, 1<<16)
		parts    [burst][2]unix.Iovec
		messages [burst]struct {
			unix.Msghdr
			sent uint32
		}
	)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	s, before := Sent{First: time.Now()}, CPUTime(unix.CLOCK_THREAD_CPUTIME_ID)
	for s.Packets < count && ctx.Err() == nil {
		n := min(count-s.Packets, burst)
		if rate > 0 {
			n = min(n, int64(time.Since(s.First).Seconds()*rate)+1-s.Packets)
		}
		if n <= 0 || n < min(count-s.Packets, burst, int64(rate/4000)) {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 250_000}, nil) // Go's own sleep takes a millisecond
			continue
		}
		for i := range n {
			frame, part := &frames[(s.Packets+i)%int64(len(frames))], &parts[i]
			part[0].Base, part[1].Base, messages[i].Iov = &frame.Data[0], &zeros[0], &part[0]
			part[0].SetLen(len(frame.Data))
			part[1].SetLen(min(max(int(frame.Wire)-len(frame.Data), 0), len(zeros)))
			messages[i].SetIovlen(len(part))
		}
		sent, _, errno := unix.Syscall6(unix.SYS_SENDMMSG, uintptr(w.socket), uintptr(unsafe.Pointer(&messages)), uintptr(n), 0, 0, 0)
		if errno == 0 {
			s.Packets += int64(sent)
		} else if errno != unix.ENOBUFS && errno != unix.EINTR {
			return s, errno
		}
	}
	s.Took, s.CPU = time.Since(s.First), CPUTime(unix.CLOCK_THREAD_CPUTIME_ID)-before
	return s, ctx.Err()
}

// CPUTime reads a processor-time clock. It is 0 if the clock's process has gone.
func CPUTime(clock int32) time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(clock, &t)
	return time.Duration(t.Nano())
}

// Close closes the socket.
func (w *Wire) Close() { _ = unix.Close(w.socket) }
