package score_test

import (
	"testing"

	"weir/features/column"
	"weir/infer/score"
	"weir/models"
)

func TestExplainCreditsTheColumnsOnARowsPath(t *testing.T) {
	card := models.Card{View: column.Windows, Classes: []string{"benign", "ddos"}, Threshold: 0.5}
	for _, name := range []string{"for", "unused", "against"} {
		card.Columns = append(card.Columns, column.Column{Name: name, Type: column.Float32})
	}
	stump := func(c int32, low, high float32) models.Tree {
		return models.Tree{Nodes: []models.Node{{Column: c, Threshold: 1, Left: 1}, {}, {}}, Width: 1, Values: []float32{0, low, high}}
	}
	model, err := models.New(card, &models.Forest{Base: []float32{0}, Trees: []models.Tree{stump(0, -3, 3), stump(2, 1, -1)}, Logits: true})
	if err != nil {
		t.Fatal(err)
	}
	scorer, err := score.New(model)
	if err != nil {
		t.Fatal(err)
	}
	opaque := *model
	opaque.Forest = nil // as a graph of another kind is explained
	for _, m := range []*models.Model{model, &opaque} {
		if moved, err := score.NewExplainer(m, scorer).Explain([]float32{5, 5, 5}, 1); err != nil || moved[0] <= 0 || moved[1] != 0 || moved[2] >= 0 {
			t.Errorf("got %v, %v", moved, err)
		}
	}
}
