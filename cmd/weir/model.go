package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"weir/features/column"
	"weir/models"
	"weir/train"
)

func modelCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "model",
		Short: "Import and describe ONNX models",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(modelImportCommand(g), modelShowCommand(g))
	return cmd
}

func modelImportCommand(g *globals) *cobra.Command {
	var foreign train.Foreign
	var out modelOutput
	cmd := &cobra.Command{
		Use:   "import FILE.onnx --features COLUMNS -o FILE.onnx",
		Short: "Bind a model from scikit-learn, LightGBM, XGBoost or PyTorch to Weir's columns",
		Example: `  weir model import lightgbm.onnx -o model.onnx --dataset dataset --features packets_1s,bytes_1s
  weir model import net.onnx -o model.onnx --view flows --features fwd_packets,fwd_bytes --classes benign,syn,udp`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := out.check(); err != nil {
				return err
			}
			model, err := train.Import(args[0], foreign)
			if err != nil {
				return err
			}
			if err := out.write(model); err != nil {
				return err
			}
			return g.summarize(cmd, model.Card, fmt.Sprintf("wrote %s\n%s", out.path, model.Describe(false)))
		},
	}
	out.register(cmd)
	flags := cmd.Flags()
	flags.StringVar((*string)(&foreign.View), "view", string(column.Windows), "`rows` that the model reads: flows or windows")
	flags.StringSliceVar(&foreign.Features, "features", nil, "`columns` that the model reads, in the order of its input")
	flags.StringSliceVar(&foreign.Classes, "classes", nil, "`names` of its classes, in the order of its output (default: its own, or benign,attack)")
	flags.StringVar(&foreign.Dataset, "dataset", "", "`dataset` that it was trained on, whose settings and column definitions it takes")
	flags.Float32Var(&foreign.Threshold, "threshold", 0.5, "summed `probability` of the attack classes that makes a row an attack")
	flags.StringVar((*string)(&foreign.Output), "graph-output", string(models.Guess), "`kind` of scores that the graph gives: auto, probabilities or logits")
	return cmd
}

func modelShowCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use:     "show FILE.onnx",
		Short:   "Print a model's card",
		Example: "  weir model show model.onnx\n  weir model show model.onnx --json | jq -r '.columns[].name'",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			model, err := models.Load(args[0])
			if err != nil {
				return err
			}
			cmd.SetErr(cmd.OutOrStdout()) // the summary is the data
			return g.summarize(cmd, model.Card, model.Describe(true))
		},
	}
}
