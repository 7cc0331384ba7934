package datasets

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"weir/datasets/internal/parquetfile"
	"weir/datasets/internal/vector"
	"weir/features/column"
)

// A Part is the share of a view's rows that one goroutine writes. Its first
// batch, even an empty one, makes its file and fixes its columns.
type Part struct {
	writer *Writer
	view   column.View
	name   string

	file    io.WriteCloser
	encoder interface {
		Write(*column.Batch) error
		Close() error
	}
	err     error // the first, which Commit must not miss
	columns []column.Column
	label   int // the position of the label column, or -1
	rows    int64
	classes map[string]*int64
}

// Write adds a batch's rows.
func (p *Part) Write(b *column.Batch) error {
	if p.err == nil {
		p.err = p.writer.stage.Explain(p.write(b))
	}
	return p.err
}

func (p *Part) write(b *column.Batch) error {
	if p.columns == nil {
		if err := p.open(b.Columns); err != nil {
			return err
		}
	}
	if p.file == nil || len(b.Columns) != len(p.columns) {
		return fmt.Errorf("%s is closed, or has other columns", p.name)
	}
	p.rows += int64(b.Len)
	if p.label >= 0 {
		p.countClasses(&b.Vectors[p.label], b.Len)
	}
	return p.encoder.Write(b)
}

func (p *Part) open(columns []column.Column) error {
	metadata, err := json.Marshal(fileMetadata{Version, p.view, p.writer.options.Pinned(p.view), columns})
	if err != nil {
		return err
	}
	file, err := p.writer.stage.Create(p.name)
	if err != nil {
		return err
	}
	p.file, p.columns, p.classes = file, slices.Clone(columns), map[string]*int64{}
	p.label = slices.IndexFunc(columns, func(c column.Column) bool {
		// CICFlowMeter's headings have "Label" and " Label".
		return c.Type == column.Text && strings.EqualFold(strings.TrimSpace(c.Name), "label")
	})
	if p.writer.options.Format == CSV {
		p.encoder = &csvWriter{out: file}
	} else {
		p.encoder = parquetfile.NewWriter(file, p.columns, map[string]string{metadataKey: string(metadata)})
	}
	return nil
}

func (p *Part) countClasses(labels *column.Vector, rows int) {
	for row := 0; row < rows; {
		count := p.classes[string(labels.Text(row))]
		if count == nil {
			count = new(int64)
			p.classes[string(labels.Text(row))] = count
		}
		n := vector.Run(labels, row)
		*count += int64(n)
		row += n
	}
}

// Close finishes the part's file. Commit does it for parts that are still open.
func (p *Part) Close() error {
	if p.file == nil {
		return p.err
	}
	if p.err == nil {
		p.err = p.writer.stage.Explain(p.encoder.Close())
	}
	if err := p.file.Close(); p.err == nil {
		p.err = p.writer.stage.Explain(err)
	}
	p.file, p.encoder = nil, nil
	return p.err
}
