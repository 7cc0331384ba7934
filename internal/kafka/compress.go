package kafka

import (
	"bytes"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kgo"
)

// A thrifty compressor leaves batches alone that hardly shrink, such as those of
// encrypted payloads. The broker and every reader would have to unpack them.
type thrifty struct {
	kgo.Compressor
	rest atomic.Int64 // bytes to pass before it tries again
}

func newCompressor(codec kgo.CompressionCodec) kgo.Compressor {
	c, _ := kgo.DefaultCompressor(codec) // it fails only for an unknown codec
	if c == nil {
		return nil
	}
	return &thrifty{Compressor: c}
}

func (t *thrifty) Compress(dst *bytes.Buffer, src []byte, flags ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	const restFor = 32 // times the batch that failed
	if t.rest.Add(-int64(len(src))) > 0 {
		return src, kgo.CodecNone
	}
	packed, codec := t.Compressor.Compress(dst, src, flags...)
	if 4*len(packed) > 3*len(src) {
		t.rest.Store(restFor * int64(len(src)))
		return src, kgo.CodecNone
	}
	return packed, codec
}
