package sink

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// reserve fails if the disk has no room for an empty file's first block.
func reserve(f *os.File) error {
	if err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, 1); errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return &fs.PathError{Op: "write", Path: f.Name(), Err: err}
	}
	return nil
}

// unacknowledged counts the bytes that the peer's TCP has not confirmed.
func unacknowledged(conn *net.TCPConn) (bytes int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	if closed := raw.Control(func(fd uintptr) { bytes, err = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) }); closed != nil {
		return 0, closed
	}
	return bytes, err
}

// detach keeps the terminal's Ctrl-C from a program, and makes a timeout end its children too.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return unix.Kill(-cmd.Process.Pid, unix.SIGKILL) }
}
