// Package onnx reads and writes the parts of an ONNX file that Weir needs: the
// graph's nodes, inputs and outputs, and the metadata. Weights held in tensors
// are left to ONNX Runtime.
package onnx

// A Model is an ONNX file.
type Model struct {
	IRVersion int64
	Producer  string
	Version   string           // of the producer
	Opsets    map[string]int64 // by domain
	Metadata  map[string]string
	Graph     Graph
}

// A Graph is a computation.
type Graph struct {
	Name            string
	Nodes           []Node
	Inputs, Outputs []Value
	// Scalars are the weights that are a single float32, by name.
	Scalars map[string]float32
	// External says that some weights are kept in another file.
	External bool
}

// A Node is one operator of a graph.
type Node struct {
	Op, Domain      string
	Inputs, Outputs []string
	Attributes      map[string]Attribute
}

// An Attribute is a node's constant. A single value is a list of one.
type Attribute struct {
	Type    AttributeType
	Ints    []int64
	Floats  []float32
	Strings []string
}

// An AttributeType says which field of an Attribute is in use.
type AttributeType int64

// The attribute types that Weir writes.
const (
	String  AttributeType = 3
	Floats  AttributeType = 6
	Ints    AttributeType = 7
	Strings AttributeType = 8
)

// A Value is an input or output of a graph.
type Value struct {
	Name    string
	Element Element // 0 if the value is no tensor
	Shape   []int64 // 0 for a size that varies
}

// An Element is the type of a tensor's items.
type Element int64

// The element types that Weir uses.
const (
	Float32 Element = 1
	Text    Element = 8
)

// ML is the domain of the operators for classical machine learning.
const ML = "ai.onnx.ml"

// Producer returns the node that computes the named value, or nil.
func (g *Graph) Producer(name string) *Node {
	for i := range g.Nodes {
		for _, output := range g.Nodes[i].Outputs {
			if output == name {
				return &g.Nodes[i]
			}
		}
	}
	return nil
}

// Field numbers, from onnx-ml.proto.
const (
	modelIRVersion, modelProducer, modelVersion, modelGraph, modelOpset, modelMetadata = 1, 2, 3, 7, 8, 14

	graphNode, graphName, graphInitializer, graphInput, graphOutput = 1, 2, 5, 11, 12

	nodeInput, nodeOutput, nodeOp, nodeAttribute, nodeDomain = 1, 2, 4, 5, 7

	attrName, attrFloat, attrInt, attrString, attrFloats, attrInts, attrStrings, attrType = 1, 2, 3, 4, 7, 8, 9, 20

	tensorElement, tensorFloats, tensorName, tensorRaw, tensorExternal, tensorLocation = 2, 4, 8, 9, 13, 14

	valueName, valueType, typeTensor, typeElement, typeShape, shapeDim, dimSize, dimName = 1, 2, 1, 1, 2, 1, 1, 2

	pairKey, pairValue = 1, 2 // of a metadata entry, and of an opset's domain and version
)
