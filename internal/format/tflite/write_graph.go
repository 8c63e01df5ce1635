package tflite

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// maxOps bounds the ops in a file. Calls are inlined, which could otherwise grow without limit.
const maxOps = 1 << 21

// subgraph collects what the file says of one subgraph.
type subgraph struct {
	*writer
	name            string
	tensors         []*tensorEntry
	inputs, outputs []int
	operators       []*operatorWriter
	indices         map[*ir.Value]int
}

type tensorEntry struct {
	source   *ir.Value // what it was made for; inlining can make other values stand for it too
	name     string
	named    bool // the name is that of an input or output
	typ      ir.TensorType
	shape    []int // nil for the type's own
	buffer   int
	variable bool
	stats    []float64
}

func (w *writer) newGraph(name string) *subgraph {
	g := &subgraph{writer: w, name: name, indices: map[*ir.Value]int{}}
	w.graphs = append(w.graphs, g)
	return g
}

func (g *subgraph) add(name string, t ir.Type) int {
	typ, ok := t.(ir.TensorType)
	if !ok {
		fail.With("has a value that is not a tensor")
	}
	typeCode(typ)
	g.tensors = append(g.tensors, &tensorEntry{name: name, typ: typ})
	return len(g.tensors) - 1
}

// declare adds inputs.
func (g *subgraph) declare(values []*ir.Value) []int {
	first := len(g.inputs)
	for _, v := range values {
		g.indices[v] = g.add(fmt.Sprint("arg", len(g.inputs)), v.Type)
		g.inputs, g.tensors[g.indices[v]].source = append(g.inputs, g.indices[v]), v
	}
	return slices.Clip(g.inputs[first:])
}

// body adds a block's ops, with the given tensors as its arguments, and returns what it yields.
func (g *subgraph) body(block *ir.Block, args []int) []int {
	if block == nil || block.Last() == nil || len(block.Args()) != len(args) || len(block.Region().Blocks()) != 1 {
		fail.With("has a body that is not one block with %d arguments", len(args))
	}
	if g.active[block] {
		fail.With("is recursive, which TFLite cannot run")
	}
	g.active[block] = true
	defer delete(g.active, block)
	g.bind(block.Args(), args)
	for op := block.First(); op != block.Last(); op = op.Next() {
		g.op(op)
	}
	return g.tensorsOf(block.Last().Operands())
}

func (g *subgraph) bind(values []*ir.Value, tensors []int) {
	if len(values) != len(tensors) {
		fail.With("has %d results, not %d", len(values), len(tensors))
	}
	for i, v := range values {
		g.indices[v] = tensors[i]
	}
}

func (g *subgraph) op(op *ir.Op) {
	defer fail.Wrap(func(err error) error {
		if _, placed := err.(*ir.Error); placed { //nolint:errorlint // only the outermost error matters
			return err
		}
		return op.Errorf("%w", err)
	})
	if g.visited++; g.visited > maxOps {
		fail.With("puts the model over the limit of %d ops", maxOps)
	}
	switch {
	case op.Has(ir.Constant): // written where it is used
	case op.Is("func.call"):
		g.bind(op.Results(), g.body(g.resolve(op.Str("callee")).Body(), g.tensorsOf(op.Operands())))
	case op.Is("tfl.densify"):
		g.bind(op.Results(), g.tensorsOf(op.Operands()))
	case op.Is(statsOp):
		g.bind(op.Results(), g.tensorsOf(op.Operands()))
		if stats, ok := op.Attr("layerStats").(ir.DenseAttr); ok && stats.Tensor().Len() == 2 {
			g.tensors[g.indices[op.Result(0)]].stats = stats.Tensor().Floats()
		}
	case op.Is("tfl.control_node"): // operators run in the order of the file, which meets every control edge
		results := g.body(op.Body(), nil)
		g.bind(op.Results()[:min(len(results), len(op.Results()))], results)
	default:
		g.operator(op)
	}
}

func (g *subgraph) tensorsOf(values []*ir.Value) []int {
	tensors := make([]int, len(values))
	for i, v := range values {
		tensors[i] = g.tensorOf(v)
	}
	return tensors
}

func (g *subgraph) tensorOf(v *ir.Value) int {
	if index, ok := g.indices[v]; ok {
		return index
	}
	if v.IsNone() {
		return -1
	}
	dense, ok := v.Dense()
	if !ok {
		fail.With("uses a value that is neither computed before it nor a dense constant")
	}
	if v.Op().Attr("compressed_data") != nil && dense.Stored().Len() == 1 && dense.Type().Shape().Len() > 1 {
		fail.With("uses a sparse constant whose dense value is only a placeholder")
	}
	name, typ := cmp.Or(v.Op().Loc.Name, v.Op().Name()), dense.Type().WithElem(v.Elem())
	if v.Op().Bool(tfl.IsVariable) {
		g.indices[v] = g.variable(name, typ)
	} else {
		g.indices[v] = g.constant(name, typ, dense.Tensor())
	}
	return g.indices[v]
}

func (g *subgraph) variable(name string, typ ir.TensorType) int {
	index := g.add(name, typ)
	g.tensors[index].variable = true
	return index
}

func (g *subgraph) constant(name string, typ ir.TensorType, values *tensor.Tensor) int {
	index := g.add(name, typ)
	// MLIR text holds stored integers in a signless type, which may also be wider than the storage.
	dtype := ir.DTypeOf(typ)
	if values.DType().Size() != dtype.Size() {
		values = values.Convert(dtype)
	}
	data := values.Bytes()
	switch dtype {
	case tensor.String:
		data = tfl.PackStrings(tensor.Data[string](values))
	case tensor.Int4:
		data = make([]byte, (values.Len()+1)/2)
		for i, nibble := range values.Bytes() {
			data[i/2] |= nibble & 15 << (i % 2 * 4)
		}
	}
	if len(data) > 0 {
		g.tensors[index].buffer = g.buffer(data)
	}
	return index
}
