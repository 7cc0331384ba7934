package parquetfile

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"weir/datasets/internal/vector"
	"weir/features/column"
)

// maxWords is where a dictionary is given up. It is less than a page, so forged
// addresses cost no more than this many map entries a row group.
const maxWords = pageRows / 2

// text is the pending page of a Text column, and its row group's dictionary.
type text struct {
	values column.Vector
	index  map[string]int32
	words  []byte // the dictionary's page
	used   int    // how many words that holds
	plain  bool   // readers expect no way back to the dictionary
}

func (t *text) add(v *column.Vector, from, to int) {
	vector.AppendRange(&t.values, v, column.Text, from, to)
}

// encode leaves the pending page in e.body.
func (t *text) encode(e *encoder) format.Encoding {
	defer t.values.Reset()
	if !t.plain && t.lookUp(e) {
		e.body = e.must(parquet.RLEDictionary.EncodeInt32(e.body, e.indexes))
		return format.RLEDictionary
	}
	t.plain = true
	body, start := e.body[:0], int32(0)
	for _, end := range t.values.Ends {
		body = appendWord(body, t.values.Bytes[start:end])
		start = end
	}
	e.body = body
	return format.Plain
}

// lookUp fills e.indexes, unless the dictionary would grow too large.
func (t *text) lookUp(e *encoder) bool {
	if t.index == nil {
		t.index = map[string]int32{}
	}
	words := t.words
	e.indexes = e.indexes[:0]
	for row, rows := 0, len(t.values.Ends); row < rows; {
		word := t.values.Text(row)
		n, known := t.index[string(word)]
		if !known {
			if n = int32(len(t.index)); n == maxWords {
				return false
			}
			t.index[string(word)], words = n, appendWord(words, word)
		}
		for end := row + vector.Run(&t.values, row); row < end; row++ {
			e.indexes = append(e.indexes, n)
		}
	}
	t.words, t.used = words, len(t.index)
	return true
}

func (t *text) forget() {
	clear(t.index)
	t.words, t.used, t.plain = t.words[:0], 0, false
}

func appendWord(dst, word []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(word))), word...)
}
