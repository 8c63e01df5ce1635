package stablehlo

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// UnaryKinds gives the core op for each op with one operand that is just that.
var UnaryKinds = map[string]core.Kind{
	"abs": core.Abs, "negate": core.Neg, "sign": core.Sign, "floor": core.Floor, "ceil": core.Ceil,
	"round_nearest_even": core.RoundEven, "round_nearest_afz": core.RoundAway, "sqrt": core.Sqrt, "rsqrt": core.Rsqrt, "cbrt": core.Cbrt,
	"exponential": core.Exp, "exponential_minus_one": core.Expm1, "log": core.Log, "log_plus_one": core.Log1p,
	"sine": core.Sin, "cosine": core.Cos, "tan": core.Tan, "tanh": core.Tanh, "logistic": core.Logistic,
	"not": core.Not, "popcnt": core.Popcount, "count_leading_zeros": core.Clz, "is_finite": core.IsFinite, "real": core.Real, "imag": core.Imag,
	"chlo.erf": core.Erf, "chlo.erfc": core.Erfc, "chlo.tan": core.Tan,
}

// BinaryKinds is UnaryKinds for two operands.
var BinaryKinds = map[string]core.Kind{
	"add": core.Add, "subtract": core.Sub, "multiply": core.Mul, "divide": core.Div, "remainder": core.Rem, "power": core.Pow,
	"maximum": core.Max, "minimum": core.Min, "atan2": core.Atan2, "and": core.And, "or": core.Or, "xor": core.Xor, "complex": core.Complex,
	"shift_left": core.ShiftLeft, "shift_right_arithmetic": core.ShiftRight, "shift_right_logical": core.ShiftRightLogical,
}

// Comparisons gives the core op for each direction of compare.
var Comparisons = map[string]core.Kind{
	"EQ": core.Equal, "NE": core.NotEqual, "LT": core.Less, "LE": core.LessEqual, "GT": core.Greater, "GE": core.GreaterEqual,
}

var otherElementwise = map[string]single{
	"convert": convert, "uniform_dequantize": convert, "reduce_precision": reducePrecision,
	"select": selectOp, "chlo.broadcast_select": selectOp,
	"clamp":       func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return c.Min(c.Max(in[1], in[0]), in[2]) },
	"chlo.square": square, "fma": fusedMultiplyAdd, "log2": log2,
	"exp2": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return exp2(c, in[0]) },
	"chlo.conj": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.Conjugate(&c.Builder, in[0])
	},
	"chlo.is_pos_inf": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return isInfinity(c, in[0]) },
	"chlo.is_neg_inf": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return isInfinity(c, c.Unary(core.Neg, in[0]))
	},
	"chlo.is_inf": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return isInfinity(c, c.Unary(core.Abs, in[0]))
	},
}

func convert(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, dtype := in[0], resultType(op)
	if x.DType() == tensor.Float32 && dtype.IsInteger() && dtype.Bits() == 8 && isWhole(x) { // the engine has a kernel for this form
		return c.Quantize(x, c.Like(x, 1), c.Int(tensor.Int32, 0), dtype)
	}
	return c.Convert(x, dtype)
}

// isWhole reports whether x was rounded, and since then only shifted and clamped by whole numbers.
func isWhole(x *ir.Value) bool {
	for op := x.Op(); op.Is(core.Add, core.Max, core.Min); op = x.Op() {
		by := op.Operand(1).Const()
		if x = op.Operand(0); by == nil || by.Len() != 1 || by.Float(0) != math.Trunc(by.Float(0)) {
			return false
		}
	}
	return x.Op().Is(core.RoundEven, core.RoundAway)
}

// addIntegers merges constant terms, so that a product's offsets become its one bias.
func addIntegers(c *lower.Context, x, y *ir.Value) *ir.Value {
	if inner := x.Op(); y.From(core.Constant) != nil && inner.Is(core.Add, core.Sub) && inner.Operand(1).From(core.Constant) != nil {
		return c.Add(inner.Operand(0), c.Binary(inner.Name(), y, inner.Operand(1)))
	}
	return c.Add(x, y)
}

func selectOp(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	return c.Select(in[0], in[1], in[2])
}

// square factors a complex number's real part, whose two terms could overflow although their difference does not.
func square(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	if !in[0].DType().IsComplex() {
		return c.Mul(in[0], in[0])
	}
	x, y := c.Unary(core.Real, in[0]), c.Unary(core.Imag, in[0])
	cancels := c.Binary(core.And, c.Unary(core.IsFinite, x), c.Binary(core.Equal, c.Unary(core.Abs, x), c.Unary(core.Abs, y)))
	return c.Binary(core.Complex, c.Select(cancels, c.Like(x, 0), c.Mul(c.Sub(x, y), c.Add(x, y))), c.Mul(c.Mul(x, y), c.Like(x, 2)))
}

