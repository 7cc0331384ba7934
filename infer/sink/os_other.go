//go:build !linux

package sink

import (
	"net"
	"os"
	"os/exec"
)

func reserve(*os.File) error                   { return nil }
func unacknowledged(*net.TCPConn) (int, error) { return 0, nil }
func detach(*exec.Cmd)                         {}
