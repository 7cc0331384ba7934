package site

import (
	"fmt"

	"go4.org/netipx"
)

// Protected returns the operator's addresses, or nil if there are none.
func (s *Site) Protected() *netipx.IPSet { return s.protected }

// ParseList reads addresses as Protect does. It returns nil for no items.
func ParseList(items ...string) (*netipx.IPSet, error) {
	var s Site
	err := s.Protect(items...)
	return s.protected, err
}

// ParseRate reads a rate as a group's min_rate is read. One of the results is 0.
func ParseRate(text string) (packets, bits float64, err error) {
	var g Group
	if g.setRate(text) != nil || g.MinPackets+g.MinBits < 1 {
		return 0, 0, fmt.Errorf("%q is no rate such as 500k pps or 2 Gbit/s", text)
	}
	return g.MinPackets, g.MinBits, nil
}
