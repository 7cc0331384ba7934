package live

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	bpflink "github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"weir/capture"
)

// An entry precedes each frame in the ring.
type entry struct {
	time         uint64 // on the monotonic clock
	wire, length uint32
	protocol     [2]byte // of a tag that is not in the frame; zero if there is none
	control      uint16
	hook         uint32
}

// A bpfRing is the BPF ring buffer that an interface's programs write to. The
// kernel detaches them when the process's descriptors close, however it ends.
type bpfRing struct {
	held               []io.Closer
	lost               *ebpf.Map
	consumer, producer []byte // pages that start with a position; the producer's has the data after it, mapped twice
	size, next         uint64
	boot               int64 // the wall clock's time at the monotonic one's zero
	dropped            int64

	records []capture.Record
	places  []place
	tags    tagger
}

// A place is where a record starts in the ring.
type place struct {
	at       uint64
	untagged bool // XDP saw it, and no note has yet
}

func (s *Source) openXDP(d *device) (_ []ring, err error) {
	if !d.ethernet {
		return nil, fmt.Errorf("XDP is %w without Ethernet; use --backend afpacket", errors.ErrUnsupported)
	}
	if s.filter == nil {
		s.filter, err = ebpf.NewMap(&ebpf.MapSpec{Name: "weir_filter", Type: ebpf.ProgramArray, KeySize: 4, ValueSize: 4, MaxEntries: 1})
	}
	r := &bpfRing{size: 1 << (bits.Len64(uint64(s.options.Ring)) - 1), tags: tagger{snaplen: s.options.Snaplen}}
	if err == nil {
		err = r.attach(d, s.filter)
	}
	_, refused := errors.AsType[*ebpf.VerifierError](err)
	switch {
	case errors.Is(err, unix.EBUSY) || errors.Is(err, unix.EEXIST):
		err = errors.New("it has an XDP program already, and can have only one; stop what attached that, or use --backend afpacket")
	case refused || errors.Is(err, ebpf.ErrNotSupported) || errors.Is(err, unix.ENOSYS):
		err = fmt.Errorf("the xdp back end is %w by this kernel (%s); it needs Linux 6.6 with BPF, so use --backend afpacket", errors.ErrUnsupported, err.Error())
	}
	return []ring{r}, err
}

func (r *bpfRing) attach(d *device, filter *ebpf.Map) error {
	buffer, err := ebpf.NewMap(&ebpf.MapSpec{Name: "weir_packets", Type: ebpf.RingBuf, MaxEntries: uint32(r.size)})
	if err != nil {
		return err
	}
	r.held = append(r.held, buffer)
	if r.lost, err = ebpf.NewMap(&ebpf.MapSpec{Name: "weir_drops", Type: ebpf.Array, KeySize: 4, ValueSize: 8, MaxEntries: 1}); err != nil {
		return err
	}
	r.held = append(r.held, r.lost)
	page := os.Getpagesize()
	if r.consumer, err = unix.Mmap(buffer.FD(), 0, page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
		return err
	}
	if r.producer, err = unix.Mmap(buffer.FD(), int64(page), page+2*int(r.size), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return err
	}
	for _, hook := range []int32{arriving, noting, leaving} {
		if hook == leaving && d.loopback { // where each packet both leaves and arrives
			continue
		}
		spec := recorder(hook, r.tags.snaplen, buffer, r.lost, filter)
		program, err := ebpf.NewProgram(spec)
		if err != nil {
			return err
		}
		r.held = append(r.held, program)
		var attached bpflink.Link
		if hook != arriving {
			attached, err = bpflink.AttachTCX(bpflink.TCXOptions{Interface: d.index, Program: program, Attach: spec.AttachType, Anchor: bpflink.Head()})
		} else if attached, err = bpflink.AttachXDP(bpflink.XDPOptions{Interface: d.index, Program: program}); err != nil {
			// Some drivers refuse for their MTU or their number of queues.
			attached, err = bpflink.AttachXDP(bpflink.XDPOptions{Interface: d.index, Program: program, Flags: bpflink.XDPGenericMode})
		}
		if err != nil {
			return err
		}
		r.held = append(r.held, attached)
	}
	return nil
}

