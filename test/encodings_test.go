package test

import (
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"weir/datasets"
	"weir/features/column"
)

// BenchmarkEncodings is the evidence for the writer's choice for each type, on simulated flows.
func BenchmarkEncodings(b *testing.B) {
	w := newWorkshop(b, "--scenario", "hosting")
	w.extract("d", "--view", "flows")
	pages, values := flowPages(w)
	fastest, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	w.must(err)
	codecs := []struct {
		name   string
		encode func(dst, src []byte) []byte
	}{
		{"none", func(_, src []byte) []byte { return src }},
		{"snappy", s2.EncodeSnappy},
		{"zstd", func(dst, src []byte) []byte { return fastest.EncodeAll(src, dst[:0]) }},
	}
	for _, c := range []struct {
		column.Type
		encode func([]byte, encoding.Values, encoding.Encoding) ([]byte, error)
		other  encoding.Encoding
	}{
		{column.Int32, encoding.EncodeInt32, &parquet.DeltaBinaryPacked},
		{column.Int64, encoding.EncodeInt64, &parquet.DeltaBinaryPacked},
		{column.Float32, encoding.EncodeFloat, &parquet.ByteStreamSplit},
	} {
		for _, how := range []encoding.Encoding{&parquet.Plain, c.other} {
			for _, codec := range codecs {
				b.Run(string(c.Type)+"/"+how.String()+"/"+codec.name, func(b *testing.B) {
					body, packed, size := []byte{}, make([]byte, 1<<20), 0
					for b.Loop() {
						for _, page := range pages[c.Type] {
							body, _ = c.encode(body, page, how)
							size += len(codec.encode(packed, body))
						}
					}
					b.ReportMetric(float64(b.Elapsed())/float64(b.N*values[c.Type]), "ns/value")
					b.ReportMetric(float64(size)/float64(b.N*values[c.Type]), "B/value")
				})
			}
		}
	}
}

func flowPages(w workshop) (pages map[column.Type][]encoding.Values, values map[column.Type]int) {
	pages, values = map[column.Type][]encoding.Values{}, map[column.Type]int{}
	d, err := datasets.Open(w.path("d"))
	w.must(err)
	w.must(d.Scan(w.Context(), column.Flows, nil, func(b *column.Batch) error {
		for i, c := range b.Columns {
			v := &b.Vectors[i]
			page := encoding.Int64Values(append([]int64{}, v.Ints...))
			switch c.Type {
			case column.Float32:
				page = encoding.FloatValues(append([]float32{}, v.Floats...))
			case column.Int32:
				narrow := make([]int32, b.Len)
				for row, x := range v.Ints {
					narrow[row] = int32(x)
				}
				page = encoding.Int32Values(narrow)
			}
			pages[c.Type], values[c.Type] = append(pages[c.Type], page), values[c.Type]+b.Len
		}
		return nil
	}))
	return pages, values
}
