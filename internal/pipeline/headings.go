package pipeline

import (
	"errors"
	"fmt"
	"slices"

	"weir/datasets"
	"weir/features/column"
	"weir/features/flow"
	"weir/label"
)

// headed returns the layout of another program's headings. The columns that the
// labeler reads follow them, and relabel drops those.
func (x *extraction) headed() (*flow.Layout, error) {
	if x.Format != datasets.CSV || x.Columns != nil {
		return nil, errors.New("--headings writes CSV with a fixed set of columns: leave out --format and --columns")
	}
	var needs []string
	if x.Rules != nil {
		needs = x.Rules.Needs(column.Flows)
	}
	layout, err := flow.Headed(x.Headings, needs)
	if err != nil {
		return nil, fmt.Errorf("--headings: %w", err)
	}
	return layout, nil
}

// relabel ends each row with a label as CICFlowMeter's users know it.
func relabel(set string, write func(*column.Batch) error) func(*column.Batch) error {
	heading, kept := column.Column{Name: "Label", Type: column.Text, Role: column.Label}, 0
	if set == flow.CICDDoS2019 {
		heading.Name = " Label"
	}
	for _, h := range flow.Headings {
		if h.In(set) != "" {
			kept++
		}
	}
	var out column.Batch
	var labels column.Vector
	return func(b *column.Batch) error {
		labels.Reset()
		at := b.Index("label")
		for i := range b.Len {
			switch {
			case at < 0:
				labels.AppendText("NeedManualLabel")
			case string(b.Vectors[at].Text(i)) == label.Benign:
				labels.AppendText("BENIGN")
			default:
				labels.AppendText(string(b.Vectors[at].Text(i)))
			}
		}
		if out.Columns == nil {
			out.Columns = append(slices.Clone(b.Columns[:kept]), heading)
		}
		out.Vectors, out.Len = append(append(out.Vectors[:0], b.Vectors[:kept]...), labels), b.Len
		return write(&out)
	}
}
