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
// allocator, which uses it next. Nothing but speed depends on that.
func PreferHugePages(bytes int) {
	_ = unix.Madvise(make([]byte, bytes), unix.MADV_HUGEPAGE)
	runtime.GC()
}
