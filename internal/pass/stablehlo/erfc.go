package stablehlo

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower"
	lowerhlo "github.com/quern-ml/quern/internal/lower/stablehlo"
	"github.com/quern-ml/quern/internal/rewrite"
	"github.com/quern-ml/quern/tensor"
)

// JAX exports erfc, and so the exact GELU, as some sixty ops of polynomials. These are the ops that it uses.
var polynomialOps = []string{
	"stablehlo.add", "stablehlo.subtract", "stablehlo.multiply", "stablehlo.divide", "stablehlo.negate",
	"stablehlo.abs", "stablehlo.exponential", "stablehlo.compare", "stablehlo.select",
}

// select(|x| < c, …) → erfc(x), if it is a function of x alone that agrees with erfc to float32's precision
func restoreErfc(b *ir.Builder, op *ir.Op) bool {
	test := op.Operand(0).From("stablehlo.compare")
	if test == nil || test.Operand(0).From("stablehlo.abs") == nil || op.Result(0).Elem() != ir.F32 {
		return false
	}
	x := test.Operand(0).Op().Operand(0)
	f := formula{seen: map[*ir.Value]bool{x: true}}
	if x.Type != op.Result(0).Type || !f.collect(op.Result(0)) || !f.agrees(x, math.Erfc) {
		return false
	}
	return rewrite.Replace(op, b.Value("chlo.erfc", x.Type, nil, x))
}

// formula is a piecewise function of one tensor.
type formula struct {
	seen      map[*ir.Value]bool
	ops       []*ir.Op // each after those that it uses
	constants []*ir.Value
}

func (f *formula) collect(v *ir.Value) bool {
	const maxValues = 200
	if f.seen[v] {
		return true
	}
	f.seen[v] = true
	if value, ok := v.Dense(); ok {
		f.constants = append(f.constants, v)
		return value.Splat()
	}
	op := v.Op()
	if len(f.seen) > maxValues || !op.Is(polynomialOps...) || slices.ContainsFunc(op.Operands(), func(v *ir.Value) bool { return !f.collect(v) }) {
		return false
	}
	f.ops = append(f.ops, op)
	return true
}

// agrees tries a fine grid, the extremes, and each of the formula's constants, since its pieces may change at those.
func (f *formula) agrees(x *ir.Value, want func(float64) float64) bool {
	const reach, perUnit = 12, 256
	c := lower.New(lowerhlo.Rules)
	points := []float64{1e-30, 1e-5, 1e3, 1e30, math.Inf(1)}
	for i := range reach * perUnit {
		points = append(points, float64(i)/perUnit)
	}
	for _, v := range f.constants {
		value, _ := v.Dense()
		c.Values[v], points = c.Float(v.DType(), value.Stored().Float(0)), append(points, value.Stored().Float(0))
	}
	half := c.Const(tensor.FromFloats(tensor.Float32, points...))
	c.Values[x] = c.Concat(0, half, c.Unary(core.Neg, half))
	if slices.ContainsFunc(f.ops, func(op *ir.Op) bool { return c.Op(op) != nil }) {
		return false
	}
	got := c.Values[f.ops[len(f.ops)-1].Result(0)].Const()
	for i, point := range c.Values[x].Const().Floats() {
		const relative, absolute = 1e-5, 1e-37
		if got == nil || !(math.Abs(got.Float(i)-want(point)) <= relative*want(point)+absolute) {
			return false
		}
	}
	return true
}
