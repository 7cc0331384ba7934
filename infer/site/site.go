// Package site holds what an operator says about their network: which prefixes
// are theirs, and how named groups of prefixes are treated.
package site

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
)

// A Site is safe for concurrent use. The zero value protects nothing and has no groups.
type Site struct {
	protected *netipx.IPSet
	groups    map[netip.Prefix]*Group
}

// A Group is a named set of prefixes.
type Group struct {
	Name   string
	Ignore bool
	// Sensitivity multiplies the odds that the model gives an attack. 0 means 1.
	Sensitivity float64
	// An incident is reported once it has all of these, in packets and bits a second.
	MinPackets, MinBits float64
}

// String is the same for sites that mean the same.
func (s *Site) String() string {
	var lines []string
	for prefix, g := range s.groups {
		lines = append(lines, fmt.Sprint(prefix, *g))
	}
	if slices.Sort(lines); s.protected != nil {
		lines = append(lines, fmt.Sprint(s.protected.Prefixes()))
	}
	return strings.Join(lines, "\n")
}

// Directed reports whether any prefix is protected, so that traffic has a direction.
func (s *Site) Directed() bool { return s.protected != nil }

// Protects reports whether an address is the operator's.
func (s *Site) Protects(a netip.Addr) bool { return s.protected != nil && s.protected.Contains(a) }

// Touches reports whether any address of p is the operator's.
func (s *Site) Touches(p netip.Prefix) bool {
	return s.protected != nil && s.protected.OverlapsPrefix(p)
}

var noGroup Group

// Group returns the group with the narrowest prefix that holds all of a target,
// or else a nameless one that changes nothing.
func (s *Site) Group(target netip.Prefix) *Group {
	for bits := target.Bits(); bits >= 0 && len(s.groups) > 0; bits-- {
		if g := s.groups[netip.PrefixFrom(target.Addr(), bits).Masked()]; g != nil {
			return g
		}
	}
	return &noGroup
}

// Threshold returns the score from which the group's traffic is an attack, given the model's.
func (g *Group) Threshold(usual float32) float32 {
	if g.Sensitivity == 0 {
		return usual
	}
	return usual / (usual + float32(float32(g.Sensitivity)*(1-usual)))
}
