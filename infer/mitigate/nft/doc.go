// Package nft enforces rules in nftables, in a table named weir and nowhere else.
//
// Each rule is a chain of its own, which matches only while a set holds an element
// with a timeout. So the kernel ends it, and detectors do not disturb each other.
package nft

// MaxAllowed bounds the allowlist, which must fit one netlink message with its rule.
const MaxAllowed = 1000
