// Package heap sets the collector up for a program that fills large tables.
package heap

import (
	"os"
	"runtime/debug"
)

// ballast is never touched, so it takes no memory. It spares a growing heap its first twenty collections.
var ballast []byte //nolint:unused // being reachable is its job

// Tune must be called before the tables are made. Nothing but speed and size depends on it.
func Tune() {
	if os.Getenv("GOGC") != "" {
		return
	}
	// The large tables hold no pointers, so collections are cheap, and the
	// default would let garbage double the memory that --memory allows.
	debug.SetGCPercent(20)
	ballast = make([]byte, 96<<20)
	PreferHugePages(512 << 20)
}
