package parquetfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/crc32"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// An encoder is the scratch memory that a file's columns share. It keeps the
// first error, so that its users need not pass errors along.
type encoder struct {
	body, spare []byte
	indexes     []int32
	header      format.PageHeader
	encoded     bytes.Buffer
	thrift      *thrift.Encoder
	store       [][]byte // the open row group's pages
	block       int      // the one of them being filled
	err         error
}

func (e *encoder) must(b []byte, err error) []byte {
	e.err = cmp.Or(e.err, err)
	return b
}

// marshal returns v in Thrift's compact form, valid until the next call.
func (e *encoder) marshal(v any) []byte {
	if e.thrift == nil {
		e.thrift = thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(&e.encoded))
	}
	e.encoded.Reset()
	e.err = cmp.Or(e.err, e.thrift.Encode(v))
	return e.encoded.Bytes()
}

// appendLevels appends repetition or definition levels of one bit each.
func (e *encoder) appendLevels(dst, levels []byte) []byte {
	e.spare = e.must((&rle.Encoding{BitWidth: 1}).EncodeLevels(e.spare, levels))
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(e.spare))), e.spare...)
}

// pages are encoded pages, which lie in the encoder's store.
type pages struct {
	data   [][]byte
	size   int
	saved  int // bytes, by compression
	values int
}

func (p *pages) add(other *pages) {
	p.data = append(p.data, other.data...)
	p.size, p.saved, p.values = p.size+other.size, p.saved+other.saved, p.values+other.values
}

// room returns n bytes of the store, which are valid until recycle. A buffer
// for each column would leave five times its size in garbage as it grew.
func (e *encoder) room(n int) []byte {
	const blockSize = 1 << 20
	if n > blockSize/4 {
		return make([]byte, n)
	}
	for ; e.block < len(e.store); e.block++ {
		if b := e.store[e.block]; len(b)+n <= cap(b) {
			e.store[e.block] = b[:len(b)+n]
			return b[len(b) : len(b)+n]
		}
	}
	e.store = append(e.store, make([]byte, n, blockSize))
	return e.store[e.block]
}

func (e *encoder) recycle() {
	for i, b := range e.store {
		e.store[i] = b[:0]
	}
	e.block = 0
}

func (e *encoder) dataPage(to *pages, body []byte, values int, how format.Encoding, codec format.CompressionCodec) {
	e.header = format.PageHeader{Type: format.DataPage, DataPageHeader: thrift.New(format.DataPageHeader{
		NumValues: int32(values), Encoding: how, DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
	})}
	e.page(to, body, codec)
	to.values += values
}

func (e *encoder) dictionaryPage(to *pages, body []byte, values int, codec format.CompressionCodec) {
	e.header = format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{
		NumValues: int32(values), Encoding: format.Plain,
	})}
	e.page(to, body, codec)
}

func (e *encoder) page(to *pages, body []byte, codec format.CompressionCodec) {
	size := len(body)
	if codec == format.Snappy {
		e.spare = s2.EncodeSnappy(e.spare[:cap(e.spare)], body)
		body = e.spare
	}
	e.header.UncompressedPageSize, e.header.CompressedPageSize = int32(size), int32(len(body))
	e.header.CRC = int32(crc32.ChecksumIEEE(body))
	header := e.marshal(&e.header)
	page := e.room(len(header) + len(body))
	copy(page[copy(page, header):], body)
	to.data, to.size, to.saved = append(to.data, page), to.size+len(page), to.saved+size-len(body)
}
