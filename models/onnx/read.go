package onnx

import (
	"errors"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Why a file cannot be read.
var (
	ErrNotONNX = errors.New("not an ONNX file")
	ErrDamaged = errors.New("the ONNX file is damaged or cut short")
)

// Parse reads an ONNX file. The result does not refer to data.
func Parse(data []byte) (*Model, error) {
	// Protobuf has no magic number, but writers put fields in order.
	if len(data) == 0 || uint64(data[0]) != protowire.EncodeTag(modelIRVersion, protowire.VarintType) {
		return nil, ErrNotONNX
	}
	var r reader
	m := &Model{Opsets: map[string]int64{}, Metadata: map[string]string{}, Graph: Graph{Scalars: map[string]float32{}}}
	for f := range r.fields(data) {
		switch f.number {
		case modelIRVersion:
			m.IRVersion = int64(f.scalar)
		case modelProducer:
			m.Producer = string(f.bytes)
		case modelVersion:
			m.Version = string(f.bytes)
		case modelGraph:
			r.graph(f.bytes, &m.Graph)
		case modelOpset:
			m.Opsets[r.text(f.bytes, pairKey)] = int64(r.find(f.bytes, pairValue).scalar)
		case modelMetadata:
			m.Metadata[r.text(f.bytes, pairKey)] = r.text(f.bytes, pairValue)
		}
	}
	if r.damaged || len(m.Opsets) == 0 || len(m.Graph.Nodes) == 0 {
		return nil, ErrDamaged
	}
	return m, nil
}

// A reader walks messages and remembers whether any was malformed.
type reader struct {
	damaged bool
	items   int // nodes, values and attributes read
}

// maxItems bounds memory: two bytes of input can stand for a whole node.
const maxItems = 1 << 20

type field struct {
	number protowire.Number
	packed bool // the value is in bytes, not in scalar
	scalar uint64
	bytes  []byte
	whole  []byte // with its tag
}

func (r *reader) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for b := message; len(b) > 0 && !r.damaged; {
			f, ok := next(b)
			if !ok {
				r.damaged = true
				return
			}
			if b = b[len(f.whole):]; !yield(f) {
				return
			}
		}
	}
}

func next(b []byte) (f field, ok bool) {
	number, kind, tag := protowire.ConsumeTag(b)
	if tag < 0 {
		return f, false
	}
	size := -1
	switch kind {
	case protowire.VarintType:
		f.scalar, size = protowire.ConsumeVarint(b[tag:])
	case protowire.Fixed32Type:
		var bits uint32
		bits, size = protowire.ConsumeFixed32(b[tag:])
		f.scalar = uint64(bits)
	case protowire.Fixed64Type:
		f.scalar, size = protowire.ConsumeFixed64(b[tag:])
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(b[tag:])
		f.packed = true
	default: // ONNX has no groups
	}
	if size < 0 {
		return f, false
	}
	f.number, f.whole = number, b[:tag+size]
	return f, true
}

// find returns a message's field, or a zero one.
func (r *reader) find(message []byte, number protowire.Number) (found field) {
	for f := range r.fields(message) {
		if f.number == number {
			found = f
		}
	}
	return found
}

func (r *reader) text(message []byte, number protowire.Number) string {
	return string(r.find(message, number).bytes)
}

func (r *reader) count() {
	r.items++
	r.damaged = r.damaged || r.items > maxItems
}

func (r *reader) graph(message []byte, g *Graph) {
	weights := map[string]bool{}
	for f := range r.fields(message) {
		r.count()
		switch f.number {
		case graphName:
			g.Name = string(f.bytes)
		case graphNode:
			g.Nodes = append(g.Nodes, r.node(f.bytes))
		case graphInitializer:
			name := r.text(f.bytes, tensorName)
			if weights[name] = true; Element(r.find(f.bytes, tensorElement).scalar) == Float32 {
				for _, data := range []field{r.find(f.bytes, tensorFloats), r.find(f.bytes, tensorRaw)} {
					if len(data.bytes) == 4 {
						g.Scalars[name] = r.floats(nil, data)[0]
					}
				}
			}
			g.External = g.External || r.find(f.bytes, tensorExternal).packed
		case graphInput:
			g.Inputs = append(g.Inputs, r.value(f.bytes))
		case graphOutput:
			g.Outputs = append(g.Outputs, r.value(f.bytes))
		}
	}
	// Older files list their weights among the inputs.
	g.Inputs = slices.DeleteFunc(g.Inputs, func(v Value) bool { return weights[v.Name] })
}

func (r *reader) node(message []byte) Node {
	n := Node{Attributes: map[string]Attribute{}}
	for f := range r.fields(message) {
		r.count()
		switch f.number {
		case nodeOp:
			n.Op = string(f.bytes)
		case nodeDomain:
			n.Domain = string(f.bytes)
		case nodeInput:
			n.Inputs = append(n.Inputs, string(f.bytes))
		case nodeOutput:
			n.Outputs = append(n.Outputs, string(f.bytes))
		case nodeAttribute:
			name, a := r.attribute(f.bytes)
			n.Attributes[name] = a
		}
	}
	return n
}

func (r *reader) attribute(message []byte) (name string, a Attribute) {
	seen := map[string]string{} // a forest repeats a few strings for every node
	for f := range r.fields(message) {
		switch f.number {
		case attrName:
			name = string(f.bytes)
		case attrType:
			a.Type = AttributeType(f.scalar)
		case attrInt, attrInts:
			a.Ints = r.ints(a.Ints, f)
		case attrFloat, attrFloats:
			a.Floats = r.floats(a.Floats, f)
		case attrString, attrStrings:
			s, ok := seen[string(f.bytes)]
			if !ok {
				s = string(f.bytes)
				seen[s] = s
			}
			a.Strings = append(a.Strings, s)
		}
	}
	return name, a
}

func (r *reader) ints(list []int64, f field) []int64 {
	if !f.packed {
		return append(list, int64(f.scalar))
	}
	list = slices.Grow(list, len(f.bytes))
	for b := f.bytes; len(b) > 0; {
		v, n := protowire.ConsumeVarint(b)
		if n < 0 {
			r.damaged = true
			break
		}
		list, b = append(list, int64(v)), b[n:]
	}
	return list
}

func (r *reader) floats(list []float32, f field) []float32 {
	if !f.packed {
		return append(list, math.Float32frombits(uint32(f.scalar)))
	}
	list = slices.Grow(list, len(f.bytes)/4)
	for b := range slices.Chunk(f.bytes, 4) {
		bits, n := protowire.ConsumeFixed32(b)
		r.damaged = r.damaged || n < 0
		list = append(list, math.Float32frombits(bits))
	}
	return list
}

func (r *reader) value(message []byte) Value {
	tensor := r.find(r.find(message, valueType).bytes, typeTensor).bytes
	v := Value{Name: r.text(message, valueName), Element: Element(r.find(tensor, typeElement).scalar)}
	for f := range r.fields(r.find(tensor, typeShape).bytes) {
		if f.number == shapeDim {
			v.Shape = append(v.Shape, max(0, int64(r.find(f.bytes, dimSize).scalar)))
		}
	}
	return v
}
