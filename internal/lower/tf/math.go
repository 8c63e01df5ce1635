package tf

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

var (
	unaryKinds = map[string]core.Kind{
		"Abs ComplexAbs": core.Abs, "Neg": core.Neg, "Sign": core.Sign, "Floor": core.Floor, "Ceil": core.Ceil,
		"Sqrt": core.Sqrt, "Rsqrt": core.Rsqrt, "Exp": core.Exp, "Expm1": core.Expm1, "Log": core.Log, "Log1p": core.Log1p,
		"Sin": core.Sin, "Cos": core.Cos, "Tan": core.Tan, "Tanh": core.Tanh, "Sigmoid": core.Logistic, "Erf": core.Erf,
		"Erfc": core.Erfc, "LogicalNot Invert": core.Not, "IsFinite": core.IsFinite, "Real": core.Real, "Imag": core.Imag,
	}
	binaryKinds = map[string]core.Kind{
		"Add AddV2": core.Add, "Sub": core.Sub, "Mul": core.Mul, "Div RealDiv": core.Div, "Mod TruncateMod": core.Rem,
		"Pow": core.Pow, "Maximum": core.Max, "Minimum": core.Min, "Atan2": core.Atan2, "Complex": core.Complex,
		"LogicalAnd BitwiseAnd": core.And, "LogicalOr BitwiseOr": core.Or, "BitwiseXor": core.Xor,
		"Less": core.Less, "LessEqual": core.LessEqual, "Greater": core.Greater, "GreaterEqual": core.GreaterEqual,
	}
)

// primitiveRules returns the rules of the ops that are one core op.
func primitiveRules() single {
	rules := single{}
	for names, kind := range unaryKinds {
		rules[names] = unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Unary(kind, x) })
	}
	for names, kind := range binaryKinds {
		rules[names] = binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return b.Binary(kind, x, y) })
	}
	return rules
}

type singleRule = func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value

func unary(f func(b *core.Builder, x *ir.Value) *ir.Value) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return f(&c.Builder, in[0]) }
}

func binary(f func(b *core.Builder, x, y *ir.Value) *ir.Value) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return f(&c.Builder, in[0], in[1]) }
}

// inGo is the rule of a function that core cannot express.
func inGo(f func(float64) float64) singleRule {
	return func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		x := c.Known(in[0]).Clone()
		for i := range x.Len() {
			x.SetFloat(i, f(x.Float(i)))
		}
		return c.Const(x)
	}
}

