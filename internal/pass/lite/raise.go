package lite

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// raiser builds a core op from tfl ops. in holds the operands as tfl values. It fails through fail.With.
type raiser func(b builder, op *ir.Op, in []*ir.Value) *ir.Value

// raisers has the core ops that are not elementwise; see raiseElementwise for the others.
var raisers = map[core.Kind]raiser{
	core.Constant: func(b builder, op *ir.Op, _ []*ir.Value) *ir.Value { return b.constant(op.Result(0).Const()) },
	core.Reshape:  func(b builder, op *ir.Op, in []*ir.Value) *ir.Value { return b.reshape(in[0], op.Result(0).Shape()...) },
	core.Concat:   func(b builder, op *ir.Op, in []*ir.Value) *ir.Value { return b.concat(op.Int("axis"), in...) },
	core.Bitcast: func(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
		return b.Value("tfl.bitcast", op.Result(0).Type, nil, in[0])
	},
	core.Broadcast: raiseBroadcast,
	core.Transpose: func(b builder, op *ir.Op, in []*ir.Value) *ir.Value {
		return b.transposeAnyRank(in[0], op.Ints("perm"))
	},
	core.Slice:         raiseSlice,
	core.Pad:           raisePad,
	core.DynamicSlice:  raiseDynamicSlice,
	core.DynamicUpdate: raiseDynamicUpdate,
	core.Gather:        raiseGather,
	core.Lookup:        raiseLookup,
	core.Scatter:       raiseScatter,
	core.MatMul:        raiseMatMul,
	core.Conv:          raiseConv,
	core.FFT:           raiseFFT,
	core.Reduce:        raiseReduce,
	core.ReduceWindow:  raiseReduceWindow,
	core.Scan:          raiseScan,
	core.ArgReduce:     raiseArgReduce,
	core.ArgSort:       raiseArgSort,
}

// Raise rebuilds from builtins each op that TFLite cannot run, by tracing the op's rule and translating the core graph.
// An op stays as it is if it has no rule, needs values or shapes that are not known, or has a side effect.
func Raise(module *ir.Op, rules ...lower.Rules) error {
	for _, fn := range ir.Funcs(module) {
		raiseBlock(fn.Body(), rules)
	}
	special := false
	// An error function is often part of a GELU, which has a kernel.
	module.Walk(func(op *ir.Op) { special = special || op.Is(core.Erf, core.Erfc) })
	if special {
		if err := optimize(module, true, true); err != nil {
			return err
		}
	}
	defer syncSignatures(module)
	return sweep(module, on(expandErf, core.Erf, core.Erfc), widenPatterns(), on(selectOfEqualShapes, "tfl.select_v2"), explicitBroadcasts)
}

// syncSignatures records that a raised value's type may be more exact than the one it replaces.
func syncSignatures(module *ir.Op) {
	for _, fn := range ir.Funcs(module) {
		if fn.Body().Last().Is(ir.ReturnOp) {
			fn.SyncSignature()
		}
	}
}

// inputsOf returns the values that op and its regions read from outside.
func inputsOf(op *ir.Op) []*ir.Value { return slices.DeleteFunc(op.Inputs(), (*ir.Value).IsNone) }

// trace is the ops of one block as a core graph. They share it so that each rule can see how its operands were made.
type trace struct {
	*lower.Context
	raised ir.Mapping // the tfl value for each core value
}

func newTrace(rules []lower.Rules) trace { return trace{lower.New(rules...), ir.Mapping{}} }

func raiseBlock(block *ir.Block, rules []lower.Rules) {
	t := newTrace(rules)
	for op := range block.Ops() {
		foreign := !native(op) && !op.Has(ir.Terminator)
		if (foreign || kernelFault(op) != nil && !widens(op)) && t.Rule(op) != nil {
			if inputs := inputsOf(op); static(inputs...) {
				t.raise(op, inputs, false)
			} else if op.Has(ir.Elementwise) {
				// Such an op does the same whatever the shapes, so it can be traced on scalars.
				newTrace(rules).raise(op, inputs, true)
			}
		}
		for _, region := range op.Regions() {
			if op.Block() != nil && region.Entry() != nil {
				raiseBlock(region.Entry(), rules)
			}
		}
	}
}

// admit gives the trace a symbolic value for each input that it does not have yet.
func (t trace) admit(inputs []*ir.Value, onScalars bool) {
	for _, v := range inputs {
		if _, constant := v.Dense(); t.Values[v] != nil || constant && (!onScalars || v.Rank() == 0) {
			continue
		}
		shape := v.Shape()
		if onScalars {
			shape = nil
		}
		t.Values[v] = core.Input(v.DType(), shape)
		t.raised[t.Values[v]] = v
	}
}

