//go:build !linux

package heap

// PreferHugePages does nothing here.
func PreferHugePages(int) {}