func exp2(c *lower.Context, x *ir.Value) *ir.Value { return c.Binary(core.Pow, c.Like(x, 2), x) }

// log2 is exact at powers of two, where programs take its floor or ceiling.
func log2(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
	x := in[0]
	near := c.Binary(core.Div, c.Unary(core.Log, x), c.Like(x, math.Ln2))
	if x.DType().IsComplex() {
		return near
	}
	whole := c.Unary(core.RoundEven, near)
	return c.Select(c.Binary(core.Equal, exp2(c, whole), x), whole, near)
}

func isInfinity(c *lower.Context, x *ir.Value) *ir.Value {
	return c.Binary(core.Equal, x, c.Like(x, math.Inf(1)))
}

// binary defines integer division by zero as XLA does: the quotient has every bit set and the remainder is x.
func binary(c *lower.Context, kind core.Kind, x, y *ir.Value) *ir.Value {
	if kind == core.Add && x.DType().IsInteger() {
		return addIntegers(c, x, y)
	}
	divides := (kind == core.Div || kind == core.Rem) && y.DType().IsInteger()
	if !divides || y.Const() != nil && !slices.Contains(y.Const().Floats(), 0) {
		return c.Binary(kind, x, y)
	}
	undefined, otherwise := c.Binary(core.Equal, y, c.Like(y, 0)), x
	if kind == core.Div {
		otherwise = c.Int(x.DType(), -1)
	}
	return c.Select(undefined, otherwise, c.Binary(kind, x, c.Select(undefined, c.Like(y, 1), y)))
}

func compare(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	kind := Comparisons[hlo.EnumOf(op, "comparison_direction")]
	if kind == "" {
		fail.With("has no comparison direction")
	}
	return c.Binary(kind, comparisonKey(c, op, in[0]), comparisonKey(c, op, in[1]))
}

// comparisonKey returns what a compare op really compares: for TOTALORDER, integers that are ordered as the floats are.
func comparisonKey(c *lower.Context, op *ir.Op, x *ir.Value) *ir.Value {
	if hlo.EnumOf(op, "compare_type") != "TOTALORDER" || !x.DType().IsFloat() {
		return x
	}
	if floatLayouts[x.DType()].bits == tensor.Invalid {
		x = c.Convert(x, tensor.Float32)
	}
	pattern := c.Bitcast(x, floatLayouts[x.DType()].bits)
	_, greatest := pattern.DType().Range()
	flipped := c.Binary(core.Xor, pattern, c.Const(tensor.Scalar(greatest).Convert(pattern.DType())))
	return c.Select(c.Binary(core.Less, pattern, c.Like(pattern, 0)), flipped, pattern)
}

var floatLayouts = map[tensor.DType]struct {
	bits               tensor.DType
	exponent, mantissa int
}{
	tensor.Float16: {tensor.Int16, 5, 10}, tensor.BFloat16: {tensor.Int16, 8, 7},
	tensor.Float32: {tensor.Int32, 8, 23}, tensor.Float64: {tensor.Int64, 11, 52},
}

// reducePrecision rounds the mantissa to even, then overflows to infinity or underflows to zero.
func reducePrecision(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
	x, exponent, mantissa := in[0], op.Int("exponent_bits"), op.Int("mantissa_bits")
	if floatLayouts[x.DType()].bits == tensor.Invalid {
		x = c.Convert(x, tensor.Float32)
	}
	layout, result := floatLayouts[x.DType()], x
	word := func(n int64) *ir.Value { return c.Const(tensor.Scalar(n).Convert(layout.bits)) }
	if cut := layout.mantissa - mantissa; cut > 0 {
		pattern := c.Bitcast(x, layout.bits)
		odd := c.Binary(core.And, c.Binary(core.ShiftRightLogical, pattern, word(int64(cut))), word(1))
		rounded := c.Binary(core.And, c.Add(pattern, c.Add(odd, word(1<<(cut-1)-1))), word(-1<<cut))
		result = c.Bitcast(rounded, x.DType())
	}
	if exponent < layout.exponent {
		size, bias := c.Unary(core.Abs, result), 1<<(exponent-1)-1
		overflows := c.Binary(core.GreaterEqual, size, c.Like(x, math.Ldexp(1, bias+1)))
		underflows := c.Binary(core.Less, size, c.Like(x, math.Ldexp(1, 1-bias)))
		result = c.Mul(result, c.Select(overflows, c.Like(x, math.Inf(1)), c.Convert(c.Unary(core.Not, underflows), x.DType())))
	}
	if result != x {
		nan := x
		if mantissa == 0 { // no pattern is left for NaN
			nan = c.Like(x, math.Inf(1))
		}
		result = c.Select(c.Binary(core.Equal, x, x), result, nan)
	}
	return c.Convert(result, in[0].DType())
}
