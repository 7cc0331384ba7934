package flow

import (
	"slices"

	"weir/features/column"
)

// A definition is a column with the way to compute it. One of its functions is set.
type definition struct {
	column.Column
	integer func(*row) int64
	real    func(*row) float64
	text    func([]byte, *row) []byte
	item    func(item) int64
	// plural says that the column is 0 for a flow of one forward packet.
	plural bool
}

func (d *definition) fill(v *column.Vector, rows []row, lone bool) {
	zero := lone && d.plural
	if zero && v.Zero && len(v.Ints)+len(v.Floats) == len(rows) {
		return
	}
	v.Reset()
	v.Zero = zero
	switch {
	case d.integer != nil:
		values, get := slices.Grow(v.Ints, len(rows))[:len(rows)], d.integer
		for i := range rows {
			values[i] = get(&rows[i])
		}
		v.Ints = values
	case d.real != nil:
		values, get := slices.Grow(v.Floats, len(rows))[:len(rows)], d.real
		for i := range rows {
			values[i] = float32(get(&rows[i]))
		}
		v.Floats = values
	case d.text != nil:
		text, ends, get := v.Bytes, v.Ends, d.text
		for i := range rows {
			text = get(text, &rows[i])
			ends = append(ends, int32(len(text)))
		}
		v.Bytes, v.Ends = text, ends
	default:
		for i := range rows {
			for _, it := range rows[i].List {
				v.Ints = append(v.Ints, d.item(it))
			}
			v.Ends = append(v.Ends, int32(len(v.Ints)))
		}
	}
}

// A Layout is a choice of columns, in their order.
type Layout struct {
	definitions []definition
	columns     []column.Column
}

func newLayout(definitions []definition) *Layout {
	l := &Layout{definitions: definitions}
	for _, d := range definitions {
		l.columns = append(l.columns, d.Column)
	}
	return l
}

// Select returns the layout of the named columns, in the catalogue's order. Nil names all.
func Select(names []string) *Layout {
	return newLayout(slices.DeleteFunc(catalogue(), func(d definition) bool { return names != nil && !slices.Contains(names, d.Name) }))
}

// Columns returns the layout's columns.
func (l *Layout) Columns() []column.Column { return l.columns }

func (l *Layout) hasLists() bool {
	return slices.ContainsFunc(l.definitions, func(d definition) bool { return d.item != nil })
}

func (l *Layout) hasExtras() bool {
	return slices.ContainsFunc(l.columns, func(c column.Column) bool { return slices.Contains(extraSets, c.Set) })
}

// A builder collects definitions.
type builder struct {
	set  string
	list []definition
}

// plurality says whether a column is always 0 for a flow of one forward packet.
type plurality bool

const (
	always plurality = false
	plural plurality = true
)

func (b *builder) add(name string, t column.Type, unit, doc string, p plurality) *definition {
	b.list = append(b.list, definition{Column: column.Column{Name: name, Type: t, Unit: unit, Role: column.Feature, Set: b.set, Doc: doc}, plural: bool(p)})
	return &b.list[len(b.list)-1]
}

func (b *builder) int32(name, unit, doc string, p plurality, f func(*row) int64) {
	b.add(name, column.Int32, unit, doc, p).integer = f
}

func (b *builder) int64(name, unit, doc string, p plurality, f func(*row) int64) {
	b.add(name, column.Int64, unit, doc, p).integer = f
}

func (b *builder) real(name, unit, doc string, p plurality, f func(*row) float64) {
	b.add(name, column.Float32, unit, doc, p).real = f
}

func (b *builder) identifier(name string, t column.Type, doc string) *definition {
	d := b.add(name, t, "", doc, always)
	d.Role = column.Identifier
	return d
}

// A way is a direction, with its words.
type way struct {
	side         int
	prefix, word string
	plurality
}

var ways = [...]way{{fwd, "fwd_", "forward", always}, {bwd, "bwd_", "backward", plural}}