func (t trace) raise(op *ir.Op, inputs []*ir.Value, onScalars bool) {
	if slices.ContainsFunc(slices.Concat(inputs, op.Results()), notNumbers) {
		return
	}
	t.admit(inputs, onScalars)
	if clear(t.Variables); t.Op(op) != nil || len(t.Variables) > 0 {
		return
	}
	b, results := builder{ir.Before(op)}, make([]*ir.Value, len(op.Results()))
	err := t.Try(func() {
		for i, result := range op.Results() {
			if results[i] = b.raised(t.Values[result], t.raised, onScalars); onScalars && results[i].Rank() != result.Rank() {
				fail.With("does not depend on its operands")
			}
			t.Values[results[i]] = t.Values[result]
		}
	})
	if err == nil {
		rewrite.Replace(op, results...)
		return
	}
	for _, result := range op.Results() { // its users can still be raised
		delete(t.Values, result)
	}
}

func notNumbers(v *ir.Value) bool { return v.IsQuantized() || v.DType() == tensor.Invalid }

// raised returns the tfl value for a core value, and adds it to done.
func (b builder) raised(v *ir.Value, done ir.Mapping, elementwiseOnly bool) *ir.Value {
	if done[v] != nil {
		return done[v]
	}
	op := v.Op()
	in := make([]*ir.Value, len(op.Operands()))
	for i, operand := range op.Operands() {
		in[i] = b.raised(operand, done, elementwiseOnly)
	}
	switch build := raisers[op.Name()]; {
	case op.Has(ir.Elementwise):
		done[v] = b.raiseElementwise(op, in)
	case build == nil || elementwiseOnly && v.Rank() > 0:
		fail.With("%s has no counterpart in TFLite", op.Name())
	default:
		done[v] = build(b, op, in)
	}
	return done[v]
}

// carriers gives, for each type with few kernels, a type with many that holds all its values.
var carriers = map[tensor.DType]tensor.DType{
	tensor.Float16: tensor.Float32, tensor.BFloat16: tensor.Float32, tensor.Bool: tensor.Int32, tensor.Int8: tensor.Int32,
	tensor.Uint8: tensor.Int32, tensor.Int16: tensor.Int32, tensor.Uint16: tensor.Int32, tensor.Uint32: tensor.Int64,
}

// linearOps treat real and imaginary parts alike and apart.
var linearOps = []string{
	"tfl.add", "tfl.sub", "tfl.neg", "tfl.sum", "tfl.cumsum", "tfl.concatenation", "tfl.transpose", "tfl.slice", "tfl.strided_slice",
	"tfl.pad", "tfl.padv2", "tfl.gather", "tfl.reverse_v2", "tfl.select", "tfl.select_v2", "tfl.dynamic_update_slice", "tfl.scatter_nd",
}

// widens reports whether op lacks a kernel for its type, but can run in another.
func widens(op *ir.Op) bool {
	k, known := kernels[op.Name()]
	if !known || k.data >= len(op.Operands()) || op.Operand(k.data).IsQuantized() {
		return false
	}
	dtype := op.Operand(k.data).DType()
	return !k.types.has(dtype) && (k.types.has(carriers[dtype]) || dtype == tensor.Complex64 && op.Is(linearOps...))
}

func widenPatterns() (patterns []rewrite.Pattern) {
	for name := range kernels {
		patterns = append(patterns, on(widen, name)...)
	}
	return patterns
}

// op(x) → cast(op(cast(x))), or complex(op(real(x)), op(imag(x)))
func widen(b builder, op *ir.Op) bool {
	if !widens(op) {
		return false
	}
	dtype := op.Operand(kernels[op.Name()].data).DType()
	in := func(carrier tensor.DType, convert func(v *ir.Value) *ir.Value) []*ir.Value {
		operands, types := slices.Clone(op.Operands()), ir.TypesOf(op.Results())
		for i, v := range operands {
			if v.DType() == dtype {
				operands[i] = convert(v)
			}
		}
		for i, result := range op.Results() {
			if result.DType() == dtype && !op.Is(comparisons...) {
				types[i] = result.Tensor().WithElem(ir.Scalar(carrier))
			}
		}
		return slices.Clone(b.Insert(ir.NewOp(op.Name(), op.Loc, operands, types, op.Attrs)).Results())
	}
	if dtype == tensor.Complex64 {
		return rewrite.Replace(op, b.complex(in(tensor.Float32, b.realPart)[0], in(tensor.Float32, b.imagPart)[0]))
	}
	results := in(carriers[dtype], func(v *ir.Value) *ir.Value { return b.cast(v, carriers[dtype]) })
	for i, result := range op.Results() {
		results[i] = b.cast(results[i], result.DType())
	}
	return rewrite.Replace(op, results...)
}
