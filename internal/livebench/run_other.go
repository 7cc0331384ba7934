//go:build !linux

package livebench

import (
	"context"
	"errors"
	"io"

	"weir/internal/bench"
)

// Run fails on this system.
func Run(context.Context, *bench.Setup, Options, io.Writer) error {
	return errors.New("the live benchmark needs Linux")
}
