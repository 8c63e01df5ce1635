package quant

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/quant"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// DynamicOptions say which weights PrepareDynamic shrinks, and how.
type DynamicOptions struct {
	// Float16 stores constants as float16 and not as int8.
	Float16 bool
	// PerTensor gives weights one scale, and PerTensorDense does so for fully connected layers alone.
	PerTensor, PerTensorDense bool
	// MinElements is the size below which int8 weights are not worth their error.
	MinElements int
	// Custom lists the operands of custom ops that may be int8.
	Custom map[string][]int
}

// DefaultMinElements is the usual DynamicOptions.MinElements.
const DefaultMinElements = 1024

// PrepareDynamic records smaller types for weights, and leaves activations in float.
func PrepareDynamic(fn *ir.Op, o DynamicOptions) error {
	for _, op := range fn.Inside() {
		if op.Is(quant.Stats) {
			op.Replace(op.Operand(0))
		}
	}
	gatherConstants(fn)
	shrink := o.roundWeights
	if o.Float16 {
		shrink = halveConstants
	}
	shrunk := map[shrunkKey]*ir.Value{}
	for _, op := range fn.Inside() {
		if op.Str(KeepFloat) == "" && !op.Has(ir.Terminator) {
			shrink(op, shrunk)
		}
	}
	return rewrite.Apply(fn)
}

// shrunkKey lets the users of a constant share its smaller form.
type shrunkKey struct {
	constant *ir.Value
	axis     int
}

// ahead returns a builder whose values serve op and every later user of a constant.
func ahead(op *ir.Op, constant *ir.Value) *ir.Builder {
	for op.Block() != constant.Block() {
		op = op.Parent()
	}
	b := ir.Before(op)
	b.Loc = constant.Op().Loc
	return b
}

func (o DynamicOptions) roundWeights(op *ir.Op, shrunk map[shrunkKey]*ir.Value) {
	rule := RuleOf(op)
	indices := slices.DeleteFunc(slices.Concat(rule.Hybrid, o.Custom[op.Str("custom_code")]), func(i int) bool {
		return i >= len(op.Operands()) || op.Operand(i).IsNone()
	})
	unfit := func(i int) bool {
		v := op.Operand(i)
		return !IsRealConst(v) || v.Shape().Len() < o.MinElements || !quant.Extent(tensor.Data[float32](v.Const())).Finite()
	}
	// A recurrent kernel takes all its weights in one type.
	if tfl.StateOperands(op) != nil && slices.ContainsFunc(indices, unfit) {
		return
	}
	for _, i := range slices.DeleteFunc(indices, unfit) {
		key := shrunkKey{op.Operand(i), ir.PerTensor}
		if rule.Product != nil && !o.PerTensor && (!o.PerTensorDense || !op.Is("tfl.fully_connected")) && rule.Product.Axis < key.constant.Rank() {
			key.axis = rule.Product.Axis
		}
		if shrunk[key] == nil {
			t := quant.Narrow(tensor.Int8).FitSymmetric(key.axis, quant.Ranges(key.constant.Const(), key.axis)...)
			shrunk[key] = Rounded(ahead(op, key.constant), key.constant, t, "")
		}
		op.SetOperand(i, shrunk[key])
		if op.Def.Attr("asymmetric_quantize_inputs") != nil {
			op.SetAttr("asymmetric_quantize_inputs", ir.BoolAttr(true))
		}
	}
}

// largestFloat16 is the greatest finite float16.
const largestFloat16 = 65504

func halveConstants(op *ir.Op, shrunk map[shrunkKey]*ir.Value) {
	// TFLite's fast kernels want weights and their bias stored alike.
	if RuleOf(op).Product != nil && slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return IsRealConst(v) && !fitsFloat16(v.Const()) }) {
		return
	}
	for i, v := range op.Operands() {
		if !IsRealConst(v) || op.Is(QuantizeOp) || slices.Contains(tfl.StateOperands(op), i) {
			continue
		}
		key := shrunkKey{constant: v}
		if shrunk[key] == nil {
			if shrunk[key] = v; fitsFloat16(v.Const()) {
				b := ahead(op, v)
				shrunk[key] = dequantized(b, Const(b, eval.Convert(v.Const(), tensor.Float16)))
			}
		}
		op.SetOperand(i, shrunk[key])
	}
}

// fitsFloat16 rejects values that would overflow, and a tensor such as an epsilon that is all below the normal numbers.
func fitsFloat16(values *tensor.Tensor) bool {
	reach := quant.Extent(tensor.Data[float32](values)).Reach()
	return reach == 0 || math.Ldexp(1, -14) <= reach && reach <= largestFloat16
}
