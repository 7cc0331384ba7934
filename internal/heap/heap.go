// Package heap sets the collector up for a program that fills large tables.
// Nothing but speed and size depends on it.
package heap

import (
	"os"
	"runtime/debug"
)

// ballast spares a growing heap its first twenty collections.
var ballast [][]byte

// Tune leaves the collector alone if the user has set it.
func Tune() {
	if os.Getenv("GOGC") == "" {
		ballast = reserve(96 << 20)
		// The large tables hold no pointers, so collections are cheap, and the
		// default would let garbage double the memory that --memory allows.
		debug.SetGCPercent(20)
	}
}

// ExpectGarbage is for a program whose input is allocated as it comes, as a topic's is.
// It trades about 100 MB for a fifth as many collections.
func ExpectGarbage() {
	if ballast != nil {
		ballast = append(ballast, reserve(512<<20)...)
	}
}

// reserve returns heap that takes no memory, since nothing has touched it. It
// comes in pieces because Go clears a whole allocation if any of it was used before.
func reserve(bytes int) (pieces [][]byte) {
	const piece = 8 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for ; bytes > 0; bytes -= piece {
		pieces = append(pieces, make([]byte, piece))
	}
	return pieces
}
