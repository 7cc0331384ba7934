package main

import (
	"os"

	"github.com/spf13/cobra"

	"weir/internal/bench"
)

func scoreCommand(s *bench.Setup) *cobra.Command {
	var library string
	cmd := &cobra.Command{
		Use:     "score",
		Short:   "Time the built-in tree evaluator beside ONNX Runtime",
		Example: "  weir-bench score --onnxruntime /usr/local/lib/libonnxruntime.so",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return s.Score(cmd.Context(), cmd.OutOrStdout(), library) },
	}
	cmd.Flags().StringVar(&library, "onnxruntime", os.Getenv("WEIR_ONNXRUNTIME"), "ONNX Runtime's shared `library`")
	return cmd
}
