package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"weir/internal/config"
	"weir/internal/progress"
	"weir/internal/version"
)

const maxWorkers = 1024

// globals are the flags that every command takes.
type globals struct {
	workers int
	json    bool
}

func newRoot() *cobra.Command {
	g := &globals{}
	root := &cobra.Command{
		Use:   "weir",
		Short: "Turn packets into labeled datasets, models and DDoS verdicts",
		Example: `  weir demo
  weir extract capture.pcap -o dataset --labels schedule.csv
  weir train dataset -o model.onnx
  weir detect capture.pcap --model model.onnx`,
		Version:       version.Number,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.Apply(cmd); err != nil {
				return err
			}
			logs := cmd.ErrOrStderr()
			if progress.IsTerminal(logs) {
				logs = progress.Above(logs)
			}
			slog.SetDefault(slog.New(slog.NewTextHandler(logs, nil)))
			if g.workers < 1 || g.workers > maxWorkers {
				return fmt.Errorf("--workers is %d, and must be between 1 and %d", g.workers, maxWorkers)
			}
			return nil
		},
	}
	flags := root.PersistentFlags()
	flags.String(config.Flag, "", "YAML `file` of flag values; WEIR_* variables and flags override it")
	flags.IntVar(&g.workers, "workers", runtime.GOMAXPROCS(0), "threads of work; results do not depend on it")
	flags.BoolVar(&g.json, "json", false, "print the summary as JSON")
	for _, command := range []func(*globals) *cobra.Command{
		// One a line, by name.
		alertsCommand,
		archiveCommand,
		brokerCommand,
		calibrateCommand,
		captureCommand,
		datasetCommand,
		demoCommand,
		detectCommand,
		evaluateCommand,
		labelCommand,
		mitigateCommand,
		modelCommand,
		extractCommand,
		indexCommand,
		inspectCommand,
		packetsCommand,
		replayCommand,
		simulateCommand,
		trainCommand,
	} {
		root.AddCommand(command(g))
	}
	reword(root)
	return root
}

// reword puts the errors of cobra and the standard library in users' terms, for
// cmd and the commands below it.
func reword(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		reword(sub)
	}
	if cmd.HasSubCommands() {
		return
	}
	check, run := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w; usage: %s %s", err, cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one has been explained
			return fmt.Errorf("%s: %w", e.Path, e.Err)
		} else if errors.Is(err, context.Canceled) && cmd.Context().Err() != nil {
			return errors.New(strings.ReplaceAll(err.Error(), context.Canceled.Error(), "interrupted"))
		}
		return err
	}
}

// summarize ends a command: with value as JSON on stdout under --json, and
// otherwise with text on stderr.
func (g *globals) summarize(cmd *cobra.Command, value any, text string) error {
	if g.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
	}
	_, err := fmt.Fprintln(cmd.ErrOrStderr(), text)
	return err
}
