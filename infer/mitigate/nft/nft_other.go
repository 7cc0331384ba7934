//go:build !linux

package nft

import (
	"errors"
	"fmt"

	"weir/infer/mitigate"
)

// A Firewall cannot be opened on this system.
type Firewall struct{ mitigate.NoFirewall }

// Open fails on this system.
func Open([]string) (*Firewall, error) {
	return nil, fmt.Errorf("nftables is %w but on Linux", errors.ErrUnsupported)
}

// Close does nothing.
func (*Firewall) Close() error { return nil }

// Clear has nothing to remove.
func Clear(...string) error { return nil }
