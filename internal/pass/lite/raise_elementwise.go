package lite

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// sameMeaning lists the elementwise core ops that are one tfl op.
var sameMeaning = map[core.Kind]string{
	core.Abs: "abs", core.Neg: "neg", core.Sign: "sign", core.Floor: "floor", core.Ceil: "ceil", core.RoundEven: "round",
	core.Sqrt: "sqrt", core.Rsqrt: "rsqrt", core.Exp: "exp", core.Log: "log", core.Sin: "sin", core.Cos: "cos",
	core.Tanh: "tanh", core.Logistic: "logistic", core.Add: "add", core.Sub: "sub", core.Mul: "mul", core.Div: "div",
	core.Pow: "pow", core.Max: "maximum", core.Min: "minimum", core.Atan2: "atan2", core.Xor: "bitwise_xor",
	core.Equal: "equal", core.NotEqual: "not_equal", core.Less: "less", core.LessEqual: "less_equal",
	core.Greater: "greater", core.GreaterEqual: "greater_equal", core.Select: "select_v2",
}

// onBools lists those that are another tfl op for bools.
var onBools = map[core.Kind]string{
	core.Not: "logical_not", core.And: "logical_and", core.Or: "logical_or", core.Xor: "not_equal",
	core.Min: "logical_and", core.Mul: "logical_and", core.Max: "logical_or", core.Add: "logical_or",
}

// The others are formulas, written so as to keep their precision over the whole range.
var (
	unaryFormulas = map[core.Kind]func(b builder, x *ir.Value) *ir.Value{
		core.Log1p: builder.log1p, core.Expm1: builder.expm1, core.RoundAway: builder.roundAway,
		core.Real: builder.realPart, core.Imag: builder.imagPart,
		core.Tan: func(b builder, x *ir.Value) *ir.Value { return b.div(b.apply("tfl.sin", x), b.apply("tfl.cos", x)) },
		core.Cbrt: func(b builder, x *ir.Value) *ir.Value {
			return b.mul(b.apply("tfl.sign", x), b.apply("tfl.pow", b.abs(x), b.number(x, 1.0/3)))
		},
		core.IsFinite: func(b builder, x *ir.Value) *ir.Value { return b.less(b.abs(x), b.number(x, math.Inf(1))) },
		core.Not:      func(b builder, x *ir.Value) *ir.Value { return b.sub(b.integer(x, -1), x) },
		core.Erf:      func(b builder, x *ir.Value) *ir.Value { return b.Value(core.Erf, x.Type, nil, x) },
		core.Erfc:     func(b builder, x *ir.Value) *ir.Value { return b.Value(core.Erfc, x.Type, nil, x) },
	}
	binaryFormulas = map[core.Kind]func(b builder, x, y *ir.Value) *ir.Value{
		core.Complex: builder.complex, core.Rem: builder.remainder, core.And: builder.bitwiseAnd,
		core.Or:        builder.bitwiseOr,
		core.ShiftLeft: builder.shiftLeft, core.ShiftRight: builder.shiftRight, core.ShiftRightLogical: builder.shiftRightLogical,
	}
)

func (b builder) raiseElementwise(op *ir.Op, in []*ir.Value) *ir.Value {
	kind, x, dtype := op.Name(), in[0], op.Result(0).DType()
	switch {
	case kind == core.Convert:
		return b.cast(x, dtype)
	case kind == core.Quantize:
		least, greatest := dtype.Range()
		steps := b.add(b.roundAway(b.div(x, in[1])), b.cast(in[2], tensor.Float32))
		return b.cast(b.clamp(steps, b.number(x, float64(least)), b.number(x, float64(greatest))), dtype)
	case kind == core.Dequantize:
		return b.mul(b.sub(b.cast(x, tensor.Float32), b.cast(in[2], tensor.Float32)), in[1])
	case x.DType() == tensor.Bool && onBools[kind] != "":
		return b.apply("tfl."+onBools[kind], in...)
	case kind == core.Abs && x.DType().IsComplex():
		return b.Value("tfl.complex_abs", x.Tensor().WithElem(ir.Scalar(dtype)), nil, x)
	case x.DType() == tensor.Int64 && longFormulas[kind] != nil:
		return longFormulas[kind](b, in)
	case x.DType() == tensor.Uint32 && kind == core.Div:
		return b.cast(b.longDivide(b.cast(x, tensor.Int64), b.cast(in[1], tensor.Int64)), dtype)
	case sameMeaning[kind] != "":
		return b.apply("tfl."+sameMeaning[kind], in...)
	case unaryFormulas[kind] != nil && x.DType().IsFloat() && x.DType().Bits() < 32:
		return b.cast(unaryFormulas[kind](b, b.cast(x, tensor.Float32)), dtype)
	case unaryFormulas[kind] != nil:
		return unaryFormulas[kind](b, x)
	case binaryFormulas[kind] != nil:
		return binaryFormulas[kind](b, x, in[1])
	}
	fail.With("%s has no counterpart in TFLite", kind)
	return nil
}