func position(page []byte) *uint64 { return (*uint64)(unsafe.Pointer(&page[0])) }

// batch is the most frames that pass XDP before the first of them reaches TC.
const batch = 256

func (r *bpfRing) read(now int64) ([]capture.Record, int64, error) {
	atomic.StoreUint64(position(r.consumer), r.next)
	r.records, r.places = r.records[:0], r.places[:0]
	r.tags.reset()
	r.setBoot()
	data, end := r.producer[os.Getpagesize():], atomic.LoadUint64(position(r.producer))
	for start := r.next; r.next < end && len(r.records) < run+batch && r.next-start < r.size/4; {
		slot := data[r.next&(r.size-1):]
		size := atomic.LoadUint32((*uint32)(unsafe.Pointer(&slot[0])))
		if size&unix.BPF_RINGBUF_BUSY_BIT != 0 {
			break
		}
		r.add(slot[unix.BPF_RINGBUF_HDR_SZ:][:size])
		r.next += unix.BPF_RINGBUF_HDR_SZ + uint64(size+7)&^7
	}
	horizon := now
	if r.next < end {
		horizon = 0
	}
	// The newest frames stay in the ring, since their notes may be still to come.
	n := min(len(r.records), run)
	for n > 0 && r.records[n-1].Time > now-int64(inFlight) && r.records[n-1].Time < now+int64(capture.Step) {
		n--
	}
	if n < len(r.records) {
		r.next, horizon = r.places[n].at, r.records[n].Time
	}
	return r.records[:n], horizon, nil
}

// Monotonic reads the clock that BPF programs have, in nanoseconds.
func Monotonic() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // every Linux has it
	return t.Nano()
}

// setBoot ignores the noise of reading two clocks, and follows a clock that was set.
func (r *bpfRing) setBoot() {
	before := time.Now()
	boot, took := before.UnixNano()-Monotonic(), time.Since(before)
	if time.Duration(boot-r.boot).Abs() > 2*took+10*time.Microsecond {
		r.boot = boot + int64(took/2)
	}
}

func (r *bpfRing) add(slot []byte) {
	e := (*entry)(unsafe.Pointer(&slot[0]))
	record := capture.Record{Data: slot[unsafe.Sizeof(*e):][:e.length], Time: r.boot + int64(e.time), Wire: e.wire, Link: capture.Ethernet}
	protocol := uint16(e.protocol[0])<<8 | uint16(e.protocol[1])
	if e.hook == noting {
		r.note(record, protocol, e.control)
		return
	}
	if protocol != 0 {
		r.tags.restore(&record, protocol, e.control)
	}
	r.records, r.places = append(r.records, record), append(r.places, place{r.next, e.hook == arriving})
}

// note tags the latest frames that are like one which has reached TC. Its Wire is
// how many segments were merged into it. Frames that XDP saw with the tag stay as they are.
func (r *bpfRing) note(bare capture.Record, protocol, control uint16) {
	left, tagged := max(bare.Wire, 1), bare
	r.tags.restore(&tagged, protocol, control)
	for i := len(r.records) - 1; i >= max(len(r.records)-batch, 0) && left > 0; i-- {
		record := &r.records[i]
		if stripped := alike(record.Data, bare.Data, 0); r.places[i].untagged && (stripped || alike(record.Data, tagged.Data, tagSize)) {
			if r.places[i].untagged, left = false, left-1; stripped {
				r.tags.restore(record, protocol, control)
			}
		}
	}
}

// alike compares the link headers, and a part of the IP addresses, which merging leaves alone.
func alike(a, b []byte, tag int) bool {
	header, from, to := macs+2+tag, 26+tag, 34+tag
	return min(len(a), len(b)) >= to && bytes.Equal(a[:header], b[:header]) && bytes.Equal(a[from:to], b[from:to])
}

func (r *bpfRing) drops() int64 {
	before := r.dropped
	if r.lost != nil {
		_ = r.lost.Lookup(uint32(0), &r.dropped) // an array has every key
	}
	return r.dropped - before
}

func (r *bpfRing) close() {
	_, _ = unix.Munmap(r.consumer), unix.Munmap(r.producer)
	for _, c := range r.held {
		_ = c.Close()
	}
}
