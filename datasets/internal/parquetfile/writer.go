// Package parquetfile moves batches into and out of one Parquet file.
//
// The writer lays out pages itself, with parquet-go's encoders and metadata
// types. That lets it pick an encoding as the data comes, and write a page of
// zeros by copying the last one.
package parquetfile

import (
	"bufio"
	"io"

	"github.com/parquet-go/parquet-go/format"

	"weir/features/column"
)

const (
	pageRows   = 4096     // a page of every column fits in the CPU's cache
	groupBytes = 10 << 20 // encoded pages held before they are written out
	groupRows  = 1 << 20
	magic      = "PAR1"
)

// A Writer writes one file.
type Writer struct {
	out     *bufio.Writer
	offset  int64
	chunks  []*chunk
	encoder encoder
	footer  footer
	pending int // rows that are in no page yet
	rows    int // rows in the pages of the open row group
}

// NewWriter starts a file with the given key-value metadata.
func NewWriter(out io.Writer, columns []column.Column, metadata map[string]string) *Writer {
	w := &Writer{out: bufio.NewWriterSize(out, 64<<10), footer: footer{columns: columns, metadata: metadata}}
	for _, c := range columns {
		w.chunks = append(w.chunks, &chunk{Column: c})
	}
	w.write([]byte(magic))
	return w
}

// write leaves errors to the next Flush, which reports the first.
func (w *Writer) write(parts ...[]byte) {
	for _, b := range parts {
		_, _ = w.out.Write(b)
		w.offset += int64(len(b))
	}
}

// Write adds a batch that has the writer's columns.
func (w *Writer) Write(b *column.Batch) error {
	for from := 0; from < b.Len; {
		to := min(b.Len, from+pageRows-w.pending)
		for i, c := range w.chunks {
			c.add(&b.Vectors[i], from, to)
		}
		w.pending += to - from
		from = to
		if w.pending == pageRows && (w.endPages() >= groupBytes || w.rows >= groupRows) {
			if err := w.endGroup(); err != nil {
				return err
			}
		}
	}
	return w.encoder.err
}

// endPages encodes the pending rows and returns the size of the open row group.
func (w *Writer) endPages() (size int) {
	for _, c := range w.chunks {
		c.endPage(&w.encoder, w.pending)
		size += c.pages.size
	}
	w.rows += w.pending
	w.pending = 0
	return size
}

func (w *Writer) endGroup() error {
	group := format.RowGroup{NumRows: int64(w.rows), FileOffset: w.offset}
	group.Columns = make([]format.ColumnChunk, len(w.chunks))
	for i, c := range w.chunks {
		meta := c.flush(w)
		group.Columns[i].MetaData = meta
		group.TotalByteSize += meta.TotalUncompressedSize
		group.TotalCompressedSize += meta.TotalCompressedSize
	}
	w.rows = 0
	w.encoder.recycle()
	w.footer.add(&w.encoder, &group)
	return w.flush()
}

func (w *Writer) flush() error {
	if w.encoder.err != nil {
		return w.encoder.err
	}
	return w.out.Flush()
}

// Close ends the file. It does not close what the file is written to.
func (w *Writer) Close() error {
	if w.pending > 0 {
		w.endPages()
	}
	if w.rows > 0 {
		if err := w.endGroup(); err != nil {
			return err
		}
	}
	w.write(w.footer.bytes(&w.encoder))
	return w.flush()
}
