//go:build linux || darwin

// Package libpcap loads libpcap at run time, so that the build needs no C.
package libpcap

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	errorBuffer = 256
	noNetmask   = 0 // as tcpdump has for a file
)

// program is struct bpf_program.
type program struct {
	length       uint32
	instructions *bpf.RawInstruction
}

type library struct {
	handle uintptr

	sync.Mutex // the compiler has global state before libpcap 1.8
	fmemopen   func(data *byte, size uintptr, mode string) uintptr
	open       func(file uintptr, message *[errorBuffer]byte) uintptr
	compile    func(handle uintptr, p *program, expression string, optimize int32, netmask uint32) int32
	lastError  func(handle uintptr) string
	free       func(p *program)
	close      func(handle uintptr)
}

var load = sync.OnceValues(func() (*library, error) {
	for _, name := range []string{"libpcap.so.1", "libpcap.so.0.8", "libpcap.so", "libpcap.A.dylib"} {
		handle, err := purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL)
		if err != nil {
			continue
		}
		lib := &library{handle: handle}
		lib.bind(map[string]any{
			"fmemopen": &lib.fmemopen, "pcap_fopen_offline": &lib.open, "pcap_compile": &lib.compile,
			"pcap_geterr": &lib.lastError, "pcap_freecode": &lib.free, "pcap_close": &lib.close,
		})
		return lib, nil
	}
	return nil, errors.New("libpcap is not installed (on Debian: apt install libpcap0.8)")
})

func (l *library) bind(functions map[string]any) {
	for symbol, function := range functions {
		purego.RegisterLibFunc(function, l.handle, symbol)
	}
}

// Compile compiles a tcpdump expression as tcpdump does for a file that starts with header.
func Compile(expression string, header []byte) ([]bpf.RawInstruction, error) {
	lib, err := load()
	if err != nil {
		return nil, err
	}
	lib.Lock()
	defer lib.Unlock()
	var pinner runtime.Pinner
	pinner.Pin(&header[0])
	defer pinner.Unpin()

	file := lib.fmemopen(&header[0], uintptr(len(header)), "r")
	if file == 0 {
		return nil, errors.New("out of memory")
	}
	var message [errorBuffer]byte
	handle := lib.open(file, &message)
	if handle == 0 {
		return nil, errors.New(unix.ByteSliceToString(message[:]))
	}
	defer lib.close(handle)
	var p program
	if lib.compile(handle, &p, expression, 1, noNetmask) != 0 {
		return nil, errors.New(lib.lastError(handle))
	}
	defer lib.free(&p)
	return slices.Clone(unsafe.Slice(p.instructions, p.length)), nil
}
