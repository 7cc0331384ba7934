package models

import (
	_ "embed" // for the default model
	"fmt"
)

//go:generate go run ../internal/corpus/rebuild default.onnx

//go:embed default.onnx
var defaultModel []byte

// Default returns the built-in DDoS detector, which reads the windows view and
// has learnt from simulated traffic alone.
func Default() (*Model, error) {
	model, err := Parse(defaultModel)
	if err != nil {
		return nil, fmt.Errorf("the default model: %w", err)
	}
	return model, nil
}
