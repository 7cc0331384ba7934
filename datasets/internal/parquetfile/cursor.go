package parquetfile

import (
	"bytes"
	"errors"
	"io"
	"math"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"weir/datasets/internal/vector"
	"weir/features/column"
)

var (
	errMissing  = errors.New("a value is missing (null or NaN); drop or fill such rows, as pandas' dropna and fillna do")
	errInfinite = errors.New("a value is infinite, or too large for a 32-bit float; drop or clip such rows")
)

// A cursor walks down one column, holding one decoded page.
type cursor struct {
	leaf       *parquet.Column
	have, want column.Type
	pages      parquet.Pages
	page       column.Vector
	at, rows   int // within the page

	dictionary parquet.Dictionary // the one that words holds
	words      column.Vector
}

func newCursor(leaf *parquet.Column, have, want column.Type) *cursor {
	return &cursor{leaf: leaf, have: have, want: want, pages: leaf.Pages()}
}

// read appends the next n rows to dst.
func (c *cursor) read(dst *column.Vector, n int) (err error) {
	defer survive(&err)
	for n > 0 {
		for c.at == c.rows {
			if err := c.next(); err != nil {
				return err
			}
		}
		to := min(c.rows, c.at+n)
		vector.AppendRange(dst, &c.page, c.want, c.at, to)
		n -= to - c.at
		c.at = to
	}
	return nil
}

func (c *cursor) next() error {
	page, err := c.pages.ReadPage()
	if err != nil {
		return err
	}
	defer parquet.Release(page)
	if c.have != column.List && page.NumNulls() > 0 {
		return errMissing
	}
	c.page.Reset()
	c.at, c.rows = 0, int(page.NumRows())
	if dictionary := page.Dictionary(); dictionary == nil {
		err = c.decode(&c.page, page)
	} else {
		err = c.lookUp(dictionary, page)
	}
	if err != nil {
		return err
	}
	if c.have == column.List {
		return c.cutLists(page)
	}
	return finite(c.page.Floats)
}

func finite(values []float32) error {
	const exponent = 0xff << 23
	for _, x := range values {
		if math.Float32bits(x)&exponent == exponent {
			if math.IsNaN(float64(x)) {
				return errMissing
			}
			return errInfinite
		}
	}
	return nil
}

func (c *cursor) lookUp(dictionary parquet.Dictionary, page parquet.Page) error {
	if dictionary != c.dictionary {
		c.dictionary = dictionary
		c.words.Reset()
		if err := c.decode(&c.words, dictionary.Page()); err != nil {
			return err
		}
	}
	data := page.Data()
	rows := data.Int32()
	if c.want == column.List {
		vector.AppendRows(&c.page, &c.words, column.Int64, rows)
	} else {
		vector.AppendRows(&c.page, &c.words, c.want, rows)
	}
	return nil
}

// decode fills an empty vector with a page's values.
func (c *cursor) decode(v *column.Vector, page parquet.Page) error {
	data := page.Data()
	switch c.leaf.Type().Kind() {
	case parquet.Int32:
		if c.have == column.Int64 {
			v.Ints = appendConverted(v.Ints, data.Uint32())
		} else {
			v.Ints = appendConverted(v.Ints, data.Int32())
		}
	case parquet.Int64:
		v.Ints = append(v.Ints, data.Int64()...)
		if t, ok := logical(c.leaf).(*format.TimestampType); ok {
			toMicroseconds(v.Ints, t.Unit.Value.Duration())
		}
	case parquet.Int96: // Spark's times: nanoseconds of the day, and the Julian day
		const julianEpoch, day = 2440588, int64(24 * time.Hour / time.Microsecond)
		for _, t := range data.Int96() {
			v.Ints = append(v.Ints, (int64(t[2])-julianEpoch)*day+t.Int64()/1000)
		}
	case parquet.Float:
		v.Floats = append(v.Floats, data.Float()...)
	case parquet.Double:
		v.Floats = appendConverted(v.Floats, data.Double())
	case parquet.Boolean:
		values := make([]parquet.Value, page.NumValues())
		if _, err := page.Values().ReadValues(values); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for _, value := range values {
			v.Ints = append(v.Ints, int64(value.Byte()))
		}
	default:
		if text, offsets := data.ByteArray(); len(offsets) > 1 {
			v.Bytes, v.Ends = append(v.Bytes, text[offsets[0]:offsets[len(offsets)-1]]...), appendConverted(v.Ends, offsets[1:])
			for i := range v.Ends {
				v.Ends[i] -= int32(offsets[0])
			}
		}
	}
	if c.want == column.Float32 && c.have != column.Float32 {
		v.Floats, v.Ints = appendConverted(v.Floats, v.Ints), v.Ints[:0]
	}
	return nil
}

func toMicroseconds(times []int64, unit time.Duration) {
	if unit != time.Microsecond {
		for i, t := range times {
			if unit == time.Nanosecond {
				times[i] = t / 1000
			} else {
				times[i] = t * 1000
			}
		}
	}
}

// cutLists finds where each row ends among the page's items.
func (c *cursor) cutLists(page parquet.Page) error {
	present := byte(c.leaf.MaxDefinitionLevel())
	empty := present - 1
	if c.leaf.Optional() {
		empty--
	}
	repetition := page.RepetitionLevels()
	if bytes.IndexByte(repetition, 0) > 0 {
		return errors.New("a list runs across two pages, which Weir cannot read")
	}
	var items int32
	for i, level := range page.DefinitionLevels() {
		if repetition[i] == 0 {
			c.page.Ends = append(c.page.Ends, 0)
		}
		if level == present {
			items++
		} else if level != empty {
			return errMissing
		}
		c.page.Ends[len(c.page.Ends)-1] = items
	}
	return nil
}
