package stablehlo

import (
	"math"

	hlo "github.com/quern-ml/quern/internal/dialect/stablehlo"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/pass/fold"
	"github.com/quern-ml/quern/internal/rewrite"
)

func simplify(module *ir.Op) error {
	return rewrite.Apply(module, fold.Patterns(lowerhlo.Rules), []rewrite.Pattern{{Root: "stablehlo.divide", Rewrite: multiplyByReciprocal}})
}

// divide(x, c) → multiply(x, 1 ÷ c), unless a reciprocal overflows or loses precision
func multiplyByReciprocal(b *ir.Builder, op *ir.Op) bool {
	divisor, ok := op.Operand(1).Dense()
	if !ok || !op.Result(0).DType().IsFloat() {
		return false
	}
	stored := divisor.Stored()
	c := lower.New()
	one, values := c.Float(stored.DType(), 1), c.Const(stored)
	reciprocal := c.Div(one, values)
	const tolerance = 0x1p-7 // bfloat16's rounding
	for _, product := range c.Mul(reciprocal, values).Const().Floats() {
		if !(math.Abs(product-1) <= tolerance) {
			return false
		}
	}
	factor := b.Constant(hlo.Constant, ir.DenseOf(divisor.Type(), reciprocal.Const()))
	return rewrite.Replace(op, b.Value("stablehlo.multiply", op.Result(0).Type, nil, op.Operand(0), factor))
}
