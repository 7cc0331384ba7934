package evaluate

import (
	"errors"
	"io"
	"slices"

	"weir/datasets"
	"weir/features/column"
	"weir/models"
	"weir/train/corpus"
)

// ErrScores is joined to an error of Options.Scores.
var ErrScores = errors.New("cannot write the scores")

// identifiers returns the columns that say which row is which, of those that
// every dataset has.
func identifiers(c *corpus.Corpus) []column.Column {
	return slices.DeleteFunc(c.Sets[0].Columns(c.View), func(col column.Column) bool {
		return col.Role != column.Identifier && col.Name != "label" || slices.ContainsFunc(c.Sets, func(set *datasets.Dataset) bool {
			return !slices.ContainsFunc(set.Columns(c.View), func(o column.Column) bool { return o.Name == col.Name && o.Type == col.Type })
		})
	})
}

// A scoreFile writes each row's identifiers, verdict and probabilities as CSV.
type scoreFile struct {
	card  *models.Card
	kept  int // columns that come from the dataset
	batch *column.Batch
	write func(*column.Batch) error
}

func newScoreFile(out io.Writer, card *models.Card, kept []column.Column) (f *scoreFile, err error) {
	columns := append(slices.Clone(kept), column.Column{Name: "verdict", Type: column.Text}, column.Column{Name: "score", Type: column.Float32})
	for _, class := range card.Classes {
		columns = append(columns, column.Column{Name: "p_" + class, Type: column.Float32})
	}
	f = &scoreFile{card: card, kept: len(kept), batch: column.NewBatch(columns)}
	f.write, err = datasets.NewCSV(out, columns)
	if err != nil {
		return nil, errors.Join(ErrScores, err)
	}
	return f, nil
}

func (f *scoreFile) add(rows *column.Batch, probabilities []float32) error {
	for i, col := range f.batch.Columns[:f.kept] {
		f.batch.Vectors[i] = rows.Vectors[rows.Index(col.Name)]
	}
	own := f.batch.Vectors[f.kept:]
	for i := range own {
		own[i].Reset()
	}
	for row := range slices.Chunk(probabilities, len(f.card.Classes)) {
		verdict := f.card.Verdict(row)
		own[0].AppendText(f.card.Classes[verdict.Class])
		own[1].Floats = append(own[1].Floats, verdict.Score)
		for k, p := range row {
			own[2+k].Floats = append(own[2+k].Floats, p)
		}
	}
	f.batch.Len = rows.Len
	if err := f.write(f.batch); err != nil {
		return errors.Join(ErrScores, err)
	}
	return nil
}