var mathRules = single{
	"Square":         unary(square),
	"Reciprocal Inv": unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Div(b.Like(x, 1), x) }),
	"Round Rint": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		if x.DType().IsInteger() {
			return x
		}
		return b.Unary(core.RoundEven, x)
	}),
	"IsNan": unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Binary(core.NotEqual, x, x) }),
	"IsInf": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Binary(core.Equal, b.Unary(core.Abs, x), b.Like(x, math.Inf(1)))
	}),
	"Asin": unary(compose.Asin),
	"Acos": unary(compose.Acos),
	"Atan": unary(compose.Atan),
	"Sinh": unary(func(b *core.Builder, x *ir.Value) *ir.Value { return b.Mul(b.Unary(core.Tanh, x), compose.Cosh(b, x)) }),
	"Cosh": unary(compose.Cosh),
	"Asinh": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		size, one := b.Unary(core.Abs, x), b.Like(x, 1)
		near := b.Add(size, b.Div(square(b, x), b.Add(one, b.Unary(core.Sqrt, b.Add(one, square(b, x))))))
		return b.Mul(b.Unary(core.Sign, x), logOfDoubleWhenLarge(b, size, b.Unary(core.Log1p, near)))
	}),
	"Acosh": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		excess := b.Sub(x, b.Like(x, 1))
		root := b.Mul(b.Unary(core.Sqrt, excess), b.Unary(core.Sqrt, b.Add(x, b.Like(x, 1))))
		return logOfDoubleWhenLarge(b, x, b.Unary(core.Log1p, b.Add(excess, root)))
	}),
	"Atanh":  unary(compose.Atanh),
	"Lgamma": inGo(func(x float64) float64 { value, _ := math.Lgamma(x); return value }),
	"Erfinv": inGo(math.Erfinv),
	"Ndtri":  inGo(func(p float64) float64 { return -math.Sqrt2 * math.Erfcinv(2*p) }),
	"Conj":   unary(compose.Conjugate),
	"Angle": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Binary(core.Atan2, b.Unary(core.Imag, x), b.Unary(core.Real, x))
	}),
	"PopulationCount": unary(func(b *core.Builder, x *ir.Value) *ir.Value {
		return b.Convert(b.Unary(core.Popcount, x), tensor.Uint8)
	}),

	"FloorDiv":          binary(compose.FloorDiv),
	"FloorMod":          binary(compose.FloorMod),
	"SquaredDifference": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return squaredNorm(b, b.Sub(x, y)) }),
	"TruncateDiv": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value {
		quotient := b.Div(x, y)
		if x.DType().IsInteger() {
			return quotient
		}
		return b.Mul(b.Unary(core.Sign, quotient), b.Unary(core.Floor, b.Unary(core.Abs, quotient)))
	}),
	"DivNoNan": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return zeroWith(b, y, b.Div(x, y)) }),
	"MulNoNan": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return zeroWith(b, y, b.Mul(x, y)) }),
	"Xdivy":    binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return zeroWith(b, x, b.Div(x, y)) }),
	"Xlogy":    binary(func(b *core.Builder, x, y *ir.Value) *ir.Value { return zeroWith(b, x, b.Mul(x, b.Unary(core.Log, y))) }),
	"Xlog1py": binary(func(b *core.Builder, x, y *ir.Value) *ir.Value {
		return zeroWith(b, x, b.Mul(x, b.Unary(core.Log1p, y)))
	}),
	"LeftShift":  binary(compose.ShiftLeft),
	"RightShift": binary(compose.ShiftRight),
	"Equal":      equality(core.Equal),
	"NotEqual":   equality(core.NotEqual),
	"ApproximateEqual": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		gap := c.Unary(core.Abs, c.Sub(in[0], in[1]))
		return c.Binary(core.Less, gap, c.Like(gap, op.Float("tolerance")))
	},
	"SigmoidGrad": binary(func(b *core.Builder, y, dy *ir.Value) *ir.Value { return b.Mul(dy, b.Mul(y, b.Sub(b.Like(y, 1), y))) }),
	"TanhGrad":    binary(func(b *core.Builder, y, dy *ir.Value) *ir.Value { return b.Mul(dy, b.Sub(b.Like(y, 1), square(b, y))) }),
	"SqrtGrad":    binary(func(b *core.Builder, y, dy *ir.Value) *ir.Value { return b.Div(b.Mul(dy, b.Like(y, 0.5)), y) }),
	"RsqrtGrad": binary(func(b *core.Builder, y, dy *ir.Value) *ir.Value {
		return b.Mul(b.Mul(dy, b.Like(y, -0.5)), b.Mul(y, square(b, y)))
	}),

	"AddN":        func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return compose.Sum(&c.Builder, in...) },
	"ClipByValue": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return c.Max(c.Min(in[0], in[2]), in[1]) },
	"SelectV2":    func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value { return c.Select(in[0], in[1], in[2]) },
	"Select": func(c *lower.Context, _ *ir.Op, in []*ir.Value) *ir.Value {
		return compose.SelectRows(&c.Builder, in[0], in[1], in[2])
	},
	"Cast": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value { return asResult(c, op, 0, in[0]) },
	"Bitcast": func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		return c.Bitcast(in[0], op.Result(0).DType())
	},
	"ToBool": unary(truth),
}

func square(b *core.Builder, x *ir.Value) *ir.Value { return b.Mul(x, x) }

func squaredNorm(b *core.Builder, x *ir.Value) *ir.Value { return b.Mul(x, compose.Conjugate(b, x)) }

// logOfDoubleWhenLarge returns log 2x, which asinh and acosh tend to, where the usual formula could overflow.
func logOfDoubleWhenLarge(b *core.Builder, x, usual *ir.Value) *ir.Value {
	large := 1e8
	if x.DType() == tensor.Float16 {
		large = 64
	}
	return b.Select(b.Binary(core.Greater, x, b.Like(x, large)), b.Add(b.Unary(core.Log, x), b.Like(x, math.Ln2)), usual)
}

// zeroWith returns 0 where x is 0, and otherwise value.
func zeroWith(b *core.Builder, x, value *ir.Value) *ir.Value {
	zero := b.Like(x, 0)
	return b.Select(b.Binary(core.Equal, x, zero), zero, value)
}

func equality(kind core.Kind) singleRule {
	return func(c *lower.Context, op *ir.Op, in []*ir.Value) *ir.Value {
		if _, ok := tensor.Broadcast(in[0].Shape(), in[1].Shape()); !ok && !op.Bool("incompatible_shape_error") {
			return c.Const(tensor.Scalar(kind == core.NotEqual))
		}
		return c.Binary(kind, in[0], in[1])
	}
}

// truth is how control flow reads a condition: a scalar is true unless it is zero, any other array unless it is empty.
func truth(b *core.Builder, x *ir.Value) *ir.Value {
	switch {
	case x.Rank() > 0:
		return b.Const(tensor.Scalar(x.Shape().Len() > 0))
	case x.DType() == tensor.String:
		return b.Binary(core.NotEqual, x, b.Const(tensor.Scalar("")))
	}
	return b.Convert(x, tensor.Bool)
}
