// Package graphdef reads and writes TensorFlow's GraphDef, as bytes or as text.
package graphdef

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/format/wire"
)

// Field numbers, by message.
const (
	graphNode, graphLibrary, graphVersions = 1, 2, 4

	nodeName, nodeOp, nodeInput, nodeDevice, nodeAttr = 1, 2, 3, 4, 5

	libraryFunction = 1

	functionSignature, functionNode, functionRet, functionAttr, functionControlRet = 1, 3, 4, 5, 6

	signatureName, signatureInput, signatureOutput, signatureStateful, signatureControlOutput = 1, 2, 3, 17, 20

	argName, argType = 1, 3
)

// Graph is a GraphDef, decoded no further than it has been asked about. Its methods fail by way of fail.Catch.
type Graph struct {
	Body
	functions map[string]*Function
	order     []*Function
	versions  wire.Message
}

// Body is the nodes of a graph or of a function.
type Body struct {
	Nodes  []*Node
	byName map[string]*Node
}

// Node is one op of a graph.
type Node struct {
	Name string
	data wire.Message
}

// Function is an entry of a graph's library.
type Function struct {
	Name string
	data wire.Message
	body *Body
}

// Decode indexes a binary GraphDef. The graph, and constants imported from it, share memory with data.
func Decode(data wire.Message) *Graph {
	g := &Graph{Body: Body{byName: map[string]*Node{}}, functions: map[string]*Function{}}
	for f := range data.Fields() {
		switch f.Number {
		case graphNode:
			g.add(f.Data)
		case graphVersions:
			g.versions = f.Data
		case graphLibrary:
			for entry := range f.Data.All(libraryFunction) {
				fn := &Function{Name: entry.Data.Get(functionSignature).Data.Get(signatureName).String(), data: entry.Data}
				g.functions[fn.Name], g.order = fn, append(g.order, fn)
			}
		}
	}
	return g
}

// Is reports whether data starts like a GraphDef: as text, or with a node that starts with its name.
func Is(data []byte) bool {
	if IsText(data) {
		return true
	}
	const nodeTag, nameTag = graphNode<<3 | 2, nodeName<<3 | 2
	if len(data) == 0 || data[0] != nodeTag {
		return false
	}
	_, n := binary.Uvarint(data[1:])
	return n > 0 && 1+n < len(data) && data[1+n] == nameTag
}

// Parse reads a GraphDef in binary or text form.
func Parse(data []byte) (g *Graph, err error) {
	if IsText(data) {
		if data, err = FromText("GraphDef", data); err != nil {
			return nil, err
		}
	}
	err = fail.Catch(func() { g = Decode(data) })
	return g, err
}

func (b *Body) add(data wire.Message) {
	node := &Node{Name: data.Get(nodeName).String(), data: data}
	if b.byName[node.Name] != nil {
		fail.With("two nodes are named %q", node.Name)
	}
	b.byName[node.Name], b.Nodes = node, append(b.Nodes, node)
}

// Node returns the node that an input such as "a", "a:1" or "^a" refers to, or nil.
func (b *Body) Node(input string) *Node { return b.byName[ParseEdge(input).Node] }

// Function returns a function of the library, or nil.
func (g *Graph) Function(name string) *Function { return g.functions[name] }

// Body returns the function's nodes.
func (f *Function) Body() *Body {
	if f.body == nil {
		f.body = &Body{byName: map[string]*Node{}}
		for node := range f.data.All(functionNode) {
			f.body.add(node.Data)
		}
	}
	return f.body
}

// Args returns the names of the function's arguments.
func (f *Function) Args() (names []string) {
	for arg := range f.data.Get(functionSignature).Data.All(signatureInput) {
		names = append(names, arg.Data.Get(argName).String())
	}
	return names
}

// Results returns the tensors that the function returns.
func (f *Function) Results() (tensors []string) {
	sources := map[string]string{}
	for name, source := range f.data.Entries(functionRet) {
		sources[name] = string(source)
	}
	for arg := range f.data.Get(functionSignature).Data.All(signatureOutput) {
		tensors = append(tensors, sources[arg.Data.Get(argName).String()])
	}
	return tensors
}

// Op returns the kind of op.
func (n *Node) Op() string { return n.data.Get(nodeOp).String() }

// Inputs returns the data inputs and then the control inputs.
func (n *Node) Inputs() (inputs []string) {
	for f := range n.data.All(nodeInput) {
		inputs = append(inputs, f.String())
	}
	return inputs
}

// Attr returns the named attribute, or nil.
func (n *Node) Attr(name string) Value {
	for f := range n.data.All(nodeAttr) {
		if string(f.Data.Get(1).Data) == name {
			return Value(f.Data.Get(2).Data)
		}
	}
	return nil
}

// Edge is a parsed input: "node", "node:index", "^node" or, in a function, "node:port:index".
type Edge struct {
	Node, Port string
	Index      int
	Control    bool
}

// ParseEdge parses an input. An index that is not a number comes back negative.
func ParseEdge(input string) (e Edge) {
	input, e.Control = strings.CutPrefix(input, "^")
	var index string
	if e.Node, index, _ = strings.Cut(input, ":"); index == "" {
		return e
	}
	if port, rest, ok := strings.Cut(index, ":"); ok {
		e.Port, index = port, rest
	}
	var err error
	if e.Index, err = strconv.Atoi(index); err != nil {
		e.Index = -1
	}
	return e
}

// Text returns a string that two functions share if they differ only in name.
func (f *Function) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%q %q", f.Args(), f.Results())
	for field := range f.data.Fields() {
		if field.Number == functionNode || field.Number == functionControlRet {
			text.Write(field.Data)
		}
	}
	return text.String()
}
