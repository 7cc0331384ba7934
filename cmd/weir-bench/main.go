// Command weir-bench measures Weir beside its peers, in one run on one machine.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	if err := newRoot().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "weir-bench:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	s := &bench.Setup{}
	root := &cobra.Command{
		Use:           "weir-bench",
		Short:         "Measure Weir beside its peers",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&s.Weir, "weir", "", "`path` of the weir binary (default: beside this one, or on PATH)")
	flags.StringVar(&s.Python, "python", "python3", "`interpreter` that has the Python peers")
	flags.StringVar(&s.Dir, "dir", os.TempDir(), "`directory` for inputs and outputs, which are removed afterwards")
	flags.IntVar(&s.Runs, "runs", 5, "runs of each program; the median counts")
	for _, command := range []func(*bench.Setup) *cobra.Command{
		// One a line, by name.
		accuracyCommand,
		decodeCommand,
		extractCommand,
		labelsCommand,
		liveCommand,
		packetsCommand,
		platformCommand,
		scoreCommand,
		trainCommand,
	} {
		root.AddCommand(command(s))
	}
	return root
}
