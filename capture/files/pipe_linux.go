package files

import (
	"os"

	"golang.org/x/sys/unix"
)

// widen gives a pipe the largest buffer that needs no privilege, which saves
// most of the switches between its writer and us. Other files refuse it.
func widen(pipe *os.File) {
	if conn, err := pipe.SyscallConn(); err == nil {
		_ = conn.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
