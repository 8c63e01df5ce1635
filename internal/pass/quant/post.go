package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// PostOptions say what PostQuantize keeps.
type PostOptions struct {
	// FloatIO keeps the ops that quantize the function's arguments and dequantize its results.
	FloatIO bool
	// PureCustom names the custom ops that may go if nothing uses them.
	PureCustom map[string]bool
}

// PostQuantize removes what is left of the recorded types once Quantize has run.
func PostQuantize(fn *ir.Op, o PostOptions) error {
	gatherConstants(fn)
	if !o.FloatIO {
		if err := ModifyIO(fn, tensor.Invalid, tensor.Invalid); err != nil {
			return err
		}
	}
	return rewrite.Apply(fn, []rewrite.Pattern{
		{Rewrite: o.pruneUnused},
		{Root: DequantizeOp, Rewrite: dropVolatile},
		{Root: QuantizeOp, Rewrite: requantizeDirectly},
		{Root: QuantizeOp, Rewrite: requantizeInProducer},
		{Root: "tfl.transpose", Rewrite: rearrangeConstant},
		{Root: "tfl.reshape", Rewrite: rearrangeConstant},
		{Root: "tfl.gather", Rewrite: gatherFirst},
	})
}

// pruneUnused erases an op whose only effect is on state that nothing else can see.
func (o PostOptions) pruneUnused(_ *ir.Builder, op *ir.Op) bool {
	if op.Used() || tfl.StateOperands(op) == nil && !o.PureCustom[op.Str("custom_code")] {
		return false
	}
	op.Erase()
	return true
}

// dequantize(quantize(x)) → x, if a pass added the pair. A quantized x is dequantized directly.
func dropVolatile(_ *ir.Builder, op *ir.Op) bool {
	quantize := op.Operand(0).From(QuantizeOp)
	if quantize == nil || !quantize.Bool(Volatile) {
		return false
	}
	if x := quantize.Operand(0); !IsReal(x) {
		op.SetOperand(0, x)
		return true
	}
	return rewrite.Replace(op, quantize.Operand(0))
}

// quantize(op(x)) → op(x) with the new type, if op can produce any scale.
func requantizeInProducer(_ *ir.Builder, op *ir.Op) bool {
	x := op.Operand(0)
	from, ok := x.Quant()
	if !ok || x.Op() == nil || x.OnlyUser() != op || from.Storage != op.Result(0).DType() {
		return false
	}
	if rule := RuleOf(x.Op()); !rule.Int8 || rule.SameScale || rule.IsFixed() || tfl.StateOperands(x.Op()) != nil {
		return false
	}
	x.Type = op.Result(0).Type
	return rewrite.Replace(op, x)
}

// transpose(constant) or reshape(constant) → constant, for quantized ones.
func rearrangeConstant(b *ir.Builder, op *ir.Op) bool {
	t, ok := op.Result(0).Quant()
	if !ok || len(op.Operands()) != 2 || op.Operand(0).From(QConstOp) == nil || op.Operand(0).Const() == nil || op.Operand(1).Const() == nil {
		return false
	}
	c := lower.New()
	var moved *ir.Value
	move := map[string]func(*core.Builder, *ir.Value, ...int) *ir.Value{
		"tfl.transpose": (*core.Builder).Transpose, "tfl.reshape": (*core.Builder).Reshape,
	}[op.Name()]
	if c.Try(func() { moved = move(&c.Builder, c.Const(op.Operand(0).Const()), op.Operand(1).Const().Ints()...) }) != nil {
		return false
	}
	return rewrite.Replace(op, QConst(b, ir.Dense(moved.Const()), t))
}

// gather(dequantize(table)) → dequantize(gather(table)), which expands only the rows that are read.
func gatherFirst(_ *ir.Builder, op *ir.Op) bool {
	table := source(op.Operand(0))
	if table == nil || table.From(QConstOp) == nil {
		return false
	}
	if t, _ := table.Quant(); t.Axis != ir.PerTensor {
		return false
	}
	op.SetOperand(0, table)
	StoreAs(op.Result(0), table.Elem())
	return true
}

// ModifyIO makes a function take and return integers in place of the real values that it quantizes on entry and
// dequantizes on exit. Each side is Float32 to stay as it is, an integer type, or Invalid for the type used inside.
func ModifyIO(fn *ir.Op, inputs, outputs tensor.DType) error {
	for _, arg := range fn.Body().Args() {
		inner := sink(arg)
		if inner == nil || inputs == tensor.Float32 {
			continue
		}
		outer, err := outerType(inner, inputs)
		if err != nil {
			return err
		}
		if arg.Type = arg.Tensor().WithElem(outer); arg.Elem() == inner.Elem() {
			inner.Op().Replace(arg)
		}
	}
	last := fn.Body().Last()
	for i, result := range last.Operands() {
		inner := source(result)
		shared := slices.ContainsFunc(result.Uses(), func(use ir.Use) bool { return use.Op != last })
		if inner == nil || outputs == tensor.Float32 || shared && outputs == tensor.Invalid {
			continue
		}
		outer, err := outerType(inner, outputs)
		if err != nil {
			return err
		}
		if inner.Elem() != ir.Type(outer) {
			inner = Quantized(ir.After(result.Op()), inner, outer, "")
		}
		if last.SetOperand(i, inner); !result.Used() {
			result.Op().Erase()
		}
	}
	fn.SyncSignature()
	return nil
}

func outerType(inner *ir.Value, storage tensor.DType) (ir.QuantType, error) {
	switch t, _ := inner.Quant(); {
	case storage == tensor.Invalid || storage == t.Storage:
		return t, nil
	case storage.Bits() == t.Storage.Bits():
		return quant.Restored(t, storage), nil
	default:
		return t, inner.Block().Parent().Errorf("has an input or output of type %v, which cannot become %v", t.Storage, storage)
	}
}
