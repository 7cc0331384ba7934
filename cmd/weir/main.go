// Command weir builds DDoS datasets from packets, trains models on them, and
// detects attacks.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"weir/internal/hugepage"
)

func main() {
	// The large tables hold no pointers, so collections are cheap, and the
	// default would let garbage double the memory that --memory allows.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(40)
	}
	hugepage.Prefer(512 << 20)
	// The first signal lets open files finish; the second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}
