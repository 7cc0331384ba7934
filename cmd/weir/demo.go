package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"weir/infer/alert"
	"weir/internal/broker"
	"weir/internal/kafka"
	"weir/internal/store"
)

func demoCommand(g *globals) *cobra.Command {
	var keep string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Go from simulated packets to a dataset, a model and alerts on Kafka",
		Long: `Simulate traffic, build a dataset, train a model, replay other traffic through an
embedded broker, and show the alerts that come back from the topic. Each step is
a weir command, and is shown as you would type it.`,
		Example: `  weir demo
  weir demo --keep tour`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			dir := keep
			if dir == "" {
				dir, err = os.MkdirTemp("", "weir-demo-")
				defer os.RemoveAll(dir)
			} else if err = store.Vacant(store.Local, dir, false); err == nil {
				err = os.Mkdir(dir, 0o777)
			}
			if err != nil {
				return err
			}
			// The commands that are shown then have short paths.
			if back, err := os.Getwd(); err == nil {
				defer os.Chdir(back) //nolint:errcheck // only so that Windows lets the folder go
			}
			if err := os.Chdir(dir); err != nil {
				return err
			}
			return demo(cmd, g)
		},
	}
	cmd.Flags().StringVar(&keep, "keep", "", "new `folder` in which the captures, dataset and model stay")
	return cmd
}

func demo(cmd *cobra.Command, g *globals) (err error) {
	b, err := broker.Start(broker.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	packets, alerts := b.Location("packets"), b.Location("alerts")
	for i, step := range [][2]string{
		{"Simulate a network with attacks and flash crowds, and their labels", "simulate -o train.pcap --seed 1 --duration 4m"},
		{"Build a labeled Parquet dataset", "extract train.pcap -o dataset --labels train.labels.csv"},
		{"Train a model, as an ONNX file", "train dataset -o model.onnx"},
		{"Simulate traffic that the model has not seen", "simulate -o unseen.pcap --seed 2"},
		{"Send it to Kafka, on a broker like that of: weir broker --listen " + b.Addr(), "replay unseen.pcap --to " + packets},
		{"Judge the topic, and send alerts to another", "detect " + packets + " --until-end --model model.onnx --sink " + alerts},
	} {
		fmt.Fprintf(cmd.ErrOrStderr(), "%d. %s\n$ weir %s\n", i+1, step[0], step[1])
		root := newRoot()
		root.PersistentPreRunE = nil // the user's own config is not for simulated traffic
		root.SetArgs(append(strings.Fields(step[1]), "--workers", strconv.Itoa(g.workers)))
		if err := root.ExecuteContext(cmd.Context()); err != nil {
			return err
		}
		if cmd.Context().Err() != nil {
			return errors.New("the demo was interrupted")
		}
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "7. Read the alerts back from %s\n", alerts)
	format := alert.Table()
	if g.json {
		format = alert.JSON
	}
	return showAlerts(cmd, alerts, format, cmd.OutOrStdout())
}

func showAlerts(cmd *cobra.Command, topic string, format alert.Format, w io.Writer) error {
	at, err := kafka.Parse(topic)
	if err != nil {
		return err
	}
	return kafka.Read(cmd.Context(), at, false, func(message []byte) error {
		var a alert.Alert
		if err := json.Unmarshal(message, &a); err != nil {
			return err
		}
		text, err := format(&a)
		if err == nil {
			_, err = fmt.Fprintf(w, "%s\n", text)
		}
		return err
	})
}
