package bench

import (
	"os"
	"syscall"
)

func peak(p *os.ProcessState) int64 { return int64(p.SysUsage().(*syscall.Rusage).Maxrss) << 10 } //nolint:unconvert // 32 bits on some processors
