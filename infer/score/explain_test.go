package score_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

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

func TestExplainSharesWhatColumnsDoTogether(t *testing.T) {
	// The leaf of 6 takes all three columns, and the leaf of 2 the first without the second.
	tree := models.Tree{Width: 1, Values: []float32{0, 0, 0, 2, 0, 0, 6}, Nodes: []models.Node{
		{Column: 0, Threshold: 1, Left: 1}, {}, {Column: 1, Threshold: 1, Left: 3}, {}, {Column: 2, Threshold: 1, Left: 5}, {}, {},
	}}
	model := &models.Model{Card: models.Card{Columns: make([]column.Column, 3)}, Forest: &models.Forest{Base: []float32{0}, Trees: []models.Tree{tree}}}
	moved, _ := score.NewExplainer(model, nil).Explain([]float32{5, 5, 5}, 1)
	if diff := cmp.Diff([]float64{3, 1, 2}, moved, cmpopts.EquateApprox(0, 1e-9)); diff != "" {
		t.Error(diff)
	}
}
