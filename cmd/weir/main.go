// Command weir builds DDoS datasets from packets, trains models on them, and
// detects attacks.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"weir/internal/heap"
)

func main() {
	heap.Tune()
	// The first signal lets open files finish; the second one kills.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}
