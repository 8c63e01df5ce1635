package quant

import (
	"slices"

	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// The ops that these passes create.
const (
	QuantizeOp   = "tfl.quantize"
	DequantizeOp = "tfl.dequantize"
	QConstOp     = "tfl.pseudo_qconst"
	ConstOp      = "arith.constant"
	pseudoConst  = "tfl.pseudo_const"
)

// The marks of a quantize op that a pass added, and that may go again if nothing comes of it.
const (
	Volatile   = "volatile"
	propagated = "propagated"
)

// Quantized returns x, which is real or quantized, as type t. mark names a unit attribute for the op, or is "".
func Quantized(b *ir.Builder, x *ir.Value, t ir.QuantType, mark string) *ir.Value {
	result := x.Tensor().WithElem(t)
	attrs := ir.Attrs{"qtype": ir.TypeAttr{Type: result}}
	if mark != "" {
		attrs[mark] = ir.UnitAttr{}
	}
	return b.Value(QuantizeOp, result, attrs, x)
}

// dequantized returns the real numbers for which x stands.
func dequantized(b *ir.Builder, x *ir.Value) *ir.Value {
	return b.Value(DequantizeOp, x.Tensor().WithElem(ir.F32), nil, x)
}

// Rounded returns the real x rounded to type t: a quantize and a dequantize op, which is how a value's type is recorded.
func Rounded(b *ir.Builder, x *ir.Value, t ir.QuantType, mark string) *ir.Value {
	return dequantized(b, Quantized(b, x, t, mark))
}

// Annotate makes every user of v see it rounded to type t, and returns the rounded value.
func Annotate(v *ir.Value, t ir.QuantType, mark string) *ir.Value {
	uses := slices.Clone(v.Uses())
	rounded := Rounded(Behind(v), v, t, mark)
	for _, use := range uses {
		use.Op.SetOperand(use.Index, rounded)
	}
	return rounded
}

// Behind returns a builder that inserts just after v's definition.
func Behind(v *ir.Value) *ir.Builder {
	if v.Op() == nil {
		return ir.AtStart(v.Block())
	}
	return ir.After(v.Op())
}

// QConst returns the constant whose stored integers are given.
func QConst(b *ir.Builder, stored ir.DenseAttr, t ir.QuantType) *ir.Value {
	result := stored.Type().WithElem(t)
	return b.Value(QConstOp, result, ir.Attrs{"qtype": ir.TypeAttr{Type: result}, "value": stored})
}

// Const returns a constant.
func Const(b *ir.Builder, values *tensor.Tensor) *ir.Value {
	return b.Constant(ConstOp, ir.Dense(values))
}

// IsRealConst reports whether v is a float32 constant.
func IsRealConst(v *ir.Value) bool {
	_, constant := v.Dense()
	return constant && IsReal(v)
}

// source returns the quantized value of which v is the real form, or nil.
func source(v *ir.Value) *ir.Value {
	if op := v.From(DequantizeOp); op != nil && op.Operand(0).IsQuantized() {
		return op.Operand(0)
	}
	return nil
}

// sink returns the quantized value that v's only user makes of it, or nil.
func sink(v *ir.Value) *ir.Value {
	if user := v.OnlyUser(); user.Is(QuantizeOp) && IsReal(v) && user.Result(0).IsQuantized() {
		return user.Result(0)
	}
	return nil
}

// TypeOf returns the type recorded for a real value, by the op that defines it or by its only user.
func TypeOf(v *ir.Value) (ir.QuantType, bool) {
	for _, quantized := range []*ir.Value{source(v), sink(v)} {
		if quantized != nil {
			return quantized.Quant()
		}
	}
	return ir.QuantType{}, false
}

func retype(quantize *ir.Op, t ir.Type) {
	result := quantize.Result(0)
	result.Type = result.Tensor().WithElem(t)
	quantize.SetAttr("qtype", ir.TypeAttr{Type: result.Type})
}

// gatherConstants gives float constants one spelling, and moves them to the top of the function.
func gatherConstants(fn *ir.Op) {
	fn.Walk(func(op *ir.Op) {
		if op.Is(pseudoConst) {
			op.Def = ir.Lookup(ConstOp)
		}
	})
	rewrite.GatherConstants(fn)
}
