package parquetfile

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"weir/features/column"
	"weir/internal/version"
)

// The names that the format prescribes inside a list.
const listGroup, listItem = "list", "element"

var physical = map[column.Type]format.Type{
	column.Int32: format.Int32, column.Int64: format.Int64, column.Float32: format.Float,
	column.Time: format.Int64, column.Text: format.ByteArray, column.List: format.Int32,
}

// A footer keeps finished row groups encoded, at a tenth of their structs' size.
type footer struct {
	columns  []column.Column
	metadata map[string]string
	groups   []byte
	count    int
	rows     int64
}

func (f *footer) add(e *encoder, group *format.RowGroup) {
	group.Ordinal = int16(f.count)
	f.groups = append(f.groups, e.marshal(group)...)
	f.count++
	f.rows += group.NumRows
}

// bytes returns the end of the file: format.FileMetaData, encoded as the fields
// before the row groups, those, and the fields after them.
func (f *footer) bytes(e *encoder) []byte {
	head := struct {
		Version int32                  `thrift:"1,required"`
		Schema  []format.SchemaElement `thrift:"2,required"`
		Rows    int64                  `thrift:"3,required"`
	}{2, schema(f.columns), f.rows}
	// The compact protocol numbers a field by its distance from the last one.
	tail := struct {
		Metadata  []format.KeyValue    `thrift:"1,required"`
		CreatedBy string               `thrift:"2,required"`
		Orders    []format.ColumnOrder `thrift:"3,required"`
	}{
		CreatedBy: "weir version " + version.Number,
		Orders:    slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(f.columns)),
	}
	for _, key := range slices.Sorted(maps.Keys(f.metadata)) {
		tail.Metadata = append(tail.Metadata, format.KeyValue{Key: key, Value: f.metadata[key]})
	}
	const nextFieldIsList, structsWithCount = 0x19, 0xfc
	b := slices.Clone(e.marshal(&head))
	b = append(b[:len(b)-1], nextFieldIsList, structsWithCount) // in place of the struct's end
	b = append(binary.AppendUvarint(b, uint64(f.count)), f.groups...)
	b = append(b, e.marshal(&tail)...)
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(b))), magic...)
}

func schema(columns []column.Column) []format.SchemaElement {
	required, one := thrift.New(format.Required), thrift.New[int32](1)
	elements := []format.SchemaElement{{Name: "schema", NumChildren: thrift.New(int32(len(columns)))}}
	for _, c := range columns {
		leaf := format.SchemaElement{Name: c.Name, Type: thrift.New(physical[c.Type]), RepetitionType: required}
		switch c.Type {
		case column.Text:
			leaf.ConvertedType, leaf.LogicalType.Value = thrift.New(deprecated.UTF8), &format.StringType{}
		case column.Time:
			leaf.ConvertedType = thrift.New(deprecated.TimestampMicros)
			leaf.LogicalType.Value = &format.TimestampType{IsAdjustedToUTC: true, Unit: format.TimeUnit{Value: &format.MicroSeconds{}}}
		case column.List:
			leaf.Name = listItem
			elements = append(elements, format.SchemaElement{
				Name: c.Name, RepetitionType: required, NumChildren: one,
				ConvertedType: thrift.New(deprecated.List), LogicalType: format.LogicalType{Value: &format.ListType{}},
			}, format.SchemaElement{Name: listGroup, RepetitionType: thrift.New(format.Repeated), NumChildren: one})
		}
		elements = append(elements, leaf)
	}
	return elements
}
