package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/internal/kafka"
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
		f, err := os.Open(location)
		if err != nil {
			return err
		}
		defer f.Close()
		in = f
	}
	err := alert.Scan(in, func(text []byte) error {
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		return fn(text)
	})
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		err = fmt.Errorf("%s: %w", location, err)
	}
	return err
}

// hostName is a sensor's name by default. One without a name still works.
func hostName() string {
	name, _ := os.Hostname()
	return name
}
