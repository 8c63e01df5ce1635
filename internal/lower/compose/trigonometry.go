package compose

import (
	"math"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
)

// Asin returns the arc sine.
func Asin(b *core.Builder, x *ir.Value) *ir.Value { return b.Binary(core.Atan2, x, otherLeg(b, x)) }

// Acos returns the arc cosine.
func Acos(b *core.Builder, x *ir.Value) *ir.Value { return b.Binary(core.Atan2, otherLeg(b, x), x) }

// Atan returns the arc tangent.
func Atan(b *core.Builder, x *ir.Value) *ir.Value { return b.Binary(core.Atan2, x, b.Like(x, 1)) }

// otherLeg returns √(1 − x²), in a form that stays exact near 1.
func otherLeg(b *core.Builder, x *ir.Value) *ir.Value {
	return b.Unary(core.Sqrt, b.Mul(b.Sub(b.Like(x, 1), x), b.Add(b.Like(x, 1), x)))
}

// Cosh halves inside the exponent, so that it overflows no sooner than its result.
func Cosh(b *core.Builder, x *ir.Value) *ir.Value {
	half := b.Like(x, -math.Ln2)
	return b.Add(b.Unary(core.Exp, b.Add(half, x)), b.Unary(core.Exp, b.Sub(half, x)))
}

// Atanh returns the inverse of tanh.
func Atanh(b *core.Builder, x *ir.Value) *ir.Value {
	return b.Mul(b.Sub(b.Unary(core.Log1p, x), b.Unary(core.Log1p, b.Unary(core.Neg, x))), b.Like(x, 0.5))
}
