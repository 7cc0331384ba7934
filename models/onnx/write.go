package onnx

import (
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Bytes returns the file. Equal models give equal bytes.
func (m *Model) Bytes() []byte {
	b := message(nil).number(modelIRVersion, m.IRVersion).text(modelProducer, m.Producer).
		text(modelVersion, m.Version).nest(modelGraph, m.Graph.encode())
	for _, domain := range slices.Sorted(maps.Keys(m.Opsets)) {
		b = b.nest(modelOpset, message(nil).text(pairKey, domain).number(pairValue, m.Opsets[domain]))
	}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		b = b.metadata(key, m.Metadata[key])
	}
	return b
}

// Amend returns a file that Parse accepted with one metadata entry set and some
// outputs added. All else stays as it is, the parts that Parse skips included.
func Amend(data []byte, key, value string, outputs ...Value) []byte {
	var r reader
	var b message
	for f := range r.fields(data) {
		switch {
		case f.number == modelGraph:
			b = b.nest(modelGraph, message(slices.Clip(f.bytes)).values(graphOutput, outputs))
			outputs = nil
		case f.number != modelMetadata || r.text(f.bytes, pairKey) != key:
			b = append(b, f.whole...)
		}
	}
	return b.metadata(key, value)
}

// A message is protobuf under construction.
type message []byte

func (b message) number(field protowire.Number, v int64) message {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(v))
}

func (b message) text(field protowire.Number, texts ...string) message {
	for _, s := range texts {
		b = protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), s)
	}
	return b
}

func (b message) nest(field protowire.Number, inner message) message {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), inner)
}

func (b message) metadata(key, value string) message {
	return b.nest(modelMetadata, message(nil).text(pairKey, key).text(pairValue, value))
}

func (b message) values(field protowire.Number, values []Value) message {
	for _, v := range values {
		var shape message
		for _, size := range v.Shape {
			dim := message(nil).number(dimSize, size)
			if size == 0 {
				dim = message(nil).text(dimName, "rows")
			}
			shape = shape.nest(shapeDim, dim)
		}
		tensor := message(nil).number(typeElement, int64(v.Element)).nest(typeShape, shape)
		b = b.nest(field, message(nil).text(valueName, v.Name).nest(valueType, message(nil).nest(typeTensor, tensor)))
	}
	return b
}

func (g *Graph) encode() message {
	var b message
	for _, n := range g.Nodes {
		node := message(nil).text(nodeInput, n.Inputs...).text(nodeOutput, n.Outputs...).text(nodeOp, n.Op)
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			node = node.nest(nodeAttribute, n.Attributes[name].encode(name))
		}
		b = b.nest(graphNode, node.text(nodeDomain, n.Domain))
	}
	return b.text(graphName, g.Name).values(graphInput, g.Inputs).values(graphOutput, g.Outputs)
}

func (a Attribute) encode(name string) message {
	b := message(nil).text(attrName, name)
	var packed message
	switch a.Type {
	case String:
		b = b.text(attrString, a.Strings...)
	case Strings:
		b = b.text(attrStrings, a.Strings...)
	case Floats:
		for _, v := range a.Floats {
			packed = protowire.AppendFixed32(packed, math.Float32bits(v))
		}
		b = b.nest(attrFloats, packed)
	case Ints:
		for _, v := range a.Ints {
			packed = protowire.AppendVarint(packed, uint64(v))
		}
		b = b.nest(attrInts, packed)
	}
	return b.number(attrType, int64(a.Type))
}
