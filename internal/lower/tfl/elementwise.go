package tfl

import (
	"cmp"
	"math"
	"strings"

	"github.com/quern-ml/quern/internal/dialect/core"
	"github.com/quern-ml/quern/internal/dialect/tfl"
	"github.com/quern-ml/quern/internal/fail"
	"github.com/quern-ml/quern/internal/ir"
	"github.com/quern-ml/quern/internal/lower/compose"
	"github.com/quern-ml/quern/tensor"
)

const none = "NONE"

func (c call) activation() string { return cmp.Or(c.op.Str(tfl.Activation), none) }

// limits returns the range that an activation clamps to.
func limits(activation string) (least, greatest float64) {
	switch activation {
	case none:
		return math.Inf(-1), math.Inf(1)
	case "RELU":
		return 0, math.Inf(1)
	case "RELU6":
		return 0, 6
	case "RELU_0_TO_1":
		return 0, 1
	case "RELU_N1_TO_1":
		return -1, 1
	}
	fail.With("the activation %s is not supported here", activation)
	return 0, 0
}

// activate applies the op's fused activation.
func (c call) activate(x *ir.Value) *ir.Value {
	switch c.activation() {
	case "TANH":
		return c.Unary(core.Tanh, x)
	case "SIGN_BIT":
		return c.Convert(c.Binary(core.Less, x, c.Like(x, 0)), x.DType())
	}
	least, greatest := limits(c.activation())
	return compose.Clamp(c.b, x, least, greatest)
}

func identity(c call) *ir.Value { return c.in[0] }

func unary(kind core.Kind) rule {
	return func(c call) *ir.Value { return c.Unary(kind, c.in[0]) }
}

func arithmetic(kind core.Kind) rule {
	return func(c call) *ir.Value { return c.activate(c.Binary(kind, c.in[0], c.in[1])) }
}

func apply(f func(b *core.Builder, x *ir.Value) *ir.Value) rule {
	return func(c call) *ir.Value { return f(c.b, c.in[0]) }
}

func apply2(f func(b *core.Builder, x, y *ir.Value) *ir.Value) rule {
	return func(c call) *ir.Value { return f(c.b, c.in[0], c.in[1]) }
}

// reluName returns the activation that has a relu op's name.
func reluName(op *ir.Op) string { return strings.ToUpper(strings.TrimPrefix(op.Name(), "tfl.")) }

func relu(c call) *ir.Value {
	least, greatest := limits(reluName(c.op))
	return compose.Clamp(c.b, c.in[0], least, greatest)
}

func leakyRelu(c call) *ir.Value {
	return compose.LeakyRelu(c.b, c.in[0], c.Like(c.in[0], c.op.Float("alpha")))
}

func gelu(c call) *ir.Value      { return compose.Gelu(c.b, c.in[0], c.op.Bool("approximate")) }
func square(c call) *ir.Value    { return c.Mul(c.in[0], c.in[0]) }
func hardSwish(c call) *ir.Value { return compose.HardSwish(c.b, c.in[0]) }
func cast(c call) *ir.Value      { return c.Convert(c.in[0], c.outType()) }
func bitcast(c call) *ir.Value   { return c.Bitcast(c.in[0], c.outType()) }

func selectRows(c call) *ir.Value { return compose.SelectRows(c.b, c.in[0], c.in[1], c.in[2]) }
func selectEach(c call) *ir.Value { return c.Select(c.in[0], c.in[1], c.in[2]) }

func addN(c call) *ir.Value { return compose.Sum(c.b, c.in...) }

// compare rounds 8-bit operands to 1/256 as TFLite does, in both modes: a bool cannot be one step off.
func compare(kind core.Kind) rule {
	return func(c call) *ir.Value {
		x, y := c.in[0], c.in[1]
		switch {
		case !isQuantized(c.op.Operand(0)) || !isQuantized(c.op.Operand(1)):
		case x.DType().Bits() == 8:
			x, y = c.widened(0, 8, float64(c.operand(0).scale)), c.widened(1, 8, float64(c.operand(1).scale))
		case c.operand(0) != c.operand(1):
			x, y = c.real(0), c.real(1)
		}
		return c.Binary(kind, x, y)
	}
}

// widened returns operand i less its zero point, shifted left and then multiplied by a factor.
func (c call) widened(i, shift int, factor float64) *ir.Value {
	return c.rescale(c.Mul(c.centered(i), c.Int(tensor.Int32, 1<<shift)), factor, tensor.Int32)
}
