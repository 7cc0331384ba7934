package heap

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// PreferHugePages marks the next so many bytes of heap as wanting huge pages. Tables are
// read at random, and with small pages most reads also miss the TLB.
//
// Many systems give huge pages only on request, and Go makes none. So this
// reserves address space without touching it, marks it, and hands it back to the
// allocator, which uses it next.
func PreferHugePages(bytes int) {
	for _, piece := range reserve(bytes) {
		_ = unix.Madvise(piece, unix.MADV_HUGEPAGE)
	}
	runtime.GC()
}
