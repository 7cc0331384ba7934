package corpus_test

import (
	"bytes"
	"testing"

	"weir/internal/corpus"
)

func TestTheModelDoesNotDependOnWorkers(t *testing.T) {
	all := [...]float64{0.2, 1, 1}
	stages := []corpus.Stage{{Networks: 3, Sample: all, Rounds: 5}, {Networks: 1, Sample: all, Rounds: 5}}
	var files [][]byte
	for _, workers := range []int{1, 3} {
		model, err := corpus.Fit(t.Context(), stages, workers, func(string) {})
		if err != nil {
			t.Fatal(err)
		}
		if rows := model.Card.Training.Rows; rows["benign"] == 0 || rows["ddos"] == 0 {
			t.Fatalf("it learnt from %v", rows)
		}
		files = append(files, model.Bytes)
	}
	if !bytes.Equal(files[0], files[1]) {
		t.Error("one worker and three wrote different files")
	}
}
