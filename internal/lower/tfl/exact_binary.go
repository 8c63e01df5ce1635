package tfl

import (
	"math"
	"math/bits"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/eval"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

// aligned brings both operands to one scale, which has shift more bits than twice the coarser of theirs.
func (c call) aligned(shift int) (x, y *ir.Value, scale float64) {
	first, second := float64(c.operand(0).scale), float64(c.operand(1).scale)
	common := 2 * max(first, second)
	return c.widened(0, shift, first/common), c.widened(1, shift, second/common), math.Ldexp(common, -shift)
}

func exactSum(kind core.Kind) rule {
	return func(c call) *ir.Value {
		shift := 20
		if c.outType() == tensor.Int16 {
			if sum := c.powerOfTwoSum(kind); sum != nil {
				return sum
			}
			shift = 15
		}
		x, y, scale := c.aligned(shift)
		return c.finish(c.Binary(kind, x, y), scale/float64(c.result().scale))
	}
}

// powerOfTwoSum is the older int16 kernel, which rounds each operand by a shift. It returns nil if that does not apply.
func (c call) powerOfTwoSum(kind core.Kind) *ir.Value {
	result, ok := exponentOf(c.result().scale)
	first, firstOK := exponentOf(c.operand(0).scale)
	second, secondOK := exponentOf(c.operand(1).scale)
	if !c.op.Bool("pot_scale_int16") || !ok || !firstOK || !secondOK || max(first, second) != result {
		return nil
	}
	shifted := func(i, exponent int) *ir.Value {
		return c.mapInts(c.in[i], tensor.Int32, func(n int32) int32 { return word32.scale(n, max(exponent-result, -31)) })
	}
	return c.activateStored(c.saturate(c.Binary(kind, shifted(0, first), shifted(1, second)), tensor.Int16))
}

// exponentOf returns the nearest power of two's exponent, and whether TFLite counts the scale as that power.
func exponentOf(scale float32) (int, bool) {
	exponent := math.Log2(float64(scale))
	return int(math.Round(exponent)), math.Abs(exponent-math.Round(exponent)) < 1e-3
}

func exactMul(c call) *ir.Value {
	product, factor := c.Mul(c.centered(0), c.centered(1)), float64(c.operand(0).scale*c.operand(1).scale/c.result().scale)
	if c.in[0].DType() == tensor.Int16 && c.outType().Bits() == 8 && factor == 0x1p-23 {
		// The kernel for an LSTM's last product rounds to 16 bits first.
		product, factor = c.shiftRight(c.shiftRightUp(product, 15), 8), 1
	}
	return c.finish(product, factor)
}

func exactSquaredDifference(c call) *ir.Value {
	shift := 7
	if c.outType() == tensor.Int16 {
		shift = 0
	}
	x, y, scale := c.aligned(shift)
	return c.finish(compose.SquaredDifference(c.b, x, y), scale*scale/float64(c.result().scale))
}

func exactPRelu(c call) *ir.Value {
	x, in, out := c.centered(0), c.operand(0).scale, c.result().scale
	negative := c.finish(c.Mul(x, c.centered(1)), float64(in*c.operand(1).scale/out))
	return c.Select(c.Binary(core.Less, x, c.Like(x, 0)), negative, c.finish(x, float64(in/out)))
}

func exactDiv(c call) *ir.Value {
	m, zero := multiplier(float64(c.operand(0).scale/(c.operand(1).scale*c.result().scale))), int32(c.result().zero)
	x, y := c.centered(0), c.centered(1)
	shape := c.Add(x, y).Shape()
	pairs := compose.Stack(c.b, -1, c.Broadcast(x, shape...), c.Broadcast(y, shape...))
	quotients := c.mapRows(pairs, c.outType(), func(pair []int32) {
		x, y := pair[0], pair[1]
		if y == 0 {
			fail.With("divides by zero")
		} else if y < 0 {
			x, y = -x, -y
		}
		inverse, exponent := reciprocal(y, 31)
		headroom := bits.LeadingZeros32(uint32(x^x>>31)) - 1
		quotient := eval.Multiplier{Mantissa: inverse, Shift: headroom}.Apply(x)
		pair[0] = eval.Multiplier{Mantissa: m.Mantissa, Shift: max(m.Shift-exponent-headroom, -62)}.Apply(quotient) + zero
	})
	return c.activateStored(c.Reshape(c.SliceAxis(quotients, -1, 0, 1), shape...))
}