func (b builder) abs(x *ir.Value) *ir.Value      { return b.apply("tfl.abs", x) }
func (b builder) less(x, y *ir.Value) *ir.Value  { return b.apply("tfl.less", x, y) }
func (b builder) equal(x, y *ir.Value) *ir.Value { return b.apply("tfl.equal", x, y) }

// integer returns a scalar with v's element type, wrapped to fit it.
func (b builder) integer(v *ir.Value, n int) *ir.Value {
	return b.constant(tensor.FromInts(v.DType(), n).Reshape())
}

// log1p scales log(1 + x) by how much of x survived the addition.
func (b builder) log1p(x *ir.Value) *ir.Value {
	one := b.number(x, 1)
	sum := b.add(x, one)
	survived, log := b.sub(sum, one), b.apply("tfl.log", sum)
	corrected := b.where(b.equal(survived, x), log, b.mul(log, b.div(x, survived)))
	return b.where(b.equal(sum, one), x, corrected)
}

// expm1 sums the Taylor series where exp(x) − 1 would cancel.
func (b builder) expm1(x *ir.Value) *ir.Value {
	series := b.mul(x, b.polynomial(x, 1, 1.0/2, 1.0/6, 1.0/24, 1.0/120, 1.0/720))
	return b.where(b.less(b.abs(x), b.number(x, 0.25)), series, b.sub(b.apply("tfl.exp", x), b.number(x, 1)))
}

// polynomial takes its coefficients from the constant term up.
func (b builder) polynomial(x *ir.Value, coefficients ...float64) *ir.Value {
	last := len(coefficients) - 1
	sum := b.number(x, coefficients[last])
	for i := last - 1; i >= 0; i-- {
		sum = b.add(b.mul(x, sum), b.number(x, coefficients[i]))
	}
	return sum
}

// erf(x) or erfc(x) → a polynomial approximation, good to a few units in the last place of float32
func expandErf(b builder, op *ir.Op) bool {
	x := op.Operand(0)
	one, square := b.number(x, 1), b.mul(x, x)
	// The fit of erfc for positive arguments from Press and others, Numerical Recipes, section 6.2.
	t := b.div(one, b.add(b.mul(b.abs(x), b.number(x, 0.5)), one))
	exponent := b.polynomial(t, -1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806, 0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277)
	tail := b.mul(t, b.apply("tfl.exp", b.sub(exponent, square)))
	if op.Is(core.Erfc) {
		return rewrite.Replace(op, b.where(b.less(x, b.number(x, 0)), b.sub(b.number(x, 2), tail), tail))
	}
	const k = 2 / math.SqrtPi
	series := b.mul(x, b.polynomial(square, k, -k/3, k/10, -k/42, k/216, -k/1320))
	return rewrite.Replace(op, b.where(b.less(square, b.number(x, 0.25)), series, b.mul(b.apply("tfl.sign", x), b.sub(one, tail))))
}

func (b builder) roundAway(x *ir.Value) *ir.Value {
	even, half := b.apply("tfl.round", x), b.number(x, 0.5)
	return b.where(b.equal(b.abs(b.sub(x, even)), half), b.add(x, b.mul(b.apply("tfl.sign", x), half)), even)
}

// signedLike returns the non-negative size with x's sign.
func (b builder) signedLike(size, x *ir.Value) *ir.Value {
	return b.where(b.less(x, b.number(x, 0)), b.apply("tfl.neg", size), size)
}

func (b builder) size(x *ir.Value) *ir.Value {
	switch {
	case x.DType().IsUnsigned():
		return x
	case x.DType() == tensor.Int64:
		return b.apply("tfl.maximum", x, b.apply("tfl.neg", x))
	}
	return b.abs(x)
}

func (b builder) remainder(x, y *ir.Value) *ir.Value {
	return b.signedLike(b.apply("tfl.floor_mod", b.size(x), b.size(y)), x)
}

// asColumn adds a last axis of extent 1.
func (b builder) asColumn(v *ir.Value) *ir.Value {
	return b.reshape(v, append(v.Shape()[:v.Rank():v.Rank()], 1)...)
}

func (b builder) part(name string, z *ir.Value) *ir.Value {
	elem := ir.F32
	if z.DType() == tensor.Complex128 {
		elem = ir.F64
	}
	return b.Value(name, z.Tensor().WithElem(elem), nil, z)
}

func (b builder) realPart(z *ir.Value) *ir.Value {
	if !z.DType().IsComplex() {
		return z
	}
	return b.part("tfl.real", z)
}

func (b builder) imagPart(z *ir.Value) *ir.Value {
	if !z.DType().IsComplex() {
		return b.apply("tfl.zeros_like", z)
	}
	return b.part("tfl.imag", z)
}

// complex reads pairs of floats as complex numbers, since no builtin makes them from parts.
func (b builder) complex(re, im *ir.Value) *ir.Value {
	joint := broadcastType(re, im)
	column := func(v *ir.Value) *ir.Value { return b.asColumn(b.broadcast(v, joint.Shape())) }
	pairs := b.concat(joint.Rank(), column(re), column(im))
	return b.Value("tfl.bitcast", joint.WithElem(ir.Scalar(tensor.Complex64)), nil, pairs)
}
