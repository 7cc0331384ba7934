//go:build !race

package bench

import (
	"bytes"
	"runtime"
	"testing"

	"weir/internal/testenv"
)

func TestAProgramsPeakMemoryIsNotTheBenchmarks(t *testing.T) {
	const ballast = 256 << 20
	runtime.KeepAlive(bytes.Repeat([]byte{1}, ballast))
	if u, err := run(t.Context(), nil, testenv.Tool(t, "true")); err != nil || u.peak > ballast/2 {
		t.Errorf("true took %d bytes, error %v", u.peak, err)
	}
}
