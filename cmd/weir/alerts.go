package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"weir/capture/files"
	"weir/infer/alert"
	"weir/internal/kafka"
	"weir/internal/store"
)

func alertsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alerts",
		Short: "Test sinks, forward alerts to them, and turn reviewed alerts into labels",
		Example: `  weir alerts test --sink syslog+tls://siem.example.net:6514
  weir alerts forward kafka://127.0.0.1:9092/alerts --sink elastic+https://es.example.net:9200/weir-alerts
  weir alerts label alerts.jsonl --confirm all --reject 9d1c07e2b6a84f30c5e1 -o reviewed.csv`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(alertsForwardCommand(g), alertsLabelCommand(g), alertsProbeCommand(g))
	return cmd
}

func someAlerts(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return errors.New("name the alerts: files, - or kafka://HOST:PORT/TOPIC")
	}
	return nil
}

// scanAlerts calls fn with the text of each alert that a file, stdin or a topic holds now.
func scanAlerts(cmd *cobra.Command, location string, fn func(text []byte) error) error {
	if kafka.IsLocation(location) {
		at, err := kafka.Parse(location)
		if err != nil {
			return err
		}
		return kafka.Read(cmd.Context(), at, false, fn)
	}
	in := cmd.InOrStdin()
	if location != "-" {
		f, err := store.Anywhere.Open(location)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	// A signal must also end the wait for a quiet pipe, or what is queued would never be saved.
	r, w := io.Pipe()
	defer r.Close()
	interrupted := errors.New("interrupted")
	defer context.AfterFunc(cmd.Context(), func() { w.CloseWithError(interrupted) })()
	go func() {
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	err := alert.Scan(r, func(text []byte) error {
		if cmd.Context().Err() != nil { // the text may be cut short
			return interrupted
		}
		return fn(text)
	})
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		err = files.Named(location, err)
	}
	return err
}

// inputName leaves out a topic's options.
func inputName(location string) string {
	name, _, _ := strings.Cut(location, "?")
	return name
}

// hostName is a sensor's name by default. One without a name still works.
func hostName() string {
	name, _ := os.Hostname()
	return name
}
