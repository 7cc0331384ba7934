//go:build !linux

package boost

func hugePages([]byte) {}
