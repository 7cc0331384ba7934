//go:build !linux

package live

import (
	"errors"
	"fmt"
	"net/netip"
)

type device struct{}

func (*Source) attach(*link) error {
	return fmt.Errorf("capturing is %w but on Linux; pipe packets in with: tcpdump -U -w - | weir ... -", errors.ErrUnsupported)
}

func (*device) up() bool       { return false }
func (*device) replaced() bool { return false }
func (*device) close()         {}

func peers(func(netip.AddrPort)) {}

// Monotonic is 0 where no BPF program runs.
func Monotonic() int64 { return 0 }
