// Package testrows compares datasets, whatever their files and the order of their rows.
package testrows

import (
	"context"
	"encoding/binary"
	"math"
	"testing"

	"github.com/cespare/xxhash/v2"

	"weir/datasets"
	"weir/features/column"
)

// A Sum stands for a dataset's rows, and for what its manifest counts.
type Sum struct {
	Flows, Windows View
	Packets        int64
}

// A View is a number of rows, that number in the manifest, and the sum of the rows' hashes.
type View struct {
	Rows, Counted int64
	Hash          uint64
}

// Of reads a dataset.
func Of(dir string) (sum Sum, err error) {
	d, err := datasets.Open(dir)
	if err != nil {
		return sum, err
	}
	sum.Packets = d.Manifest.Packets.Read
	for _, view := range d.Views() {
		v := &sum.Flows
		if view == column.Windows {
			v = &sum.Windows
		}
		if counted := d.Manifest.Views[view]; counted != nil {
			v.Counted = counted.Rows
		}
		if err := d.Scan(context.Background(), view, nil, v.add); err != nil {
			return sum, err
		}
	}
	return sum, nil
}

// Must is Of for a dataset that is there.
func Must(t testing.TB, dir string) Sum {
	t.Helper()
	sum, err := Of(dir)
	if err != nil {
		t.Fatal(err)
	}
	return sum
}

func (v *View) add(b *column.Batch) error {
	var row []byte
	for i := range b.Len {
		row = row[:0]
		for c, col := range b.Columns {
			switch values := &b.Vectors[c]; col.Type {
			case column.Text:
				row = append(append(row, values.Text(i)...), 0)
			case column.List:
				row, _ = binary.Append(row, binary.LittleEndian, values.List(i))
			case column.Float32:
				row = binary.LittleEndian.AppendUint32(row, math.Float32bits(values.Floats[i]))
			default:
				row = binary.LittleEndian.AppendUint64(row, uint64(values.Ints[i]))
			}
		}
		v.Rows, v.Hash = v.Rows+1, v.Hash+xxhash.Sum64(row)
	}
	return nil
}
