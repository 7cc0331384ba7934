// Command weir builds DDoS datasets from packets, trains models on them, and
// detects attacks.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"weir/internal/heap"
)

func main() {
	heap.Tune()
	// The first signal lets open files finish, and a later one kills. Programs
	// such as timeout and sudo deliver one signal twice, at once.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(500*time.Millisecond, stop) })
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "weir:", err)
		os.Exit(1)
	}
}
