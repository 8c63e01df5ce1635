package tflite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/tensor"
)

// operatorWriter collects what the file says of one operator.
type operatorWriter struct {
	*subgraph
	op                           *ir.Op
	builtin                      builtin
	code                         int
	in, out, intermediateTensors []int
	subgraphs                    []int // one for each region
	values                       []slotValue
	custom                       []byte
	// subgraphOf returns the subgraph of the function that an attribute names. As a method it would make the table of builtins depend on itself.
	subgraphOf func(attr string) int
}

func (g *subgraph) operator(op *ir.Op) {
	code, ok := codes[op.Name()]
	if !ok {
		fail.With("is not a TFLite builtin")
	}
	least, _ := op.Def.OperandCounts()
	if results, _ := op.Def.ResultCounts(); len(op.Operands()) < least || len(op.Results()) < results {
		fail.With("has too few operands or results")
	}
	w := &operatorWriter{subgraph: g, op: op, builtin: builtins[code]}
	w.subgraphOf = func(attr string) int { return g.function(g.resolve(op.Str(attr))) }
	for i, v := range op.Operands() {
		if slices.Contains(tfl.StateOperands(op), i) && !v.IsNone() {
			w.in = append(w.in, w.state(v))
		} else {
			w.in = append(w.in, g.tensorOf(v))
		}
	}
	w.completeInputs()
	name := cmp.Or(op.Loc.Name, op.Name())
	for i, v := range op.Results() {
		if g.indices[v] = g.add(name, v.Type); i > 0 {
			g.tensors[g.indices[v]].name += fmt.Sprint(":", i)
		}
		w.out, g.tensors[g.indices[v]].source = append(w.out, g.indices[v]), v
	}
	w.regions()
	w.intermediates(name)
	for _, f := range w.builtin.fields {
		w.values = append(w.values, f.write(w, f.load(op)))
	}
	entry := opcode{code: code}
	if code == customCode {
		var err error
		if w.custom, err = tfl.CustomOptions(op); err != nil {
			fail.With("has bad options: %w", err)
		}
		entry.custom = op.Str("custom_code")
	}
	var since Release
	entry.version, since = versionOf(op, w.builtin)
	w.code, g.runtime = g.opcode(entry), max(g.runtime, since)
	g.operators = append(g.operators, w)
}

// state returns a variable tensor that holds v and that nothing else needs unchanged.
func (w *operatorWriter) state(v *ir.Value) int {
	if dense, ok := v.Dense(); ok {
		var zero int64
		if q, ok := v.Quant(); ok && q.Storage == tensor.Int8 {
			zero = q.Zero()
		}
		if dense.Stored().Len() > 0 && (!dense.Splat() || v.DType() == tensor.String || dense.Stored().Float(0) != float64(zero)) {
			fail.With("starts from a constant state that is not zero, which a .tflite file cannot hold")
		}
		return w.variable(cmp.Or(v.Op().Loc.Name, "state"), dense.Type().WithElem(v.Elem()))
	}
	index := w.tensorOf(v)
	if v.OnlyUser() != nil && w.tensors[index].source == v {
		w.tensors[index].variable = true
		return index
	}
	// A concatenation of one tensor is a copy.
	source := ir.NewOp("tfl.concatenation", ir.Loc{Name: w.op.Loc.Name + "/state"}, []*ir.Value{v}, []ir.Type{v.Type}, nil)
	defer source.Erase()
	w.operator(source)
	index = w.indices[source.Result(0)]
	w.tensors[index].variable = true
	return index
}

// completeInputs gives each kernel its optional input in the form that it accepts.
func (w *operatorWriter) completeInputs() {
	last := len(w.in) - 1
	switch {
	case last < 0 || w.in[last] != -1:
	case w.op.Is("tfl.transpose_conv", "tfl.lsh_projection", "tfl.padv2"):
		w.in = w.in[:last]
	case w.op.Is("tfl.conv_2d"):
		w.in[last] = w.zeroBias(0)
	case w.op.Is("tfl.depthwise_conv_2d"):
		w.in[last] = w.zeroBias(3)
	}
}

func (w *operatorWriter) zeroBias(axis int) int {
	x, filter := w.op.Operand(0), w.op.Operand(1)
	if filter.Rank() != 4 || filter.Shape()[axis] == ir.Dynamic {
		fail.With("has no bias, and an unknown number of channels")
	}
	elem := x.Elem()
	if input, ok := x.Quant(); ok {
		weights, ok := filter.Quant()
		if !ok {
			fail.With("has a quantized input and a filter that is not")
		}
		scales := slices.Clone(weights.Scales())
		for i := range scales {
			scales[i] *= input.Scale()
		}
		storage := tensor.Int32
		if input.Storage == tensor.Int16 && w.op.Attr("quantized_bias_type") != (ir.TypeAttr{Type: ir.I32}) {
			storage = tensor.Int64
		}
		elem = ir.QuantPerAxis(storage, min(weights.Axis, 0), scales, make([]int64, len(scales)))
	}
	channels := filter.Shape()[axis]
	return w.constant(cmp.Or(w.op.Loc.Name, w.op.Name())+"/bias", ir.Tensor(elem, channels), tensor.New(ir.DTypeOf(elem), channels))
}

func (w *operatorWriter) intermediates(name string) {
	types, _ := w.op.Attr(intermediatesAttr).(ir.ArrayAttr)
	for _, attrName := range intermediateAttrs {
		if attr := w.op.Attr(attrName); attr != nil {
			types = append(slices.Clip(types), attr)
		}
	}
	for _, attr := range types {
		typ, _ := attr.(ir.TypeAttr)
		if _, ok := typ.Type.(ir.TensorType); !ok {
			typ.Type = ir.Tensor(typ.Type, 0)
		}
		w.intermediateTensors = append(w.intermediateTensors, w.add(name+"/intermediate", typ.Type))
	}
}

// regions writes a subgraph for each region. The values that the regions take from outside become further inputs.
func (w *operatorWriter) regions() {
	op := w.op
	if names := map[string]string{"tf.If": "then_branch else_branch", "tf.While": "cond body"}[op.Name()]; names != "" {
		for name := range strings.FieldsSeq(names) {
			w.subgraphs = append(w.subgraphs, w.subgraphOf(name))
		}
	}
	if len(op.Regions()) == 0 || tfl.StateOperands(op) != nil { // an LSTM's region only guides a quantizer
		return
	}
	captured, loop := slices.DeleteFunc(op.Captured(), (*ir.Value).IsConstant), op.Is("tfl.while", "stablehlo.while")
	if len(captured) > 0 && !loop && !op.Is("tfl.if", "stablehlo.case") {
		fail.With("has a body that uses values from outside")
	}
	w.in = append(w.in, w.tensorsOf(captured)...)
	for i, region := range op.Regions() {
		block := region.Entry()
		if block == nil || block.First() == nil {
			fail.With("has an empty region")
		}
		name := fmt.Sprint(op.Name(), "_", i)
		if block.First().Is("func.call") {
			name = block.First().Str("callee")
		}
		w.subgraphs = append(w.subgraphs, len(w.graphs))
		g := w.newGraph(name)
		args, passed := g.declare(block.Args()), g.declare(captured)
		if g.outputs = g.body(block, args); loop && i == 1 {
			g.outputs = append(g.outputs, passed...)
		}
	}
	if loop {
		for _, v := range captured {
			w.out = append(w.out, w.add(cmp.Or(op.Loc.Name, op.Name())+"/unchanged", v.Type))
		}
	}
}
