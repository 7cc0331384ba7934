package libpcap

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const (
	nanoseconds              = 1
	permissionDenied         = -8
	fileHeader, recordHeader = 24, 16
	fileSize                 = 8 << 20
)

// A Handle captures an interface. A call from C into Go for each packet would cost
// more than all that Weir does with it, so libpcap's own pcap_dump is the callback,
// and writes to a file in memory.
type Handle struct {
	*library
	dispatch    func(handle uintptr, count int32, callback, dumper uintptr) int32
	stats       func(handle uintptr, counts *[3]uint32) int32
	flush       func(file uintptr) int32
	tell        func(file uintptr) int
	seek        func(file uintptr, offset int, whence int32) int32
	closeDumper func(dumper uintptr)

	pcap, dump, dumper, file uintptr
	memory                   []byte
	snaplen                  int
	dropped                  uint32
}

// Open starts to capture. The kernel gets a buffer of so many bytes, and hands on packets after the timeout.
func Open(device string, snaplen, buffer int, timeout time.Duration) (*Handle, error) {
	lib, err := load()
	if err != nil {
		return nil, fmt.Errorf("the pcap back end is %w: %w", errors.ErrUnsupported, err)
	}
	h := &Handle{library: lib, snaplen: snaplen}
	if err := h.start(device, buffer, timeout); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

func (h *Handle) start(device string, buffer int, timeout time.Duration) (err error) {
	var (
		message    [errorBuffer]byte
		create     func(device string, message *[errorBuffer]byte) uintptr
		activate   func(handle uintptr) int32
		nonblock   func(handle uintptr, on int32, message *[errorBuffer]byte) int32
		setFilter  func(handle uintptr, p *program) int32
		openDumper func(handle, file uintptr) uintptr
	)
	h.bind(map[string]any{
		"pcap_create": &create, "pcap_activate": &activate, "pcap_setnonblock": &nonblock, "pcap_setfilter": &setFilter, "pcap_dump_fopen": &openDumper,
		"pcap_dispatch": &h.dispatch, "pcap_stats": &h.stats, "pcap_dump_close": &h.closeDumper, "fflush": &h.flush, "ftell": &h.tell, "fseek": &h.seek,
	})
	if h.pcap = create(device, &message); h.pcap == 0 {
		return errors.New(unix.ByteSliceToString(message[:]))
	}
	for setting, value := range map[string]int{"snaplen": h.snaplen, "buffer_size": buffer, "timeout": int(timeout.Milliseconds()), "tstamp_precision": nanoseconds} {
		var set func(handle uintptr, value int32) int32
		h.bind(map[string]any{"pcap_set_" + setting: &set})
		set(h.pcap, int32(value)) // these fail only on an active handle
	}
	if status := activate(h.pcap); status == permissionDenied {
		return os.ErrPermission
	} else if status < 0 || nonblock(h.pcap, 1, &message) < 0 {
		return h.failure()
	}
	// It takes a filter to make the kernel cut the packets.
	h.Lock()
	defer h.Unlock()
	var all program
	if h.compile(h.pcap, &all, "", 1, noNetmask) != 0 {
		return h.failure()
	}
	defer h.free(&all)
	if setFilter(h.pcap, &all) != 0 {
		return h.failure()
	}
	if h.memory, err = unix.Mmap(-1, 0, fileSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS); err != nil {
		return err
	}
	if h.file = h.fmemopen(&h.memory[0], fileSize, "w"); h.file == 0 {
		return unix.ENOMEM
	}
	if h.dumper = openDumper(h.pcap, h.file); h.dumper == 0 {
		return h.failure()
	}
	h.dump, err = purego.Dlsym(h.handle, "pcap_dump")
	return err
}

func (h *Handle) failure() error {
	return errors.New("libpcap: " + cmp.Or(h.lastError(h.pcap), "it gives no reason"))
}

// Read returns a pcap file of up to so many packets, which is valid until the next call. It never waits.
func (h *Handle) Read(most int) ([]byte, error) {
	h.seek(h.file, fileHeader, io.SeekStart)
	size := fileHeader
	for most > 0 {
		room := min((fileSize-size-1)/(recordHeader+h.snaplen), most) // fmemopen ends the data with a zero
		if room == 0 {
			break
		}
		n := h.dispatch(h.pcap, int32(room), h.dump, h.dumper)
		if n < 0 && size == fileHeader {
			return nil, h.failure()
		} else if n <= 0 {
			break
		}
		most, size = most-int(n), h.tell(h.file)
	}
	h.flush(h.file)
	return h.memory[:size], nil
}

// Drops returns the packets that the kernel has dropped since the last call.
func (h *Handle) Drops() int64 {
	var counts [3]uint32 // received, dropped, and dropped by the interface
	if h.stats(h.pcap, &counts) != 0 {
		return 0
	}
	since := counts[1] - h.dropped
	h.dropped = counts[1]
	return int64(since)
}

// Close ends the capture.
func (h *Handle) Close() {
	if h.dumper != 0 {
		h.closeDumper(h.dumper)
	}
	if h.pcap != 0 {
		h.close(h.pcap)
	}
	_ = unix.Munmap(h.memory)
}
