package datasets

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"weir/features/column"
)

func csvName(view column.View) string { return fmt.Sprintf("%s/%s.csv", view, view) }

// A csvWriter writes rows without a heading. encoding/csv would need a string
// for every value, and quotes those that begin with a space.
type csvWriter struct {
	out    io.Writer
	buf    []byte
	second int64  // since the epoch, of the last time written
	date   []byte // that second as text
}

func (w *csvWriter) Write(b *column.Batch) error {
	buf := w.buf[:0]
	for row := range b.Len {
		for i := range b.Columns {
			switch v := &b.Vectors[i]; {
			case v.Zero && b.Columns[i].Numeric():
				buf = append(buf, '0')
			case len(v.Floats) > 0:
				buf = appendFloat(buf, v.Floats[row])
			case b.Columns[i].Type == column.Text:
				buf = appendText(buf, v.Text(row))
			case b.Columns[i].Type == column.Time:
				buf = w.appendTime(buf, v.Ints[row])
			case b.Columns[i].Type == column.List:
				buf = appendList(buf, v.List(row))
			default:
				buf = appendInt(buf, v.Ints[row])
			}
			buf = append(buf, ',')
		}
		buf[len(buf)-1] = '\n'
	}
	w.buf = buf
	_, err := w.out.Write(buf)
	return err
}

func (w *csvWriter) Close() error { return nil }

func appendInt(buf []byte, n int64) []byte {
	if uint64(n) < 10 {
		return append(buf, '0'+byte(n))
	}
	return strconv.AppendInt(buf, n, 10)
}

func appendFloat(buf []byte, x float32) []byte {
	const exact = 1 << 24 // whole numbers below it need all their digits
	if n := int64(x); float32(n) == x && -exact < n && n < exact {
		return appendInt(buf, n)
	}
	return strconv.AppendFloat(buf, float64(x), 'f', -1, 32)
}

func (w *csvWriter) appendTime(buf []byte, micros int64) []byte {
	t := time.UnixMicro(micros)
	if t.Unix() != w.second || w.date == nil {
		w.second, w.date = t.Unix(), t.UTC().AppendFormat(w.date[:0], time.RFC3339)
	}
	// A leading 1 keeps the fraction's zeros, and gives way to the point.
	buf = append(buf, w.date[:len(w.date)-1]...)
	point := len(buf)
	buf = strconv.AppendInt(buf, int64(1e6+t.Nanosecond()/1000), 10)
	buf[point] = '.'
	return append(buf, 'Z')
}

func appendList(buf []byte, items []int64) []byte {
	buf = append(buf, `"[`...)
	for i, n := range items {
		if i > 0 {
			buf = append(buf, ',')
		}
		buf = appendInt(buf, n)
	}
	return append(buf, `]"`...)
}

// needsQuotes includes the separators that spreadsheets use in other locales.
var needsQuotes = [256]bool{',': true, '"': true, '\n': true, '\r': true, ';': true, '\t': true}

// appendText puts an apostrophe before what a spreadsheet would take for a formula.
func appendText(buf, text []byte) []byte {
	if start := bytes.TrimLeft(text, " "); len(start) > 0 && strings.IndexByte("=+-@\t\r\n", start[0]) >= 0 {
		text = append([]byte{'\''}, text...)
	}
	for _, c := range text {
		if needsQuotes[c] {
			return append(append(append(buf, '"'), bytes.ReplaceAll(text, []byte(`"`), []byte(`""`))...), '"')
		}
	}
	return append(buf, text...)
}

// joinCSV makes one file of a view's parts, under a heading.
func (w *Writer) joinCSV(name column.View, view *View) error {
	var heading []byte
	for _, c := range view.Columns {
		heading = append(appendText(heading, []byte(c.Name)), ',')
	}
	heading[len(heading)-1] = '\n'
	parts := view.Files
	view.Files = []string{csvName(name)}
	return w.stage.WriteFile(view.Files[0], func(out io.Writer) error {
		_, err := out.Write(heading)
		for i := 0; i < len(parts) && err == nil; i++ {
			err = w.movePart(out, parts[i])
		}
		return err
	})
}

func (w *Writer) movePart(out io.Writer, name string) error {
	in, err := w.stage.Open(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	_ = in.Close()
	if err != nil {
		return err
	}
	return w.stage.Remove(name)
}
