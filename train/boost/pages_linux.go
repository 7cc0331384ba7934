package boost

import "golang.org/x/sys/unix"

// hugePages asks for them, since a node's rows lie on too many small ones for
// the processor to keep track of. It is only advice.
func hugePages(memory []byte) { _ = unix.Madvise(memory, unix.MADV_HUGEPAGE) }
