//go:build !cgo

package score

import (
	"errors"

	"weir/models"
)

func newRuntime(*models.Model, string) (engine, error) {
	return nil, errors.New("the model needs ONNX Runtime, which this build of Weir cannot load; build Weir with CGO_ENABLED=1 and a C compiler")
}
