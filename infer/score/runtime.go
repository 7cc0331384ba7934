//go:build cgo

package score

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	ort "github.com/yalue/onnxruntime_go"

	"weir/features/column"
	"weir/models"
)

// runRows is how many rows go to ONNX Runtime in one call, at most.
const runRows = 4096

var loading sync.Mutex

// loadLibrary starts ONNX Runtime, once a process.
func loadLibrary(path string) error {
	loading.Lock()
	defer loading.Unlock()
	if ort.IsInitialized() {
		return nil
	}
	// Newer releases read this as they start, before they can be told.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil {
		return err
	}
	names := []string{path}
	switch {
	case path != "":
	case runtime.GOOS == "windows":
		names = []string{"onnxruntime.dll"}
	case runtime.GOOS == "darwin":
		names = []string{"libonnxruntime.dylib", "/opt/homebrew/lib/libonnxruntime.dylib"}
	default:
		names = []string{"libonnxruntime.so.1", "libonnxruntime.so"}
	}
	var err error
	for _, name := range names {
		ort.SetSharedLibraryPath(name)
		if err = ort.InitializeEnvironment(ort.WithLogLevelFatal()); err == nil {
			return ort.DisableTelemetry()
		}
	}
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	return fmt.Errorf("the model needs ONNX Runtime 1.24 or later; install it (pip install onnxruntime) "+
		"and name its libonnxruntime with --onnxruntime or WEIR_ONNXRUNTIME (%w)", err)
}

// A session runs a graph on ONNX Runtime.
type session struct {
	card    *models.Card
	session *ort.DynamicAdvancedSession
	fixed   int // rows in each call, if the graph was exported for just so many
	matrix  []float32
	row     []float64
}

func newRuntime(model *models.Model, library string) (engine, error) {
	if model.Input.Shape[0] > runRows {
		return nil, fmt.Errorf("the graph takes exactly %d rows at once; export it for any number of rows", model.Input.Shape[0])
	}
	if err := loadLibrary(library); err != nil {
		return nil, err
	}
	settings, err := ort.NewSessionOptions()
	if err != nil {
		return nil, err
	}
	defer func() { _ = settings.Destroy() }()
	// Callers run a scorer on each of their own threads.
	if err := errors.Join(settings.SetIntraOpNumThreads(1), settings.SetInterOpNumThreads(1)); err != nil {
		return nil, err
	}
	s := &session{card: &model.Card, fixed: int(model.Input.Shape[0]), row: make([]float64, len(model.Card.Classes))}
	s.session, err = ort.NewDynamicAdvancedSessionWithONNXData(model.Bytes, []string{model.Input.Name}, []string{model.Card.Output}, settings)
	if err != nil {
		return nil, refusal(err)
	}
	s.matrix = make([]float32, runRows*len(model.Card.Columns))
	return s, nil
}

func refusal(err error) error {
	return fmt.Errorf("ONNX Runtime cannot run the model: %s", strings.Join(strings.Fields(err.Error()), " "))
}

func (s *session) close() error { return s.session.Destroy() }

func (s *session) run(inputs []*column.Vector, rows int, out []float32) error {
	size := runRows
	if s.fixed > 0 {
		size = s.fixed
	}
	for start := 0; start < rows; start += size {
		n := min(size, rows-start)
		for c, v := range inputs {
			for r := range n {
				s.matrix[r*len(inputs)+c] = v.Number(start + r)
			}
		}
		if err := s.call(max(n, s.fixed), out[start*len(s.row):][:n*len(s.row)]); err != nil {
			return err
		}
	}
	return nil
}

// call runs the matrix's first rows, and converts as many as fit in out.
func (s *session) call(rows int, out []float32) error {
	columns, classes := len(s.card.Columns), len(s.row)
	input, err := ort.NewTensor(ort.NewShape(int64(rows), int64(columns)), s.matrix[:rows*columns])
	if err != nil {
		return refusal(err)
	}
	defer func() { _ = input.Destroy() }()
	outputs := []ort.Value{nil}
	if err := s.session.Run([]ort.Value{input}, outputs); err != nil {
		return refusal(err)
	}
	defer func() { _ = outputs[0].Destroy() }()
	var scores []float32
	if tensor, ok := outputs[0].(*ort.Tensor[float32]); ok {
		scores = tensor.GetData()
	}
	if len(scores) != rows*classes && (len(scores) != rows || classes != 2) {
		return fmt.Errorf("the model gives %d scores for %d rows of %d classes", len(scores), rows, classes)
	}
	row := s.row[:len(scores)/rows]
	for ; len(out) > 0; out, scores = out[classes:], scores[len(row):] {
		for k := range row {
			row[k] = float64(scores[k])
		}
		probabilities(out, row, s.card.Logits)
		for _, p := range out[:classes] {
			if !(p > -0.001 && p < 1.001) {
				return fmt.Errorf("the model gives %v, which is no probability; if its scores are logits, import it with --graph-output logits", p)
			}
		}
	}
	return nil
}
