package models_test

import (
	"fmt"
	"log"
	"slices"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
)

func ExampleLoad() {
	var batch *column.Batch // rows from a dataset's Scan, or from extraction
	model, err := models.Load("model.onnx")
	if err != nil {
		log.Fatal(err)
	}
	scorer, err := score.New(model)
	if err != nil {
		log.Fatal(err)
	}
	probabilities, err := scorer.Score(batch)
	if err != nil {
		log.Fatal(err)
	}
	for row := range slices.Chunk(probabilities, len(model.Card.Classes)) {
		verdict := model.Card.Verdict(row)
		fmt.Println(model.Card.Classes[verdict.Class], verdict.Score)
	}
}
