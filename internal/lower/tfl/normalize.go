package tfl

import (
	"math"
	"slices"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

func l2Normalize(c call) *ir.Value {
	const epsilon = 1e-6
	x := c.in[0]
	norm := c.Max(c.Unary(core.Sqrt, c.Reduce(core.Add, square(c), -1)), c.Like(x, epsilon))
	return c.activate(c.Mul(x, c.Div(c.Like(x, 1), norm)))
}

func exactL2Normalize(c call) *ir.Value {
	zero := int32(c.result().zero)
	return c.mapRows(c.centered(0), c.outType(), func(row []int32) {
		var sum int32
		for _, n := range row {
			sum += n * n
		}
		m := inverseSqrt(sum)
		for i, n := range row {
			if c.outType().IsSigned() {
				row[i] = eval.Multiplier{Mantissa: m.Mantissa, Shift: m.Shift + 7}.Apply(n) + zero
			} else {
				row[i] = m.Apply(128*n) + zero
			}
		}
	})
}

// softmax keeps to TFLite's curves for int16, which stray from the true values by many steps.
func softmax(c call) *ir.Value {
	if c.in[0].DType() == tensor.Int16 {
		return softmax16(c)
	}
	return c.viaFloat(func(c call) *ir.Value { return compose.Softmax(c.b, c.in[0], c.op.Float("beta")) })
}

// The whole bits of a logit's distance from the greatest, and of a sum of their exponentials.
const logitBits, sumBits = 5, 12

// logits turns differences between 8-bit logits into fixed point.
type logits struct {
	eval.Multiplier
	least int32 // a difference below this does not fit, and counts for nothing
}

func logitsOf(beta float64, in affine) logits {
	m := multiplier(min(beta*float64(in.scale)*(1<<(31-logitBits)), math.MaxInt32))
	return logits{m, -int32(min(math.Ldexp(1<<logitBits-1, 31-logitBits-m.Shift), math.MaxInt32))}
}

func (l logits) exp(difference int32) int32 {
	if difference < l.least {
		return 0
	}
	return word32.exp(l.Apply(difference), logitBits)
}

// center subtracts the greatest entry from each, and returns the sum of their exponentials.
func (l logits) center(row []int32) (sum int32) {
	greatest := slices.Max(row)
	for i := range row {
		row[i] -= greatest
		sum = word32.saturate(int64(sum) + int64(word32.scale(l.exp(row[i]), -sumBits)))
	}
	return sum
}

func exactSoftmax(c call) *ir.Value {
	if c.in[0].DType() == tensor.Int16 {
		return softmax16(c)
	}
	l := logitsOf(c.op.Float("beta"), c.operand(0))
	least, _ := c.outType().Range()
	return c.mapRows(c.in[0], c.outType(), func(row []int32) {
		inverse, exponent := reciprocal(l.center(row), sumBits)
		for i, difference := range row {
			row[i] = word32.scale(word32.mul(inverse, l.exp(difference)), c.outType().Bits()-31-exponent) + int32(least)
		}
	})
}

func exactLogSoftmax(c call) *ir.Value {
	if c.in[0].DType() == tensor.Int16 {
		return c.viaFloat(apply(compose.LogSoftmax))
	}
	const resultBits = 4
	l, zero := logitsOf(1, c.operand(0)), int32(c.result().zero)
	inverse := multiplier(math.Ldexp(1, 31-l.Shift) / float64(l.Mantissa))
	return c.mapRows(c.in[0], c.outType(), func(row []int32) {
		logSum := logarithm(l.center(row), sumBits)
		floor := max(l.least-1, inverse.Apply(logSum+math.MinInt32))
		for i, difference := range row {
			if row[i] = math.MinInt32; difference > floor {
				row[i] = word32.scale(l.Apply(difference)-logSum, logitBits+resultBits-31) + zero
			}
		}
	})
}

// softmax16 reads eˣ over [−10, 0] and 1 ÷ (1 + x) over [0, 1] from curves.
func softmax16(c call) *ir.Value {
	const steps = math.MaxUint16
	unit := affine{2.0 / steps, 0}
	exps := curve[float64](affine{10.0 / steps, math.MaxInt16}, unit, math.Exp)
	inverses := curve[float64](affine{1.0 / steps, math.MinInt16}, unit, func(x float64) float64 { return 1 / (1 + x) })
	read := func(samples []int32, x *ir.Value, offset float64) *ir.Value {
		x = compose.Clamp(c.b, c.Add(x, c.Like(x, offset)), math.MinInt16, math.MaxInt16)
		return c.onCurve(samples, c.Convert(x, tensor.Int32))
	}
	roundOff := func(x, bits *ir.Value) *ir.Value {
		one := c.Like(x, 1)
		return c.Binary(core.ShiftRight, c.Add(c.Binary(core.ShiftRight, x, c.Sub(bits, one)), one), one)
	}

	x := c.Convert(c.in[0], tensor.Int32)
	factor := float64(c.operand(0).scale*float32(c.op.Float("beta"))) / (10.0 / steps)
	powers := read(exps, c.rescaleForClamp(c.Sub(x, c.Reduce(core.Max, x, -1)), factor), math.MaxInt16)
	sum := c.Convert(c.Reduce(core.Add, powers, -1), tensor.Int64)
	top := c.Sub(c.Like(sum, 63), c.Unary(core.Clz, sum))
	mantissa := roundOff(c.Binary(core.ShiftLeft, sum, c.Like(sum, 17)), c.Add(top, c.Like(top, 1)))
	result := roundOff(c.Mul(powers, read(inverses, mantissa, -(1<<16+1<<15))), c.Convert(top, tensor.Int32))
	return c.Convert(compose.Clamp(c.b, result, 0, math.MaxInt16), tensor.Int16)
}
