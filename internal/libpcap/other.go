//go:build !linux && !darwin

package libpcap

import (
	"errors"

	"golang.org/x/net/bpf"
)

// Compile fails on this system.
func Compile(string, []byte) ([]bpf.RawInstruction, error) {
	return nil, errors.New("libpcap is loaded only on Linux and macOS")
}
