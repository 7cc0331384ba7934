package bench

import (
	"os"
	"runtime/debug"
	"syscall"
)

// forgetPeak lowers this process's peak memory to what it needs now, since a
// child's peak starts at its parent's.
func forgetPeak() {
	debug.FreeOSMemory()
	_ = os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) // at worst the figures are too high
}

func peak(p *os.ProcessState) int64 { return int64(p.SysUsage().(*syscall.Rusage).Maxrss) << 10 } //nolint:unconvert // 32 bits on some processors
