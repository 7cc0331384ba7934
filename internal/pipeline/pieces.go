package pipeline

import (
	"encoding/json"

	"weir/datasets"
	"weir/features/column"
)

// pieces cuts one half's rows into the pieces of a growing dataset. A nil one has no rows.
type pieces struct {
	x       extraction
	dataset *datasets.Growing
	// nextName is called as each piece begins.
	nextName func() string

	view  column.View
	name  string
	write func(*column.Batch) error // nil between pieces
}

// rows returns the function that takes the half's rows, which are of one view.
func (p *pieces) rows(view column.View) func(*column.Batch) error {
	p.view = view
	return func(b *column.Batch) error {
		if err := p.begin(); err != nil {
			return err
		}
		return p.write(b)
	}
}

func (p *pieces) begin() (err error) {
	if p.write != nil {
		return nil
	}
	p.name = p.nextName()
	if p.x.writer, err = p.dataset.Create(p.name, datasets.Options{Format: p.x.Format, Pinned: p.x.Settings.Pinned}); err == nil {
		p.write = p.x.output(p.view, 0)
	}
	return err
}

// showColumns makes a file even if no row comes.
func (p *pieces) showColumns() error {
	if p == nil || p.view == "" {
		return nil
	}
	return p.rows(p.view)(column.NewBatch(p.x.columns[p.view]))
}

// cut ends the piece. Seal finishes it, and may run while the next one is written.
func (p *pieces) cut(account Account) (name string, seal func() error, err error) {
	if p == nil {
		return "", func() error { return nil }, nil
	}
	if err := p.begin(); err != nil {
		return "", nil, err
	}
	p.x.warnOfEvictions(&account)
	m := &datasets.Manifest{Packets: account.Packets, Clock: datasets.Clock(account.Clock), Warnings: account.Warnings, Settings: p.x.Recorded}
	for _, in := range account.Inputs {
		m.Inputs = append(m.Inputs, datasets.Input{Name: in.Name, Format: in.Format, Packets: in.Packets})
	}
	if p.x.Rules != nil {
		m.Rules, err = json.Marshal(p.x.Rules.Manifest())
	}
	writer := p.x.writer
	p.x.writer, p.write = nil, nil
	return p.name, func() error { return p.dataset.Seal(writer, m) }, err
}

// abort deletes the piece that is being written.
func (p *pieces) abort() {
	if p != nil && p.x.writer != nil {
		p.x.writer.Abort()
	}
}
